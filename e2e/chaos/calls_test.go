//go:build integration

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

const (
	// listsInUse are written to during one fault. A list then has to outlast some more before it is judged and deleted.
	listsInUse, listsKept = 4, 16
	writePace, readPace   = 200 * time.Millisecond, 50 * time.Millisecond
	// readTimeout lets a reader that is held up by one answer go on to provoke others.
	readTimeout = time.Second
	entryKey    = "entry"
)

// callLoad appends to lists and reads them. Each master has a writer and a reader that
// call it alone, so a stale one is asked, and two more writers know all masters.
type callLoad struct {
	*fixture
	startTime time.Time
	// writerLocks has a place for each writer, held for the length of a write.
	writerLocks []chan struct{}

	mu               sync.Mutex
	lists            []*list // oldest first
	createdListCount int
	// acknowledged and failures are those of the writers that know all masters.
	acknowledged     int
	failures         []error
	checkedCallCount int // calls
}

type list struct {
	cluster string
	history History
}

func (r *fixture) startCalls() *callLoad {
	l := &callLoad{fixture: r, startTime: time.Now()}
	l.addLists()
	var running sync.WaitGroup
	r.t.Cleanup(running.Wait)
	repeat := func(pace time.Duration, do func()) {
		running.Go(func() {
			for tick := time.Tick(pace); r.ctx().Err() == nil; <-tick {
				do()
			}
		})
	}
	writer := func(client *api.Client, knowsAll bool) {
		id, turn, n := len(l.writerLocks), make(chan struct{}, 1), 0
		l.writerLocks = append(l.writerLocks, turn)
		repeat(writePace, func() {
			select {
			case turn <- struct{}{}:
				n++
				l.write(id, client, fmt.Sprint(id, ".", n), knowsAll)
				<-turn
			case <-r.ctx().Done():
			}
		})
	}
	writer(r.newClient(r.masters...), true)
	writer(r.newClient(r.masters[2], r.masters[1], r.masters[0]), true)
	for _, m := range r.masters {
		writer(r.newClient(m), false)
	}
	for i, m := range r.masters {
		id, client := len(l.writerLocks)+i, r.newClient(m)
		repeat(readPace, func() {
			ctx, cancel := context.WithTimeout(r.ctx(), readTimeout)
			defer cancel()
			_ = l.read(ctx, id, client, l.pickList()) // a read that fails tells nothing
		})
	}
	return l
}

func (l *callLoad) addLists() {
	for range listsInUse {
		l.createdListCount++
		name := fmt.Sprint("List", l.createdListCount)
		_, err := l.client.CreateCluster(l.ctx(), defineCluster(name, api.PublishSourceArtifact, 1))
		l.must(err)
		l.mu.Lock()
		l.lists = append(l.lists, &list{cluster: name})
		l.mu.Unlock()
	}
}

func (l *callLoad) pickList() *list {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lists[len(l.lists)-1-rand.N(listsInUse)]
}

func (l *callLoad) write(id int, client *api.Client, entry string, knowsAll bool) {
	to, call := l.pickList(), Call{Client: id, Entry: entry, Begin: time.Since(l.startTime)}
	position, err := client.AddScalerRule(
		l.ctx(),
		api.ScalerRule{
			Cluster:  to.cluster,
			Trigger:  api.Trigger{Type: api.TriggerPerpetual},
			Metadata: map[string]string{entryKey: entry},
		},
	)
	call.End = time.Since(l.startTime)
	switch {
	case err == nil:
		call.Position, err = strconv.Atoi(position)
	case api.StatusOf(err) == http.StatusBadRequest:
		call.Outcome, err = Full, nil
	case strings.Contains(err.Error(), "the change may have been made"):
		call.Outcome = Unknown
	default:
		call.Outcome = Unsent
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if to.history = append(to.history, call); knowsAll && err != nil {
		l.failures = append(l.failures, err)
	} else if knowsAll {
		l.acknowledged++
	}
}

func (l *callLoad) read(ctx context.Context, id int, client *api.Client, from *list) error {
	call := Call{Client: id, Begin: time.Since(l.startTime)}
	rules, err := client.ScalerRules(ctx, from.cluster)
	if call.End = time.Since(l.startTime); err != nil {
		return err
	}
	for _, rule := range rules {
		call.Read = append(call.Read, rule.Metadata[entryKey])
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	from.history = append(from.history, call)
	return nil
}

// waitForWrites waits until a few more writes have been acknowledged.
func (l *callLoad) waitForWrites() {
	l.t.Helper()
	count := func() int {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.acknowledged
	}
	expected := count() + 4
	l.waitUntil("writes to be acknowledged",
		func() error { return testcluster.Expect(count() >= expected, "%d are lacking", expected-count()) })
}

// close ends a fault's share of the calls. With the writers stopped, it compares the
// masters' states and judges every list. It returns the failures of writers that know all masters.
func (l *callLoad) close() (failures []error) {
	l.t.Helper()
	for _, turn := range l.writerLocks {
		turn <- struct{}{}
		defer func() { <-turn }()
	}
	l.waitForEqualStates()
	l.addLists()
	l.mu.Lock()
	done := slices.Clone(l.lists[:len(l.lists)-listsInUse])
	retired := done[:max(len(l.lists)-listsKept, 0)]
	failures, l.failures, l.lists = l.failures, nil, l.lists[len(retired):]
	l.mu.Unlock()
	for i, list := range done {
		l.must(l.read(l.ctx(), len(l.writerLocks)+masterCount, l.client, list))
		l.mu.Lock()
		history := slices.Clone(list.history)
		l.mu.Unlock()
		// A slow reader may have been recorded after the read above.
		slices.SortStableFunc(history, func(a, b Call) int { return int(a.Begin - b.Begin) })
		if err := history.Check(); err != nil {
			for _, call := range history {
				l.t.Logf("%+v", call)
			}
			l.t.Fatalf("%s: %v", list.cluster, err)
		}
		if i >= len(done)-listsInUse {
			l.checkedCallCount += len(history)
		}
	}
	for _, list := range retired {
		l.must(l.client.DeleteCluster(l.ctx(), list.cluster, "chaos"))
	}
	return failures
}
