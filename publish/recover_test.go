package publish_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
	"github.com/mantid-io/mantid/publish"
)

// readUntilComment reads a stream until a comment contains text.
func readUntilComment(t *testing.T, sink *testplane.Stream, text string) {
	t.Helper()
	for {
		line, isOpen := sink.Line()
		if !isOpen {
			t.Fatalf("the stream ended with no comment that has %q", text)
		}
		if strings.HasPrefix(line, ":") && strings.Contains(line, text) {
			return
		}
	}
}

func TestPublisher_RefusesOnlyQueryThatPanicsCompiler(t *testing.T) {
	publish.ReplaceCompileQuery(t, func(text string, compile func(string) (*mql.Query, error)) (*mql.Query, error) {
		if text == "select faulty" {
			panic("index out of range")
		}
		return compile(text)
	})
	w, p := startWorkerAndPublisher(t, publish.Config{})
	faulty, healthy := w.Subscribe("select faulty"), w.Subscribe("select n")
	p.Publish([]byte(`{"n":1}`))
	healthy.Expect(`{"n":1}`)
	readUntilComment(t, faulty, "compiling the query panicked")
	closePublisher(t, p)
}

func TestPublisher_RestartsAfterPanicAndReportsGap(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		var hasFailed atomic.Bool
		publish.ReplaceCompileQuery(t, func(text string, compile func(string) (*mql.Query, error)) (*mql.Query, error) {
			if text == "select faulty" && !hasFailed.Swap(true) {
				return nil, nil // the router dereferences it
			}
			return compile(text)
		})
		for operation, injectFault := range map[string]func(*testplane.Worker, *publish.Publisher){
			"compiling subscriptions": func(w *testplane.Worker, _ *publish.Publisher) { w.Subscribe("select faulty") },
			"draining events":         func(_ *testplane.Worker, p *publish.Publisher) { p.CorruptCurrentRoutes() },
		} {
			w, p := startWorkerAndPublisher(t, publish.Config{})
			p.Stream(publish.DefaultStream)
			sink := w.Subscribe("select n")
			injectFault(w, p)
			readUntilComment(t, sink, "connection broke")
			readUntilComment(t, sink, "had no worker")
			p.Publish([]byte(`{"n":1}`))
			sink.Expect(`{"n":1}`)
			if err := closePublisher(t, p).LastError; !strings.Contains(fmt.Sprint(err), operation+" panicked") {
				t.Errorf("the last error is %v, expected a panic in %s", err, operation)
			}
		}
	})
}

type panickingDiscovery struct{ api.Discovery }

func (panickingDiscovery) Workers(context.Context, string, uint64) ([]api.Endpoint, uint64, error) {
	panic("nil map")
}

func TestPublisher_ReportsDiscoveryPanicAsError(t *testing.T) {
	discovery := panickingDiscovery{testplane.NewDirectory()}
	p, err := publish.New(publish.Config{App: "shop", Discovery: discovery, Log: slog.New(slog.DiscardHandler)})
	testcluster.Must(t, err)
	testcluster.WaitUntil(t, "the error", func() error {
		err := p.Stats().DiscoveryError
		return testcluster.Expect(strings.Contains(fmt.Sprint(err), "listing workers panicked"), "it is %v", err)
	})
	closePublisher(t, p)
}

// No frame or query from a worker makes the publisher panic, even with recovery, or stop serving another worker.
func FuzzWorkerFrames(f *testing.F) {
	f.Add(byte(wire.KindHeartbeat), []byte(`{"time":-1,"received":18446744073709551615}`), "select count(*) window 1ms")
	f.Add(byte(wire.KindSubscribe), []byte(`{"handle":0,"query":"select *"}`), `select e["a"][-9] from a, b, stream`)
	f.Add(byte(wire.KindUnsubscribe), []byte(`{"handle":2}`), `select p99(a), list(a) window 1 1ms group by a.b.0`)
	f.Add(byte(wire.KindClose), []byte(nil), `select * where a ==~ /(/ sample {"factor":-1,"threshold":-2}`)
	f.Fuzz(func(t *testing.T, kind byte, payload []byte, query string) {
		d := testplane.NewDirectory()
		sink := d.StartWorker(t, broker.Config{}).Subscribe("select n")
		p := startPublisher(t, d, publish.Config{})
		done := make(chan struct{}, 1)
		startFaultyWorker(t, d, func(conn net.Conn) {
			_, _ = conn.Write(slices.Concat(
				subscribeAllHandshake, wire.Append(nil, wire.Subscribe{Handle: 2, Query: query, Panes: true}),
				wire.AppendFrame(nil, wire.Kind(kind), payload), wire.Append(nil, wire.Sync{Version: 2}),
			))
			p.Publish([]byte(`{"a":[1,{"b":"2"}]}`))
			_, _ = conn.Read(make([]byte, 1<<10))
			select {
			case done <- struct{}{}:
			default:
			}
		})
		<-done
		p.Publish([]byte(`{"n":1}`))
		sink.Expect(`{"n":1}`)
		if err := p.Stats().LastError; err != nil {
			t.Error(err)
		}
	})
}
