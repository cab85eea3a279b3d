package sdk

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// birthOf returns when a file was made, which no copy keeps, or "" if its file system
// does not tell. Unlike an inode's number, it survives a reboot on FAT and is not reused.
func birthOf(path string) string {
	var file unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME, &file); err != nil || file.Mask&unix.STATX_BTIME == 0 {
		return ""
	}
	return fmt.Sprintf("%d.%09d", file.Btime.Sec, file.Btime.Nsec)
}
