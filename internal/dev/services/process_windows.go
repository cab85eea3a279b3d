package services

import "syscall"

func processAttributes(*account, syscall.Signal) *syscall.SysProcAttr { return nil }
