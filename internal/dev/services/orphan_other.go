//go:build unix && !linux

package services

import "syscall"

// signalWhenOrphaned has nothing to set: only Linux signals a parent's death.
func signalWhenOrphaned(*syscall.SysProcAttr, syscall.Signal) {}
