package host

import "syscall"

// childAttributes makes the kernel kill a plugin when its master exits, even before it has called plugins.Serve.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
