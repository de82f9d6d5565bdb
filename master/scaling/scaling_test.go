package scaling

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/raftstore"
)

// fixture is jobs under Auto whose workers all give the same report.
type fixture struct {
	*Loop
	jobs    []*raftstore.Job
	now     time.Time
	report  *api.Report
	changes atomic.Int64
}

func newFixture(jobs, stages, workers int) *fixture {
	f := &fixture{now: time.Unix(0, 0), report: &api.Report{}}
	f.Loop = New(Config{
		Log: slog.New(slog.DiscardHandler), Decided: func(api.ScalingDecision) {},
		Report: func(string, int) (*api.Report, time.Time) { return f.report, f.now },
		Apply: func(_ context.Context, cmd raftstore.Rescale) error {
			f.changes.Add(int64(len(cmd.Changes)))
			return nil
		},
	})
	for i := range jobs {
		j := &raftstore.Job{ID: fmt.Sprint("J-", i), Counts: map[int]int{}}
		j.Request.SchedulingInfo = &api.SchedulingInfo{Stages: map[int]api.Stage{}}
		for n := 1; n <= stages; n++ {
			j.Counts[n] = workers
			j.Request.SchedulingInfo.Stages[n] = api.Stage{
				Scalable: true, ScalingPolicy: (&api.ScalingPolicy{Max: 100}).Normalized(n),
				Machine: api.Machine{CPUCores: 1, MemoryMB: 1, NetworkMbps: 1},
			}
			for range workers {
				j.Workers = append(j.Workers, raftstore.Worker{Number: len(j.Workers), Stage: n, Phase: api.PhaseStarted})
			}
		}
		f.jobs = append(f.jobs, j)
	}
	return f
}

// runSecond has each worker, which can take 100 events, get some.
func (f *fixture) runSecond(ctx context.Context, arrived float64) {
	r, in := *f.report, min(arrived, 100)
	r.UptimeSeconds, r.Arrived, r.BusySeconds = r.UptimeSeconds+1, r.Arrived+arrived, r.BusySeconds+in/100
	r.EventsIn, r.EventsOut, r.Shed = r.EventsIn+int64(in), r.EventsOut+int64(in), r.Shed+int64(arrived-in)
	f.report, f.now = &r, f.now.Add(time.Second)
	f.Evaluate(ctx, f.now, f.jobs, "")
	f.Wait()
}

func TestLoop_ScalesStagesTogetherAndDiscardsEndedJobs(t *testing.T) {
	f := newFixture(2, 3, 4)
	for f.changes.Load() == 0 && f.now.Unix() < 10 {
		f.runSecond(t.Context(), 300)
	}
	view := f.View("J-1")
	if f.changes.Load() != 6 || view.Stages[2].Signals.In != 400 || f.History("J-1")[0].Rate != 1200 {
		t.Errorf("%d changes, and %+v", f.changes.Load(), view)
	}
	f.jobs = f.jobs[:1]
	f.runSecond(t.Context(), 300)
	if f.View("J-1").Stages != nil {
		t.Error("a job that has ended is still held")
	}
}

// BenchmarkEvaluate5000Stages goes from reports to decisions, with the writes left out.
func BenchmarkEvaluate5000Stages(b *testing.B) {
	for _, c := range []struct {
		stages, workers int
		arrived         float64
	}{{1, 4, 85}, {1, 4, 300}, {5, 4, 85}, {1, 20, 92}} {
		b.Run(fmt.Sprintf("%d a job, %d workers each, at %v%%", c.stages, c.workers, c.arrived), func(b *testing.B) {
			f := newFixture(5000/c.stages, c.stages, c.workers)
			for b.Loop() {
				f.runSecond(b.Context(), c.arrived)
			}
			b.ReportMetric(float64(f.changes.Load())/float64(b.N), "changes/op")
		})
	}
}
