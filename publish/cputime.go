package publish

import (
	"runtime"
	"time"
)

// measureCPUTime returns the CPU time that work takes, which excludes the time for which a busy machine deschedules it.
// work stays on one thread.
func measureCPUTime(work func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := readThreadCPUTime()
	work()
	return readThreadCPUTime() - before
}
