package publish

import (
	"sync/atomic"
	"time"
)

// uptimeClock gives the milliseconds since a publisher started, by the monotonic clock.
type uptimeClock struct{ startTime time.Time }

func newUptimeClock() uptimeClock { return uptimeClock{time.Now()} }

func (c uptimeClock) now() int64 { return time.Since(c.startTime).Milliseconds() }

func (c uptimeClock) at(t time.Time) int64 { return t.Sub(c.startTime).Milliseconds() }

// workerClock is a worker's clock, as an offset from the uptime, so that windows do not depend on this machine's wall
// clock.
type workerClock struct{ offsetMillis atomic.Int64 }

// observe records a time that the worker has just sent. Network delay only ever makes that too early, so the offset
// rises at once and falls only slowly.
func (c *workerClock) observe(workerTime, uptime int64) {
	const maxWorkerTime = 1 << 42 // the year 2109; a later time is corrupt, and sums with it could overflow
	if workerTime > 0 && workerTime < maxWorkerTime {
		c.offsetMillis.Store(max(workerTime-uptime, c.offsetMillis.Load()-1))
	}
}

func (c *workerClock) toWorkerTime(uptime int64) int64 { return uptime + c.offsetMillis.Load() }
