//go:build unix

package services

import "syscall"

// processAttributes gives a server a process group of its own, so that Ctrl-C
// reaches only its parent, which then stops it and deletes its data.
func processAttributes(owner *account, orphaned syscall.Signal) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setpgid: true}
	if owner != nil {
		attributes.Credential = &syscall.Credential{Uid: uint32(owner.uid), Gid: uint32(owner.gid)}
	}
	signalWhenOrphaned(attributes, orphaned)
	return attributes
}
