package schedule

import (
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
)

// What passes the check fires, and always later than it is asked from.
func FuzzSchedules(f *testing.F) {
	for _, spec := range []string{
		"0 30 7 ? * MON-FRI", "0 0/5 22-2 L * ? 2030", "0 0 0 ? * 6#3", "0 0 0 15W * ?", "0 0 0 LW 2 ?", "*/5 * * * 0,6",
		"0 0 0 ? * 5L",
	} {
		f.Add(spec, "PT3H")
	}
	now := time.Date(2026, 1, 31, 9, 30, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, spec, period string) {
		if CheckCron(spec, now) == nil {
			for at, n := now, 0; n < 5 && !at.IsZero(); n++ {
				next := Next(spec, at)
				if !next.After(at) && (n == 0 || !next.IsZero()) {
					t.Fatalf("after %v, %q fires at %v", at, spec, next)
				}
				at = next
			}
		}
		trigger := (api.Trigger{Type: api.TriggerSchedule, Cron: spec, Duration: period})
		if CheckTrigger(trigger, now) == nil {
			if _, until := Applies(trigger, now, now); !until.IsZero() && !until.After(now) {
				t.Errorf("%q for %q may next change at %v", spec, period, until)
			}
		}
	})
}
