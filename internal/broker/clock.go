package broker

import (
	"sync/atomic"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

// monotonicClock gives the time, in Unix milliseconds, that the worker stamps on events. If the system's clock is set
// back, it stands still until that has caught up.
type monotonicClock struct {
	read   func() time.Time
	latest atomic.Int64
}

func (c *monotonicClock) now() int64 {
	now := c.read().UnixMilli()
	for {
		latest := c.latest.Load()
		if latest >= now || c.latest.CompareAndSwap(latest, now) {
			return max(latest, now)
		}
	}
}

// liveness records when a connection was last seen. Its zero value is suspended, and so never unresponsive.
type liveness struct{ lastSeenTime atomic.Int64 }

func (l *liveness) markSeen(now int64) { l.lastSeenTime.Store(now) }

// suspend makes the connection count as seen until the next markSeen, and returns the time of the previous one. It is
// for the time in which this worker handles a frame, which is not the other side's delay.
func (l *liveness) suspend() (lastSeen int64) { return l.lastSeenTime.Swap(0) }

func (l *liveness) lastSeen(now int64) int64 {
	if lastSeen := l.lastSeenTime.Load(); lastSeen != 0 {
		return lastSeen
	}
	return now
}

func (l *liveness) isUnresponsive(now int64) bool { return now-l.lastSeen(now) > wire.StallMillis }
