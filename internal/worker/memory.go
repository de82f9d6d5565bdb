package worker

import (
	"os"
	"runtime/debug"
)

// MemoryLimiter is a [Service] that bounds its own state, and so can bound the process.
type MemoryLimiter interface {
	// MemoryLimit returns the soft memory limit for the Go runtime in bytes, or 0 for none.
	MemoryLimit() int64
}

// applyMemoryLimit sets the service's limit, unless the operator has set GOMEMLIMIT.
func applyMemoryLimit(service Service) {
	limiter, ok := service.(MemoryLimiter)
	if ok && limiter.MemoryLimit() > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limiter.MemoryLimit())
	}
}
