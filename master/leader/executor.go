package leader

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/master/internal/loop"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/master/reconcile"
	"github.com/mantid-io/mantid/raftstore"
)

// executor applies the reconciler's actions to the scheduler and the Raft log. It is not safe for concurrent use.
type executor struct {
	store     *raftstore.Store
	writer    *replica.Writer
	scheduler Scheduler
	admission Admission
	reports   *ReportCache
	log       *slog.Logger
	// isAdopted holds, by job id, whether the last launch or adoption in this term succeeded.
	isAdopted map[string]bool
}

func newExecutor(cfg Config) *executor {
	return &executor{
		store: cfg.Store, writer: cfg.Writer, scheduler: cfg.Scheduler, admission: cfg.Admission,
		reports: &cfg.Caches.Reports, log: cfg.Log, isAdopted: map[string]bool{},
	}
}

// execute applies one action. Leadership is confirmed after the observation that the action is based on, and the
// scheduler checks the revision, so a deposed leader cannot undo its successor's write.
func (e *executor) execute(ctx context.Context, action reconcile.Action) (err error) {
	ctx, cancel := context.WithTimeout(ctx, loop.CallTimeout)
	defer cancel()
	if err := e.store.Confirm(ctx); err != nil {
		return err
	}
	switch a := action.(type) {
	case reconcile.Launch:
		e.log.Info("launching job", "job", a.Spec.ID)
		err = e.scheduler.Launch(ctx, a.Spec, a.Revision)
		e.isAdopted[a.Spec.ID] = err == nil
	case reconcile.Adopt:
		err = e.scheduler.Adopt(ctx, a.JobID)
		e.isAdopted[a.JobID] = err == nil
	case reconcile.Scale:
		e.log.Info("scaling stage", "job", a.JobID, "stage", a.Stage, "count", a.Count)
		err = e.scheduler.Scale(ctx, scheduler.Resize(a))
	case reconcile.Replace:
		e.log.Info("replacing worker", "job", a.JobID, "allocation", a.AllocID)
		err = e.scheduler.Replace(ctx, a.JobID, a.AllocID)
	case reconcile.Stop:
		e.log.Info("stopping job", "job", a.JobID)
		err = e.scheduler.Stop(ctx, a.JobID)
	case reconcile.Purge:
		err = e.scheduler.Purge(ctx, a.JobID)
	case reconcile.Fail:
		end := raftstore.EndJob{JobID: a.JobID, State: api.JobFailed, Reason: a.Reason + e.readLogTail(ctx, a)}
		err = e.applyCommand(ctx, raftstore.Command{EndJob: &end})
	case reconcile.Write:
		err = e.applyCommand(ctx, raftstore.Command(a))
	case reconcile.Submit:
		err = e.submitJob(ctx, a)
	default:
		panic(fmt.Sprintf("unknown action %T", action))
	}
	return err
}

func (e *executor) submitJob(ctx context.Context, action reconcile.Submit) error {
	submit, err := e.admission.BuildSubmit(action.Request, action.ArtifactRef)
	if err != nil {
		// The error is not wrapped, because the reconciler does not report a rejection.
		return fmt.Errorf("start a job for the SLA of cluster %s: %s", action.Request.Name, err.Error())
	}
	submit.Refill, submit.TemplateNumber, submit.FiredAt = action.FiredAt == 0, action.TemplateNumber, action.FiredAt
	return e.applyCommand(ctx, raftstore.Command{Submit: submit})
}

func (e *executor) applyCommand(ctx context.Context, cmd raftstore.Command) error {
	if cmd.EndJob != nil {
		e.log.Info("ending job", "job", cmd.EndJob.JobID, "reason", cmd.EndJob.Reason)
	} else if cmd.RemoveWorkers != nil {
		cmd.AckedWatermark = e.reports.GetAckedWatermark(cmd.RemoveWorkers.JobID)
	}
	_, err := e.writer.Apply(ctx, cmd)
	return err
}

// readLogTail returns the end of a crashed worker's log, with a line break before each line.
func (e *executor) readLogTail(ctx context.Context, action reconcile.Fail) string {
	const maxBytes, maxLines, timeout = 4 << 10, 30, 2500 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	crash := action.Last
	request := api.LogRequest{
		JobID: action.JobID, Stage: crash.Stage, Index: crash.Index, AllocID: crash.AllocID, Bytes: maxBytes,
	}
	var log bytes.Buffer
	if err := e.scheduler.Logs(ctx, request, &log); err != nil {
		return fmt.Sprintf("\nits log cannot be read: %v", err)
	}
	lines := strings.FieldsFunc(strings.ToValidUTF8(log.String(), "?"), func(r rune) bool { return r == '\n' })
	lines = slices.Compact(lines) // each restart appends to the log, often the same line
	return strings.Join(append([]string{""}, lines[max(len(lines)-maxLines, 0):]...), "\nlog: ")
}
