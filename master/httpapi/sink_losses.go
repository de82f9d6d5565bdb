package httpapi

import (
	"fmt"
	"net/http"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/master/leader"
	"github.com/mantid-io/mantid/raftstore"
)

// reportGracePeriod is how long after a job's end its workers are taken to be draining, even with no recent report.
const reportGracePeriod = 3 * time.Second

// sumSinkLosses omits the current workers of a live job, whose reports have those counts.
func sumSinkLosses(job *raftstore.Job, reports *leader.ReportCache, now time.Time) raftstore.SinkLosses {
	losses := job.Sink.Pruned
	for _, worker := range job.Archived {
		losses.AddWorker(job, worker, true)
	}
	if job.State.Live() {
		return losses
	}
	isPastGracePeriod := now.Sub(time.UnixMilli(job.EndedAt)) > reportGracePeriod
	for _, worker := range job.Workers {
		losses.AddWorker(job, worker, isPastGracePeriod && !reports.HasRecentReport(job.ID, worker.Number, now))
	}
	return losses
}

// listSinkMessages describes the results that a job's sink lacks.
func listSinkMessages(job *raftstore.Job, reports *leader.ReportCache, now time.Time) (messages []string) {
	addIfAny := func(count int64, noun, format string) {
		if count > 0 {
			messages = append(messages, fmt.Sprintf(format, humanize.Count(count, noun)))
		}
	}
	suffix := " from workers that have ended"
	if !job.State.Live() {
		suffix = ""
		addIfAny(int64(reports.CountThrottledRows(job.ID, now)), "more result",
			"its sink has asked for a pause, so its workers wait to deliver %s")
	}
	losses := sumSinkLosses(job, reports, now)
	addIfAny(losses.DropCount, "result", "its sink did not get %s (sink_failed)"+suffix)
	addIfAny(losses.BacklogCount, "result",
		"its sink may not have got %s, the last known backlog of workers that no longer report")
	addIfAny(losses.UnreportedWorkerCount, "worker",
		"its sink may lack an unknown number of results, because %s ended without a final report")
	if job.Sink.HasLostMarkers {
		messages = append(messages, "its sink may lack results for which it got no marker")
	}
	return messages
}

// checkSinksAreFlushed returns a 409 if the workers of one of the cluster's ended jobs still wait to deliver results.
func checkSinksAreFlushed(cluster *raftstore.Cluster, reports *leader.ReportCache, now time.Time) error {
	for _, jobID := range cluster.EndedJobs {
		if rowCount := reports.CountThrottledRows(jobID, now); rowCount > 0 {
			return api.Errorf(http.StatusConflict,
				"job %s waits to deliver %s to a sink that has asked for a pause, and deleting cluster %s "+
					"would drop that backlog; retry once `mantid job status %[1]s` shows that the wait has ended, "+
					"about 6 minutes after the job's end at the latest", jobID, humanize.Count(rowCount, "result"), cluster.Name)
		}
	}
	return nil
}
