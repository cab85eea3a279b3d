package packetloss

import (
	"cmp"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// dropPrefix attaches a classic BPF program that drops the segments whose
// payload starts with prefix. An empty prefix drops every packet.
func dropPrefix(socket syscall.Conn, prefix string) error {
	// The program sees a packet from its TCP header on. X is set to the header's
	// length, and each failed comparison jumps to the last instruction.
	program := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: 12},
		{Code: unix.BPF_ALU | unix.BPF_RSH | unix.BPF_K, K: 4},
		{Code: unix.BPF_ALU | unix.BPF_LSH | unix.BPF_K, K: 2},
		{Code: unix.BPF_MISC | unix.BPF_TAX},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_LEN},
		{Code: unix.BPF_ALU | unix.BPF_SUB | unix.BPF_X},
		{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: uint32(len(prefix)), Jf: uint8(2*len(prefix) + 1)},
	}
	for i := range len(prefix) {
		program = append(program,
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_IND, K: uint32(i)},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: uint32(prefix[i]), Jf: uint8(2*(len(prefix)-i) - 1)})
	}
	const drop, keep = 0, 1<<32 - 1
	program = append(program, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: drop}, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: keep})
	return control(socket, func(fd int) error {
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
	})
}

// dropNothing removes the socket's filter, if it is open and has one.
func dropNothing(socket syscall.Conn) {
	_ = control(socket, func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0) })
}

// countDropped returns how many packets the kernel has dropped for an open socket.
func countDropped(socket syscall.Conn) uint32 {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_ = control(socket, func(fd int) error {
		_, _, _ = unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
			uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
		return nil
	})
	return info[unix.SK_MEMINFO_DROPS]
}

func control(socket syscall.Conn, use func(fd int) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return cmp.Or(err, useErr)
}
