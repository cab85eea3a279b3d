package services

import "syscall"

// signalWhenOrphaned ends the server even if its parent is killed.
func signalWhenOrphaned(attributes *syscall.SysProcAttr, signal syscall.Signal) {
	attributes.Pdeathsig = signal
}
