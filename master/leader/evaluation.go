package leader

import (
	"context"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/master/internal/loop"
	"github.com/mantid-io/mantid/master/reconcile"
	"github.com/mantid-io/mantid/master/scaling"
	"github.com/mantid-io/mantid/plugins"
	"github.com/mantid-io/mantid/raftstore"
)

const (
	// evaluationOffset is how long after each whole second jobs are evaluated. That second's reports are in by then.
	evaluationOffset = workerapi.MaxReportJitter + 150*time.Millisecond
	// maxReportAge is the age from which a report no longer counts as a heartbeat.
	maxReportAge = 3 * time.Second
)

// evaluateJobs runs the autoscaler and the workers' health checks once a second, until ctx ends. It passes the result
// of each health check, by job id, to setJobHealth.
func (l *Leader) evaluateJobs(ctx context.Context, setJobHealth func(map[string]reconcile.JobHealth)) {
	caches := l.cfg.Caches
	scalingLoop := l.newScalingLoop()
	caches.scalingLoop.Store(scalingLoop)
	defer caches.scalingLoop.Store(nil)
	defer scalingLoop.Wait()
	var watchdog reconcile.Watchdog
	var liveJobs, launchedJobs []*raftstore.Job
	for {
		nextTime := time.Now().Add(-evaluationOffset).Truncate(time.Second).Add(time.Second + evaluationOffset)
		loop.Sleep(ctx, time.Until(nextTime), nil)
		if ctx.Err() != nil {
			return
		}
		liveJobs = appendLiveJobs(liveJobs[:0], l.cfg.Store)
		launchedJobs = launchedJobs[:0]
		for _, job := range liveJobs {
			if job.State == api.JobLaunched {
				launchedJobs = append(launchedJobs, job)
			}
		}
		now, holdReason := time.Now(), ""
		if caches.Observed.getObserveError() != nil {
			holdReason = "the scheduler cannot be reached"
		}
		scalingLoop.Evaluate(ctx, now, launchedJobs, holdReason)

		getRecentReport := func(jobID string, workerNumber int) *api.Report {
			if report, receiveTime := caches.Reports.Get(jobID, workerNumber); now.Sub(receiveTime) < maxReportAge {
				return report
			}
			return nil
		}
		setJobHealth(watchdog.Check(liveJobs, int(l.cfg.HeartbeatTimeout.Seconds()), getRecentReport))
	}
}

func (l *Leader) newScalingLoop() *scaling.Loop {
	return scaling.New(scaling.Config{
		Log:     l.cfg.Log,
		Plugins: func(name string, config []byte) plugins.Strategy { return l.cfg.Plugins.Strategy(name, config) },
		Decided: func(d api.ScalingDecision) { l.metrics.decisions.WithLabelValues(string(d.Outcome)).Inc() },
		Report:  l.cfg.Caches.Reports.Get,
		Apply: func(ctx context.Context, rescale raftstore.Rescale) error {
			_, err := l.cfg.Writer.Apply(ctx, raftstore.Command{Rescale: &rescale})
			return err
		},
	})
}
