//go:build !linux

package packetloss

import (
	"errors"
	"fmt"
	"syscall"
)

func dropPrefix(syscall.Conn, string) error {
	return fmt.Errorf("packetloss: socket filters need Linux: %w", errors.ErrUnsupported)
}

func dropNothing(syscall.Conn) {}

func countDropped(syscall.Conn) uint32 { return 0 }
