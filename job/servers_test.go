package job

import (
	"testing"

	"github.com/mantid-io/mantid/internal/wire"
)

func TestCheckServers_HoldsWatermarkUntilServerTimesOut(t *testing.T) {
	const now = 100_000
	for name, c := range map[string]struct {
		lastSeen           int64
		isUnreachable      bool
		expectedWatermark  int64
		expectedIncomplete bool
	}{
		"handling a frame": {0, false, now, false},
		"idle":             {now - 400, false, now - 400, false},
		"silent":           {now - 5000, false, now - wire.StallMillis, true},
		"timed out":        {0, true, now, true},
	} {
		s := &serverState{isUnreachable: c.isUnreachable}
		s.lastSeen.Store(c.lastSeen)
		watermark, isIncomplete := checkServers(map[string]*serverState{"a": s, "b": {}}, now)
		if watermark != c.expectedWatermark || isIncomplete != c.expectedIncomplete {
			t.Errorf("%s: the watermark is %d, and isIncomplete is %v", name, watermark, isIncomplete)
		}
	}
}
