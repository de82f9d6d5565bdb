package raftstore

import (
	"fmt"
	"testing"

	"github.com/mantid-io/mantid/api"
)

func TestSinkDrops_OutlastTheWorker(t *testing.T) {
	const startTime, restartTime = 100_000, 500_000
	backlog := api.Report{ThrottledRows: 81, AckedWatermark: 90_000}
	grown := api.Report{ThrottledRows: 90, AckedWatermark: 90_000}
	dropped := map[string]int64{"sink_failed": 85}
	final := api.Report{IsFinal: true, Dropped: dropped, AckedWatermark: 90_000}
	for name, c := range map[string]struct {
		reports           []api.Report // one each second
		expectedBacklog   int
		expectedDropCount int64
		expectedLostSince int64
	}{
		"killed":          {[]api.Report{backlog}, 81, 0, 90_000},
		"no watermark":    {[]api.Report{{ThrottledRows: 81}}, 81, 0, 1000},
		"within interval": {[]api.Report{backlog, grown, grown, grown, grown}, 81, 0, 90_000},
		"after interval":  {[]api.Report{backlog, grown, grown, grown, grown, grown}, 90, 0, 90_000},
		"delivered":       {[]api.Report{backlog, {}}, 0, 0, restartTime - 15_000},
		"rejected":        {[]api.Report{{Dropped: dropped}}, 0, 85, restartTime - 15_000},
		"signalled":       {[]api.Report{backlog, final}, 0, 85, 90_000},
		"late report":     {[]api.Report{final, grown, grown, grown, grown, grown}, 0, 85, 90_000},
	} {
		t.Run(name, func(t *testing.T) {
			s := NewState()
			mustApply(t, s, Command{RaiseFormat: LatestFormat})
			jobID := mustApply(t, s, newCreateCluster("Shop"), newSubmit(api.SubmitRequest{Name: "Shop"}))
			mustApply(t, s, newRegister(jobID, 0, "a", "old", api.PhaseStarted))
			for i, report := range c.reports {
				job := s.Jobs[jobID]
				if drops := job.FindSinkDrops(job.Worker("old"), report, startTime+int64(i)*1000); drops != nil {
					mustApply(t, s, Command{RecordSinkDrops: drops})
				}
			}
			// The command has no AckedWatermark, as after a restart of the masters.
			mustApply(t, s, Command{At: restartTime, Register: newRegister(jobID, 0, "b", "new", 0).Register})
			job := s.Jobs[jobID]
			worker := job.Archived[0]
			if worker.SinkBacklog.RowCount != c.expectedBacklog || worker.SinkDropCount != c.expectedDropCount ||
				job.LostSince != c.expectedLostSince {
				t.Errorf("SinkBacklog is %+v, SinkDropCount %d and LostSince %d; expected %d rows, %d and %d",
					worker.SinkBacklog, worker.SinkDropCount, job.LostSince,
					c.expectedBacklog, c.expectedDropCount, c.expectedLostSince)
			}
		})
	}
}

func TestSinkLosses_OutlastTheArchive(t *testing.T) {
	const workerCount = 130
	s := NewState()
	mustApply(t, s, Command{RaiseFormat: LatestFormat})
	jobID := mustApply(t, s, newCreateCluster("Shop"), newSubmit(api.SubmitRequest{Name: "Shop"}))
	for n := range workerCount + 1 {
		bootID := fmt.Sprint("boot", n)
		mustApply(t, s, newRegister(jobID, 0, "a", bootID, api.PhaseStarted))
		report := api.Report{HasSink: true, HasLostMarkers: n == 0, IsFinal: true}
		if n%2 == 0 {
			report.IsFinal, report.ThrottledRows, report.Dropped = false, 2, map[string]int64{"sink_failed": 3}
		}
		job := s.Jobs[jobID]
		mustApply(t, s, Command{RecordSinkDrops: job.FindSinkDrops(job.Worker(bootID), report, 100_000)})
	}
	job := s.Jobs[jobID]
	losses := job.Sink.Pruned
	for _, worker := range job.Archived {
		losses.AddWorker(job, worker, true)
	}
	const killedCount = workerCount / 2
	expected := SinkLosses{DropCount: 3 * killedCount, BacklogCount: 2 * killedCount, UnreportedWorkerCount: killedCount}
	if losses != expected || len(job.Archived) >= workerCount || !job.Sink.HasLostMarkers {
		t.Errorf("got %+v from %d archived workers and %+v; expected %+v", losses, len(job.Archived), job.Sink, expected)
	}
}
