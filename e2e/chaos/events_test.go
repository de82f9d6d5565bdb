//go:build integration

package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// eventLoad publishes 1,000 numbered events a second, and keeps a ledger for each job that counts them.
type eventLoad struct {
	*fixture
	sink *httptest.Server

	mu       sync.Mutex
	accounts map[string]*account // by cluster
}

type account struct {
	Ledger
	// closed is the number of the first event that has yet to be accounted for.
	closed int
}

func (r *fixture) newEventLoad() *eventLoad {
	l := &eventLoad{fixture: r, accounts: map[string]*account{}}
	l.sink = httptest.NewServer(http.HandlerFunc(l.receive))
	r.t.Cleanup(l.sink.Close)
	return l
}

// registerWebhook opens a cluster's account, and returns where its job is to send rows.
func (l *eventLoad) registerWebhook(cluster string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accounts[cluster] = new(account)
	return l.sink.URL + "/" + cluster
}

func (l *eventLoad) receive(w http.ResponseWriter, req *http.Request) {
	var rows []Row
	if err := json.NewDecoder(req.Body).Decode(&rows); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest) // its sender died in the middle
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, row := range rows {
		slices.Sort(row.Value) // a replay reads the partitions in another order
		l.accounts[req.URL.Path[1:]].Add(row)
	}
}

// start publishes from when both jobs' subscriptions are in force until the test ends.
func (l *eventLoad) start() {
	const tick, each, subscriptionCount = 20 * time.Millisecond, 10, 2
	publishers := l.newPublishers()
	var running sync.WaitGroup
	l.t.Cleanup(func() {
		running.Wait()
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		for _, p := range publishers {
			_ = p.Close(ctx) // the accounts are closed
		}
	})
	for _, p := range publishers {
		l.waitUntil("a publisher to be subscribed", func() error {
			stats := p.Stats()
			isSubscribed := stats.Subscriptions == subscriptionCount && stats.Workers == sum(l.source.counts)
			return testcluster.Expect(isSubscribed, "%+v", stats)
		})
	}
	running.Go(func() {
		for n, pace := 0, time.Tick(tick); l.ctx().Err() == nil; <-pace {
			l.mu.Lock()
			for end := n + each*len(publishers); n < end; n++ {
				event := fmt.Appendf(nil, `{"n":%d}`, n)
				publishers[n%len(publishers)].Publish(event)
				now := time.Now()
				l.kafka.produce(now, event)
				for _, a := range l.accounts {
					a.Publish(now.UnixMilli())
				}
			}
			l.mu.Unlock()
		}
	})
}

// waitForAccount waits until a job's account meets a condition. An event that is counted twice ends the test.
func (l *eventLoad) waitForAccount(j *runningJob, what string, condition func(*account) error) {
	l.t.Helper()
	l.waitUntil(j.cluster+" to "+what, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.must(l.accounts[j.cluster].Err())
		return condition(l.accounts[j.cluster])
	})
}

// waitForEvents waits until both jobs have counted an event that is published after this call.
func (l *eventLoad) waitForEvents() {
	l.t.Helper()
	l.mu.Lock()
	next := l.accounts[l.pairs.cluster].Published()
	l.mu.Unlock()
	for _, j := range []*runningJob{l.pairs, l.singles} {
		l.waitForAccount(j, "count new events",
			func(a *account) error { return testcluster.Expect(a.Reached(next), "it has none from %d on", next) })
	}
}

// waitForCompleteWindow waits until both jobs have given a whole window that begins after this call.
func (l *eventLoad) waitForCompleteWindow() {
	l.t.Helper()
	now := time.Now().UnixMilli()
	for _, j := range []*runningJob{l.pairs, l.singles} {
		l.waitForAccount(j, "give a whole window", func(a *account) error {
			_, ok := a.CompleteAfter(now)
			return testcluster.Expect(ok, "it has given none since %s", formatTime(now))
		})
	}
}

// close waits for a whole window that begins at calm or later, and accounts for
// the events before it. Unless mayLose is set, all must have been counted, and no failure marked since began.
func (l *eventLoad) close(j *runningJob, startTime, convergenceTime time.Time, mayLose bool) (b Balance) {
	l.t.Helper()
	l.waitForAccount(j, "account for every event", func(a *account) error {
		end, ok := a.CompleteAfter(convergenceTime.UnixMilli())
		if !ok {
			return fmt.Errorf("it has given no whole window since %s", formatTime(convergenceTime.UnixMilli()))
		}
		if window, marked := a.FindMarker(startTime.UnixMilli()); marked && !mayLose {
			l.t.Fatalf("%s reports a failure in the window from %s", j.id, formatTime(window.Start))
		}
		b = a.Balance(a.closed, end)
		err := cmp.Or(
			testcluster.Expect(b.Missing == b.Explained,
				"%d are missing from windows that seem whole, the first published at %s", b.Missing-b.Explained,
				formatTime(b.Unexplained.Published)),
			testcluster.Expect(mayLose || b.Missing == 0, "%d are missing and none may be, the first published at %s",
				b.Missing, formatTime(b.First.Published)),
			a.CheckSplitWindows(),
		)
		if err == nil {
			a.closed = end
		}
		return err
	})
	return b
}

func formatTime(millis int64) string { return time.UnixMilli(millis).Format("15:04:05.000") }

// total is the balance of all that has been accounted for.
func (l *eventLoad) total(j *runningJob) Balance {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.accounts[j.cluster].Balance(0, l.accounts[j.cluster].closed)
}
