package broker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
)

func TestBroker_CompletesMatchingForPublisherWithoutExpressions(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		w := testplane.NewDirectory().StartWorker(t, broker.Config{})
		sink := w.Subscribe("select status where status >= 500")
		summary := wire.Subscription{ClientID: "a", Query: "select sum(ok) window 1s where not x.y.z == 1", Panes: true}
		_, err := w.Dial(wire.Hello{Consumer: &summary})
		testcluster.Must(t, err)
		conn, err := w.Dial(wire.Hello{Publisher: &wire.Publisher{App: "shop", Aggregates: true}})
		testcluster.Must(t, err)
		var batch wire.BatchWriter
		batch.Reset("defaultStream")
		for _, event := range []string{`{"status":"200"}`, `{"status":"502"}`, `{"status":503}`} {
			batch.Add([]wire.Handle{1}, []byte(event))
		}
		out := wire.NewQueue(nil)
		out.Put(0, batch.Frame(0, 0), nil)
		out.Close()
		var queries []string
		testcluster.Must(t, conn.Run(testplane.Context(t), wire.Handler{
			Out: out, Tick: func() time.Duration { return time.Hour },
			Receive: func(f wire.Frame) error {
				if f.Kind != wire.KindSubscribe {
					return nil
				}
				return f.Decode(func(sub wire.Subscribe) {
					queries = append(queries, sub.Query)
					if sub.Panes {
						t.Errorf("%s is advertised with Panes", sub.Query)
					}
				})
			},
		}))
		expected := []string{
			`select e["status"] from "defaultStream" where (e["status"] >= 500 or e["status"] >= "")`,
			`select e["ok"], x.y.z, e["x.y.z"], e["x.y"], e["x"] from "defaultStream" where true`,
		}
		if !slices.Equal(queries, expected) {
			t.Errorf("the publisher got %q, expected %q", queries, expected)
		}
		sink.Expect(`{"status":"502"}`, `{"status":503}`)
	})
}
