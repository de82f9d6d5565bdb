//go:build !linux

package publish

import "time"

var clockOrigin = time.Now()

// readThreadCPUTime uses the elapsed time here. On a busy machine that overestimates, which protects the application.
func readThreadCPUTime() time.Duration { return time.Since(clockOrigin) }
