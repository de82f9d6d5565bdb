//go:build !linux

package host

import "syscall"

// childAttributes sets no parent-death signal, so plugins.Serve must detect that the master has exited.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
