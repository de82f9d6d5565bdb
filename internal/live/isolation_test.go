package live_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/live"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/publish"
)

func TestRun_IsExactWhileBackpressureWaitsForSlowConsumers(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		const eventCount = 4000
		d := testplane.NewDirectory()
		w := d.StartWorker(t, broker.Config{ConsumerBytes: 1 << 20})
		p, stream := startLosslessPublisher(t, d, publish.Config{App: "replay", MaxMemory: 1 << 20}, "s")
		for range 5 {
			w.Subscribe("select * from s")
		}
		waitForResult := startQuery(t, live.Config{Discovery: d}, "select count(*) as n from s window 100ms")
		event := fmt.Appendf(nil, `{"padding":%q}`, strings.Repeat("x", 4000))
		for range eventCount {
			stream.Publish(event)
		}
		testcluster.Must(t, p.Close(testplane.Context(t)))
		o, total := waitForResult(true), int64(0)
		for _, row := range decodeRows(t, o.rows) {
			total += row.N
		}
		if c := o.Completeness; total != eventCount || c.Lost() > 0 || len(c.Gaps) > 0 || w.DroppedEventCount() == 0 {
			t.Errorf("the query counted %d events while others lost %d: %+v", total, w.DroppedEventCount(), c)
		}
	})
}

func isMarker(row string) bool { return wire.IsMarker([]byte(row)) }

func TestRun_EmitsMarkerForWindowWithAllEventsLost(t *testing.T) {
	const hourMillis = 3_600_000
	var offset atomic.Int64
	now := func() time.Time { return time.Now().Add(time.Duration(offset.Load())) }
	d := testplane.NewDirectory()
	w := d.StartWorker(t, broker.Config{Output: true, Now: now})
	waitForResult := startQuery(t, live.Config{Discovery: d}, "select k, count(*) window 1h group by k")
	lossTime := now().Add(3 * time.Hour).UnixMilli()
	w.NewOutputWriter(t.Context(), nil, false).ReportLoss(wire.Loss{Reason: wire.ConsumerSlow, Count: 1, To: lossTime})
	offset.Store(int64(3 * time.Hour))
	o := waitForResult(true)
	start := (lossTime/hourMillis - 1) * hourMillis
	expected := string(wire.AppendMarker(nil, wire.Span{From: start, To: start + hourMillis}))
	if !slices.Contains(o.rows, expected) || o.Rows != 0 {
		t.Errorf("got %q, counted as %d rows; expected %s among them, and 0", o.rows, o.Rows, expected)
	}
}

func TestRun_EmitsMarkersForClosedWindowsWhenPublisherConnectsLate(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d := testplane.NewDirectory()
		d.StartWorker(t, broker.Config{})
		waitForResult := startQuery(t, live.Config{Discovery: d}, "select count(*) as n from s window 1s")
		time.Sleep(5 * time.Second)
		outageStart := time.Now().UnixMilli()
		d.Fail(errors.New("discovery is unavailable"))
		p, err := publish.New(publish.Config{App: "shop", Discovery: d, Log: slog.New(slog.DiscardHandler)})
		testcluster.Must(t, err)
		stream := p.Stream("s")
		for range 100 {
			stream.Publish([]byte(`{}`))
			time.Sleep(100 * time.Millisecond)
		}
		outageEnd := time.Now().UnixMilli()
		d.Fail(nil)
		testcluster.Must(t, p.WaitReady(testplane.Context(t)))
		time.Sleep(3 * time.Second)
		testcluster.Must(t, p.Close(testplane.Context(t)))

		flagCounts := map[int64]int{}
		for _, row := range waitForResult(true).rows {
			if metadata := wire.ReadRowMetadata([]byte(row)); metadata.Partial {
				flagCounts[metadata.Window.From]++
			}
		}
		for start := outageStart / 1000 * 1000; start < outageEnd; start += 1000 {
			if flagCounts[start] != 1 {
				t.Errorf("the window at %+d ms has %d partial rows, expected 1", start-outageStart, flagCounts[start])
			}
		}
		if start := outageStart/1000*1000 - 2000; flagCounts[start] > 0 {
			t.Error("a window before the publisher started is partial")
		}
	})
}

func TestRun_EmitsMarkerWhenHavingRemovesPartialCountWindow(t *testing.T) {
	d := testplane.NewDirectory()
	writer := d.StartWorker(t, broker.Config{Output: true}).NewOutputWriter(t.Context(), nil, false)
	waitForResult := startQuery(t, live.Config{Discovery: d}, "select sum(n) as s window |2| having s > 10")
	write := func(row string) { testcluster.Must(t, writer.Write([]byte(row), wire.RowMetadata{})) }
	write(`{"n":1}`)
	write(`{"n":1}`)
	write(`{"n":6}`)
	write(`{"n":6}`)
	write(`{"n":1}`) // the query ends inside this window
	writer.Flush()
	result := waitForResult(true)
	if expected := []string{`{"s":12}`, `{"@partial":true}`}; !slices.Equal(result.rows, expected) || result.Rows != 1 {
		t.Errorf("got %s, counted as %d rows; expected %s and 1", result.rows, result.Rows, expected)
	}
}

func TestRun_KeepsMetadataOfJobRows(t *testing.T) {
	const (
		marker     = `{"@window":{"start":0,"end":10},"@partial":true}`
		partialRow = `{"n":1,"@window":{"start":10,"end":20},"@partial":true}`
		nestedFlag = `{"n":{"@partial":true}}`
	)
	d := testplane.NewDirectory()
	writer := d.StartWorker(t, broker.Config{Output: true}).NewOutputWriter(t.Context(), nil, false)
	plain := startQuery(t, live.Config{Discovery: d}, "select n")
	counted := startQuery(t, live.Config{Discovery: d}, "select count(*) as n window |1|")
	for _, row := range []string{marker, partialRow, nestedFlag} {
		testcluster.Must(t, writer.Write([]byte(row), wire.ReadRowMetadata([]byte(row))))
	}
	writer.Flush()
	if rows, expected := strings.Join(plain(true).rows, " "), marker+" "+partialRow+" "+nestedFlag; rows != expected {
		t.Errorf("got %s, expected %s", rows, expected)
	}
	rows := strings.Join(counted(true).rows, " ")
	if expected := marker + ` {"n":1,"@partial":true} {"n":1}`; rows != expected {
		t.Errorf("got %s, expected %s", rows, expected)
	}
}

func TestRun_DoesNotReadEventMembersAsMetadata(t *testing.T) {
	events := []string{`{"n":1,"@partial":true}`, `{"@window":{"start":0,"end":10},"@partial":true}`}
	d := testplane.NewDirectory()
	writer := d.StartWorker(t, broker.Config{Output: true}).NewOutputWriter(t.Context(), nil, false)
	plain := startQuery(t, live.Config{Discovery: d}, "select *")
	counted := startQuery(t, live.Config{Discovery: d}, "select count(*) as n window |2|")
	for _, event := range events {
		testcluster.Must(t, writer.Write([]byte(event), wire.RowMetadata{}))
	}
	writer.Flush()
	escaped := []string{events[0], `{"_@window":{"start":0,"end":10},"_@partial":true}`}
	if rows := plain(true).rows; !slices.Equal(rows, escaped) {
		t.Errorf("got %s, expected %s", rows, escaped)
	}
	if rows, expected := counted(true).rows, []string{`{"n":2}`}; !slices.Equal(rows, expected) {
		t.Errorf("got %s, expected %s", rows, expected)
	}
}

func TestRun_ClockSkewMakesWindowsPartialOnlyWhileWorkerIsConnected(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d := testplane.NewDirectory()
		d.Map(map[string]map[string]string{api.DefaultKey: {api.DefaultKey: api.DefaultSourceCluster, "other": "Other"}})
		d.StartWorker(t, broker.Config{})
		fast := d.StartWorker(t, broker.Config{Cluster: "Other", Now: func() time.Time { return time.Now().Add(time.Hour) }})
		p, stream := startLosslessPublisher(t, d, publish.Config{App: "shop"}, "s")
		ctx, cancel := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		defer wg.Wait()
		defer cancel()
		wg.Go(func() {
			for ticker := time.NewTicker(5 * time.Millisecond); ctx.Err() == nil; <-ticker.C {
				stream.Publish([]byte(`{}`))
			}
		})
		const query = "select count(*) as n from s window 200ms"
		o := startQuery(t, live.Config{Discovery: d}, query+" limit 5")(false)
		isComplete := func(row summaryRow) bool { return !row.Partial }
		if slices.ContainsFunc(decodeRows(t, o.rows), isComplete) || o.Completeness.Gaps[string(wire.ClockSkew)] == 0 {
			t.Errorf("got %q and %+v", o.rows, o.Completeness)
		}
		testcluster.Must(t, fast.Drain(testplane.Context(t)))
		testcluster.WaitUntil(t, "the fast worker to go", func() error {
			return testcluster.Expect(p.Stats().Workers == 1, "stats are %+v", p.Stats())
		})
		// It ends only once windows have events again.
		o = startQuery(t, live.Config{Discovery: d}, query+" having n > 0 limit 2")(false)
		if o.Rows != 2 || o.Completeness.Gaps[string(wire.ClockSkew)] > 0 {
			t.Errorf("got %q and %+v", o.rows, o.Completeness)
		}
	})
}

func TestRun_ReportsStickySampleOnMaskedKey(t *testing.T) {
	d := testplane.NewDirectory()
	d.StartWorker(t, broker.Config{})
	_, stream := startLosslessPublisher(t, d, publish.Config{App: "shop"}, "s")
	waitForResult := startQuery(t, live.Config{Discovery: d},
		`select count(*) as n from s window 8760h sample {"strategy":"STICKY","keys":["sessionToken"],"threshold":9999}`)
	for n := range 100 {
		stream.Publish(fmt.Appendf(nil, `{"sessionToken":"t%d"}`, n))
	}
	o := waitForResult(true)
	expectCountsAddUp(t, o.Completeness, 100)
	if o.Completeness.Dropped[string(wire.MaskedField)] != 100 ||
		!strings.Contains(strings.Join(o.notices, ""), "sessionToken") {
		t.Errorf("got %q and %+v", o.notices, o.Completeness)
	}
}

func TestRun_ReportsDistinctCountOfMaskedField(t *testing.T) {
	d := testplane.NewDirectory()
	d.StartWorker(t, broker.Config{})
	_, stream := startLosslessPublisher(t, d, publish.Config{App: "shop"}, "s")
	waitForResult := startQuery(t, live.Config{Discovery: d}, "select count(distinct sessionToken) from s window 8760h")
	stream.Publish([]byte(`{"sessionToken":"a"}`))
	o := waitForResult(true)
	notices, notes := strings.Join(o.notices, " "), strings.Join(o.Completeness.Notes, " ")
	if !strings.Contains(notices, "sessionToken") || !strings.Contains(notes, "`sessionToken` is masked") ||
		o.Completeness.Gaps[string(wire.MaskedField)] != 1 {
		t.Errorf("got %q and %+v", notices, o.Completeness)
	}
}
