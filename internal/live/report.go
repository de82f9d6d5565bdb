package live

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// noticeInterval is how often losses are reported to the user.
const noticeInterval = time.Second

// lossNotices tracks which losses have been passed to [Config.Notice].
type lossNotices struct {
	pending wire.Losses
	// reportedCounts is the evaluator's counts at the last report.
	reportedCounts mql.Counts
	// maskedFields have made rows partial, and have been reported.
	maskedFields []string
}

func (e *execution) reportPeriodically(ctx context.Context) {
	noticeTicker := time.NewTicker(noticeInterval)
	defer noticeTicker.Stop()
	statusTicker := time.NewTicker(wire.StatusInterval)
	defer statusTicker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-noticeTicker.C:
			e.update(e.reportLosses)
		case <-statusTicker.C:
			e.update(e.reportStatus)
		}
	}
}

// reportLosses sends a notice for each loss since the last call. The caller holds e.mu.
func (e *execution) reportLosses() {
	notices := &e.notices
	for _, loss := range notices.pending {
		e.cfg.Notice(loss.String())
	}
	notices.pending = nil
	for _, field := range e.evaluator.TakeMaskedFields() {
		if !slices.Contains(notices.maskedFields, field) {
			notices.maskedFields = append(notices.maskedFields, field)
			e.cfg.Notice(wire.MaskedFieldLoss(field, 0).String())
		}
	}
	counts := e.evaluator.Counts()
	for _, loss := range []wire.Loss{
		{Reason: wire.Late, Count: counts.Late - notices.reportedCounts.Late},
		{Reason: wire.OverLimit, Count: counts.Refused - notices.reportedCounts.Refused},
	} {
		if loss.Count > 0 {
			e.cfg.Notice(loss.String())
			e.summary.Lost += loss.Count
		}
	}
	notices.reportedCounts = counts
}

// reportStatus updates the summary's completeness, and passes it to [Config.Status]. The caller holds e.mu.
func (e *execution) reportStatus() {
	status := e.subscriber.Completeness()
	if counts := e.evaluator.Counts(); counts.Late+counts.Refused > 0 {
		status.LeftOut = map[string]int64{string(wire.Late): counts.Late, string(wire.OverLimit): counts.Refused}
	}
	if len(e.notices.maskedFields) > 0 {
		status.Lose(string(wire.MaskedField), 0, true)
		status = status.Explained()
	}
	// Events can arrive before the workers' counts of them, and the notes would then say that there were none.
	if status.Delivered == 0 && e.summary.Events > 0 {
		status.Delivered = e.summary.Events
		status = status.Explained()
	}
	if status.Delivered > 0 && e.summary.Rows == 0 && e.isDraining && len(status.Notes) == 0 {
		events := humanize.Quantity(status.Delivered, "event")
		status.Notes = []string{events + " came, and the query's having, join or window made no row of them."}
	}
	for _, field := range e.notices.maskedFields {
		note := fmt.Sprintf("`%s` is masked, so its values are all alike, and the rows are partial.", field)
		status.Notes = append(status.Notes, note)
	}
	e.summary.Completeness = status
	if e.cfg.Status != nil && e.hasStarted() {
		e.cfg.Status(status)
	}
}
