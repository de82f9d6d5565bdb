//go:build integration

package chaos

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mantid-io/mantid/job"
)

// logDiagnostics logs what became of the windows, events and workers of a fault that failed.
func (r *fixture) logDiagnostics() {
	if !r.t.Failed() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	for _, j := range r.jobs() {
		r.events.logDiagnostics(j)
		job, _ := r.client.Job(ctx, j.id) // the masters may be what failed
		archived, _ := r.client.ArchivedWorkers(ctx, j.id)
		for _, w := range append(job.Workers, archived[:min(len(archived), 6)]...) {
			r.t.Logf("%s worker %d.%d #%d %.8s %v from %s, started %s, ended %s: %s, %s", j.id, w.Stage, w.Index, w.Number,
				w.AllocID, w.Ports, formatTime(w.AcceptedAt), formatTime(w.StartedAt), formatTime(w.CompletedAt), w.Phase,
				w.Reason)
		}
	}
}

func (l *eventLoad) logDiagnostics(j *runningJob) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[j.cluster]
	if a == nil || a.closed == len(a.events) {
		return
	}
	var last string
	for _, w := range slices.SortedFunc(maps.Keys(a.partial), func(a, b job.Span) int { return cmp.Compare(a.Start, b.Start) }) {
		kind := "whole"
		if a.marked[w] {
			kind = "marked"
		} else if a.partial[w] {
			kind = "partial"
		}
		if w.End > a.events[a.closed].published && kind != last {
			last = kind
			l.t.Logf("%s windows from %s are %s", j.id, formatTime(w.Start), kind)
		}
	}
	missing := map[int64]int{}
	for _, e := range a.events[a.closed:] {
		if e.row == "" {
			missing[e.published/500*500]++
		}
	}
	for _, at := range slices.Sorted(maps.Keys(missing)) {
		l.t.Logf("%s lacks %d events of the half second from %s", j.id, missing[at], formatTime(at))
	}
}
