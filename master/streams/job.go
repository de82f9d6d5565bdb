package streams

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/subscriber"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// Job names the workers whose output is merged.
type Job struct {
	Cluster string
	// ID, if empty, stands for whichever job is the cluster's newest launched one.
	ID string
	// IsShared is set if the cluster's live jobs share its events, so that all of them must be read.
	IsShared bool
	// WaitForEnd blocks until a job of the cluster has ended, or ctx has. It returns nil, or why the job failed, from
	// [NewJobFailure]. The job's output is then still relayed, until its workers have sent their last rows.
	WaitForEnd func(ctx context.Context, jobID string) error
	// WaitForIdle is needed if ID is empty. It blocks until the cluster has no live job, or ctx has ended.
	WaitForIdle func(ctx context.Context)
	// ReadsKafka is needed if ID is empty. Such a job and its successor divide the partitions between them, so equal
	// rows from both are no duplicates.
	ReadsKafka func(jobID string) bool
}

// NewJobFailure is the cause with which to cancel a stream's request, so that its client gets the reason.
func NewJobFailure(reason string) error {
	return &wire.Refusal{Status: http.StatusGone, Reason: reason}
}

// CheckJobRequest is a 400 if the query string is one that [Gateway.ServeJob] would refuse.
func CheckJobRequest(r *http.Request) error {
	params, err := parseQueryString(r)
	if err == nil && params.Has("criterion") {
		_, err = mql.Parse(params.Get("criterion"))
	}
	_, pingsErr := wire.ParseBool(params.Get, "enablePings", false)
	_, heartbeatErr := wire.ParsePeriod(params.Get, "heartbeatSec", time.Second, time.Second)
	_, statusErr := parseStatusParam(r)
	_, endErr := parseEndWhenIdle(params)
	if err := cmp.Or(err, pingsErr, heartbeatErr, statusErr, endErr); err != nil {
		return api.Errorf(http.StatusBadRequest, "%v", err)
	}
	return nil
}

func parseEndWhenIdle(params url.Values) (bool, error) {
	return wire.ParseBool(params.Get, "endWhenIdle", false)
}

var slotTaken = wire.AppendComment(nil, wire.SlotTaken)

// relay is one client's merged stream.
type relay struct {
	gateway  *Gateway
	job      Job
	query    string
	fail     context.CancelCauseFunc
	stats    *subscriber.Stats // nil unless the client asked for statuses
	selector *jobSelector      // nil unless the client reads whichever job launched last
	// started is closed once stream is set.
	started chan struct{}
	mu      sync.Mutex
	stream  wire.SSE
	// connections are those to workers.
	connections connectionCounter
}

// ServeJob merges the sinks of a job's last stage into one stream, passing the
// request's parameters to each, and follows the stage as it changes size. It
// has no queue: backpressure from a slow client reaches the workers, which drop, count and report.
func (g *Gateway) ServeJob(w http.ResponseWriter, r *http.Request, job Job) {
	err := CheckJobRequest(r)
	if err != nil {
		g.cfg.WriteError(w, r, http.StatusBadRequest, err)
		return
	}
	release, ok := g.acquireSlot(w, r, g.connections, "job streams")
	if !ok {
		return
	}
	defer release()
	params := r.URL.Query()
	// As in Mantis, workers' pings do not pass; the tunnel has its own.
	params.Del("enablePings")
	params.Del("heartbeatSec")
	if params.Get("clientId") == "" && params.Get("groupId") == "" {
		params.Set("clientId", rand.Text()) // or each worker would count as another client, and get every event
	}
	ctx, fail := context.WithCancelCause(r.Context())
	defer abortAfter(ctx, w)()
	rl := &relay{gateway: g, job: job, query: params.Encode(), fail: fail, started: make(chan struct{})}
	var statuses <-chan time.Time
	if isRequested, _ := parseStatusParam(r); isRequested {
		ticker := time.NewTicker(wire.StatusInterval)
		defer ticker.Stop()
		rl.stats, statuses = new(subscriber.Stats), ticker.C
	}
	var wg sync.WaitGroup
	if job.ID == "" && !job.IsShared {
		rl.selector = new(jobSelector)
	}
	synced := make(chan struct{})
	markSynced := sync.OnceFunc(func() { close(synced) })
	follower := discovery.Follower{
		Discovery: g.cfg.Discovery, Connect: rl.connect,
		Clusters: func(api.StreamMap) []string { return []string{job.Cluster} },
		Changed: func(view discovery.View) {
			if rl.selector != nil {
				if replaced := rl.selector.setCurrent(view.Current[job.Cluster]); replaced != nil {
					wg.Go(func() { rl.finishReplacedJob(ctx, replaced) })
				}
			}
			if view.IsSynced {
				markSynced()
			}
		},
	}
	wg.Go(func() { follower.Run(ctx) })
	defer wg.Wait()
	defer fail(nil)

	select {
	case <-synced:
	case <-ctx.Done():
	case <-time.After(subscribeTimeout):
		g.cfg.WriteError(w, r, http.StatusServiceUnavailable,
			fmt.Errorf("the workers of %s do not answer: try again", cmp.Or(job.ID, job.Cluster)))
		return
	}
	if refusal, ok := errors.AsType[*wire.Refusal](context.Cause(ctx)); ok {
		g.cfg.WriteError(w, r, refusal.Status, refusal)
		return
	}
	if rl.stream, err = wire.StartSSE(w); err != nil {
		return
	}
	close(rl.started)
	ended := make(chan error, 1)
	if job.ID != "" {
		wg.Go(func() {
			failure := job.WaitForEnd(ctx, job.ID)
			rl.drainJob(ctx, job.ID)
			ended <- failure
		})
	} else if endsWhenIdle, _ := parseEndWhenIdle(params); endsWhenIdle {
		wg.Go(func() {
			job.WaitForIdle(ctx)
			for _, jobID := range rl.connections.listJobs() {
				rl.drainJob(ctx, jobID)
			}
			ended <- nil
		})
	}
	rl.sendStatuses(ctx, statuses, ended)
	if refusal, ok := errors.AsType[*wire.Refusal](context.Cause(ctx)); ok {
		rl.write(wire.AppendError(nil, refusal))
	} else if revocation := auth.CheckRevocation(ctx); revocation != nil {
		rl.write(wire.AppendError(nil, revocation))
	}
}

// sendStatuses returns when ctx ends, which it causes once ended has received the job's result.
func (rl *relay) sendStatuses(ctx context.Context, statuses <-chan time.Time, ended <-chan error) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-statuses:
			rl.write(appendStatus(nil, rl.stats.Sum()))
		case failure := <-ended:
			if rl.stats != nil {
				rl.write(appendStatus(nil, rl.stats.Sum()))
			}
			rl.fail(failure)
		}
	}
}

func (rl *relay) reportLoss(loss wire.Loss) {
	rl.write(wire.AppendComment(nil, loss.String()))
	if rl.stats != nil {
		rl.stats.RecordLoss(loss)
	}
}

func (rl *relay) write(messages []byte) {
	rl.mu.Lock()
	defer rl.mu.Unlock()
	if err := rl.stream.Write(messages, false); err != nil {
		rl.fail(err)
	}
}

func (rl *relay) connect(ctx context.Context, worker api.Endpoint, ready func()) error {
	if rl.job.ID != "" && worker.JobID != rl.job.ID {
		return nil
	}
	rl.connections.add(worker.JobID, 1)
	defer rl.connections.add(worker.JobID, -1)
	request, cancel := context.WithCancel(ctx)
	defer cancel()
	connectTimer := time.AfterFunc(subscribeTimeout/2, cancel)
	defer connectTimer.Stop()
	req, err := http.NewRequestWithContext(request, http.MethodGet, rl.gateway.cfg.Auth.URL(worker.Addr)+"/?"+rl.query,
		nil)
	if err != nil {
		return err
	}
	client := rl.gateway.getCallerCredentials(ctx).ToWorker(worker.JobID).Client()
	defer client.CloseIdleConnections()
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.Header.Get(wire.JobHeader) != worker.JobID {
		return fmt.Errorf("the server at %s is not a worker of job %s", worker.Addr, worker.JobID)
	}
	if resp.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(resp.Body, 4<<10))
		refusal := &wire.Refusal{Status: resp.StatusCode, Reason: strings.TrimSpace(string(reason))}
		if refusal.IsFinal() {
			rl.fail(refusal)
		}
		return refusal
	}
	connectTimer.Stop()
	ready()
	select {
	case <-rl.started:
	case <-ctx.Done():
		return nil
	}
	if rl.stats != nil {
		defer rl.stats.End(worker)
	}
	err = rl.copyMessages(ctx, worker, resp.Body)
	if err != nil && ctx.Err() == nil && rl.selectOutput(ctx, worker.JobID) {
		rl.reportLoss(wire.Loss{Reason: wire.WorkerGone, Detail: worker.Addr})
	}
	return err
}

// selectOutput reports whether a job's output is passed on, and tells the client of a change of job.
// It blocks for a job that has just been replaced; see [jobSelector].
func (rl *relay) selectOutput(ctx context.Context, jobID string) bool {
	if rl.selector == nil {
		return true
	}
	isSelected, previousID := rl.selector.selectJob(ctx, jobID)
	if previousID != "" {
		rl.write(wire.AppendComment(nil, fmt.Sprintf("now reading %s, in place of %s", jobID, previousID)))
	}
	// A job on Kafka may take partitions, and commit them, before all its workers have started.
	return isSelected || rl.selector.isSuccessor(jobID) && rl.job.ReadsKafka(jobID)
}

// scanMessages returns a scanner of complete messages, as many at a time as have arrived.
func scanMessages(body io.Reader) *bufio.Scanner {
	return wire.NewBatchScanner(body, "\n\n", 2*mql.MaxEventBytes)
}

func (rl *relay) copyMessages(ctx context.Context, worker api.Endpoint, body io.Reader) error {
	scanner := scanMessages(body)
	mayHaveDuplicates := rl.selector != nil && !rl.job.ReadsKafka(worker.JobID)
	for scanner.Scan() {
		if rl.selectOutput(ctx, worker.JobID) {
			messages := rl.extractStatuses(worker, scanner.Bytes())
			if mayHaveDuplicates {
				messages = rl.selector.removeDuplicates(worker.JobID, messages, time.Now())
			}
			rl.write(messages)
		}
		if bytes.HasSuffix(scanner.Bytes(), slotTaken) {
			rl.fail(NewJobFailure(wire.SlotTaken))
		}
	}
	return scanner.Err()
}

// extractStatuses returns a worker's messages without its statuses, whose sum the client gets separately.
func (rl *relay) extractStatuses(worker api.Endpoint, messages []byte) (rest []byte) {
	if rl.stats == nil || !bytes.Contains(messages, []byte(wire.StatusEvent)) {
		return messages
	}
	for message := range bytes.SplitAfterSeq(messages, []byte("\n\n")) {
		var totals api.Completeness
		if data, ok := bytes.CutPrefix(message, []byte(wire.StatusEvent)); ok && json.Unmarshal(data, &totals) == nil {
			rl.stats.Set(worker, totals)
		} else {
			rest = append(rest, message...)
		}
	}
	return rest
}
