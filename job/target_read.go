package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/subscriber"
	"github.com/mantid-io/mantid/internal/watermark"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// targetSet merges the watermarks and statuses of the subscribers to a job's targets.
type targetSet struct {
	runtime *engine.SourceContext
	mu      sync.Mutex
	readers []*targetReader
}

// targetReader handles the output of one subscriber. The set's lock guards its fields.
type targetReader struct {
	*targetSet
	watermark int64
	status    subscriber.Status
	// columns needs no lock, since a subscriber passes one batch at a time.
	columns columnEmitter
}

func readTargets(
	ctx context.Context, runtime *engine.SourceContext, targets []Target, queries []*mql.Query, addsColumns bool,
) (err error) {
	set := &targetSet{runtime: runtime}
	var subscribers []*subscriber.Subscriber
	for i, t := range targets {
		sub := wire.Subscription{
			ClientID: cmp.Or(t.ClientID, runtime.Job.UID), ID: fmt.Sprint(i), Query: t.Query, App: t.App, Instance: t.Instance,
			Panes: t.acceptsPanes,
		}
		if t.Broadcast {
			runtime.SetPartCount(1) // a second worker would receive all the events too
			sub.ID += fmt.Sprint("/", runtime.Job.UID, "/", runtime.Job.Number)
		}
		set.readers = append(set.readers, &targetReader{
			targetSet: set, watermark: engine.NoTime, columns: newColumnEmitter(queries[i], addsColumns),
		})
		subscribers = append(subscribers, subscriber.New(subscriber.Config{
			Discovery: runtime.Discovery, Auth: runtime.Auth, Subscription: sub, Filter: t.filterOptions(),
			Joining:  runtime.Joining && !t.Broadcast,
			Resuming: runtime.Job.Failures > 0, OnOutage: runtime.MarkOutage,
			FencingToken: runtime.FailureCount, FencingScope: xxhash.Sum64String(runtime.Job.UID),
			Clusters: func(m api.StreamMap) []string {
				if t.Cluster != "" {
					return []string{t.Cluster}
				}
				return m.Clusters(t.App, queries[i].Streams())
			},
		}, set.readers[i]))
	}
	runtime.SetCompletenessFunc(func() (sum api.Completeness) {
		for _, t := range subscribers {
			sum = sum.Plus(t.Completeness())
		}
		return sum.Explained()
	})
	runCtx, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	for _, t := range subscribers {
		wg.Go(func() { t.Run(runCtx) })
	}
	select {
	case <-ctx.Done():
	case <-runtime.Draining:
		for _, t := range subscribers {
			err = errors.Join(err, t.Drain(ctx))
		}
	}
	return err
}

func (r *targetReader) SetStartTime(int64)         {}
func (r *targetReader) MarkIncomplete(_, to int64) { r.runtime.MarkIncomplete(to) }
func (r *targetReader) Loss(l wire.Loss)           { r.runtime.RecordLoss(l) }

func (r *targetReader) AdvanceWatermark(t int64) {
	r.mu.Lock()
	r.watermark = t
	var readers watermark.Combiner[*targetReader]
	for _, reader := range r.readers {
		readers.Add(reader, reader.watermark)
	}
	r.mu.Unlock()
	r.runtime.AdvanceWatermark(readers.Min())
}

// Batch emits the events, but not the markers. A partial row makes the windows that it falls in partial.
func (r *targetReader) Batch(read func(visit func(*subscriber.Event))) {
	var record engine.Record
	var markers []wire.Span
	partialTime := int64(engine.NoTime)
	r.runtime.EmitBatch(func(emit func(*engine.Record)) {
		read(func(event *subscriber.Event) {
			if event.Metadata.Partial {
				partialTime = event.Time
			}
			if event.Metadata.Marker {
				markers = append(markers, event.Metadata.Window)
				return
			}
			record = engine.Record{Time: event.Time, Stream: event.Stream, Metadata: event.Metadata, Data: event.Data}
			r.columns.emitRecord(&record, emit)
		})
	})
	r.columns.reportLoss(r.runtime)
	if partialTime != engine.NoTime {
		r.runtime.MarkIncomplete(partialTime)
	}
	for _, window := range markers {
		r.runtime.ForwardMarker(window)
	}
}

func (r *targetReader) Pane(p wire.Pane) {
	r.runtime.EmitBatch(func(emit func(*engine.Record)) { emit(&engine.Record{Time: p.Time, Pane: &p}) })
}

func (r *targetReader) Changed(status subscriber.Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = status
	var problem error
	for _, read := range r.readers {
		if s := read.status; s.IsSynced && len(s.Clusters) == 0 {
			problem = errors.New("the stream map gives no Source Job for the query's streams")
		} else {
			problem = cmp.Or(problem, s.Err)
		}
	}
	r.runtime.SetProblem(problem)
	if !slices.ContainsFunc(r.readers, func(read *targetReader) bool { return !read.status.Subscribed }) {
		r.runtime.MarkStarted()
	}
}
