package worker

import (
	"context"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/workerapi"
)

const (
	maxAuditBytes = 4 << 20
	// auditBatchBytes fits a request's body however it is escaped.
	auditBatchBytes = 128 << 10
)

// auditQueue holds entries until a master has accepted them.
type auditQueue struct {
	log            *slog.Logger
	droppedCounter prometheus.Counter

	mu        sync.Mutex
	entries   []api.AuditEntry
	byteCount int
}

func estimateAuditSize(entry api.AuditEntry) int {
	return len(entry.Query) + len(entry.App) + len(entry.ClientID) + 200
}

// add queues entry, or drops and counts it if the queue is full.
func (q *auditQueue) add(entry api.AuditEntry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch size := estimateAuditSize(entry); {
	case entry.Status != 0 && q.byteCount > maxAuditBytes/4:
		q.droppedCounter.Inc() // any token can cause refusals, so they must leave space for queries
	case q.byteCount+size > maxAuditBytes:
		q.droppedCounter.Inc()
		q.log.Warn("a subscription will be missing from the audit log, since no master takes it",
			"who", entry.Who, "from", entry.From, "query", entry.Query)
	default:
		q.entries = append(q.entries, entry)
		q.byteCount += size
	}
}

// flush sends entries until none is left, or a request fails. It is never called concurrently.
func (q *auditQueue) flush(ctx context.Context, masters workerapi.Client, jobID string) {
	for {
		q.mu.Lock()
		count, size := 0, 0
		for ; count < len(q.entries) && size < auditBatchBytes; count++ {
			size += estimateAuditSize(q.entries[count])
		}
		batch := q.entries[:count]
		q.mu.Unlock()
		if count == 0 || masters.Audit(ctx, jobID, batch) != nil {
			return
		}
		q.mu.Lock()
		q.entries, q.byteCount = q.entries[count:], q.byteCount-size
		q.mu.Unlock()
	}
}
