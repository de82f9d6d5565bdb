package broker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmem"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
)

func startLimitedOutput(t *testing.T, totalBytes int) outputFixture {
	w := testplane.NewDirectory().StartWorker(t, broker.Config{Cluster: "Edge", Output: true, TotalBytes: totalBytes})
	return outputFixture{w, t, w.NewOutputWriter(t.Context(), nil, false)}
}

func TestBroker_DropsForSlowConsumersOnlyWithinMemoryLimit(t *testing.T) {
	const consumerCount, totalBytes = 60, 8 << 20
	o := startLimitedOutput(t, totalBytes)
	healthy := o.Subscribe("select n")
	heapBefore := testmem.Live()
	for range consumerCount {
		o.Subscribe("select *", "status", "true", "enableMetaMessages", "true")
	}
	padding := strings.Repeat("x", 16<<10)
	// Past the sockets' buffers and the limit, by far more than the limit again.
	for n := 0; o.DroppedEventCount()*int64(len(padding)) < 20*totalBytes; n++ {
		o.emit(fmt.Sprintf(`{"n":%d,"padding":%q}`, n, padding))
		healthy.Expect(fmt.Sprintf(`{"n":%d}`, n))
	}
	// The garbage collector may double what is live. Each connection has buffers of its own, at both of its ends.
	const connectionBytes = 64 << 10
	if growth := testmem.Live() - heapBefore; growth > totalBytes/2+consumerCount*connectionBytes {
		t.Errorf("the heap grew by %d bytes, under a limit of %d", growth, totalBytes)
	}
	if len(healthy.Comments) > 0 {
		t.Errorf("the healthy consumer got the comments %q", healthy.Comments)
	}
}

func TestBroker_SendsSlowConsumerMarkerForEachWindowWithDrops(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		const rowsPerWindow = 100
		o := startLimitedOutput(t, 1<<20)
		sink := o.Subscribe("select *")
		padding := strings.Repeat("x", 4<<10)
		windowCount := 0
		for ; o.DroppedEventCount() < 3*rowsPerWindow; windowCount++ {
			row := fmt.Sprintf(`{"padding":%q,"@window":{"start":%d,"end":%d}}`, padding, windowCount, windowCount+1)
			o.emit(slices.Repeat([]string{row}, rowsPerWindow)...)
		}
		rows := make(chan []string)
		go func() { rows <- sink.Rest() }()
		o.drain()
		rowCounts, hasMarker := make([]int, windowCount), make([]bool, windowCount)
		for _, row := range <-rows {
			if metadata := wire.ReadRowMetadata([]byte(row)); metadata.Marker {
				hasMarker[metadata.Window.From] = true
			} else {
				rowCounts[metadata.Window.From]++
			}
		}
		for window, rowCount := range rowCounts {
			if hasMarker[window] != (rowCount < rowsPerWindow) {
				t.Errorf("window %d has %d rows, and hasMarker is %v", window, rowCount, hasMarker[window])
			}
		}
	})
}

func TestOutputWriter_SendsMarkerIfQueryRemovesPartialRow(t *testing.T) {
	o := startOutput(t)
	kept, filtered := o.Subscribe("select n, k"), o.Subscribe("select * where n > 100")
	empty := o.Subscribe("select absent")
	o.emit(partialRow, partialRow, `{"n":1,"@window":{"start":20,"end":30}}`)
	o.drain()
	const expectedMarker = `{"@window":{"start":10,"end":20},"@partial":true}`
	expectRemaining(t, kept, partialRowProjected, partialRowProjected, `{"n":1,"@window":{"start":20,"end":30}}`)
	expectRemaining(t, filtered, expectedMarker)
	expectRemaining(t, empty, expectedMarker)
}

func TestOutputWriter_SendsOneMarkerForRemovedPartialRowsWithoutWindow(t *testing.T) {
	const row, expectedMarker = `{"n":1,"@partial":true}`, `{"@partial":true}`
	o := startOutput(t)
	kept, removedByQuery := o.Subscribe("select n"), o.Subscribe("select * where n > 100")
	removedByFilter := o.Subscribe("select *", "filter", "absent")
	o.emit(row, row)
	o.emit(`{"n":2}`)
	o.drain()
	expectRemaining(t, kept, row, row, `{"n":2}`)
	expectRemaining(t, removedByQuery, expectedMarker)
	expectRemaining(t, removedByFilter, expectedMarker)
}

func TestBroker_ConvertsUnparsedEventToValidUTF8(t *testing.T) {
	w := testplane.NewDirectory().StartWorker(t, broker.Config{})
	sink := w.Subscribe("select *")
	conn, err := w.Dial(wire.Hello{Publisher: &wire.Publisher{App: "shop"}})
	testcluster.Must(t, err)
	var batch wire.BatchWriter
	batch.Reset("defaultStream")
	batch.Add([]wire.Handle{1}, []byte("{\"c\":\"M\xfcnchen\"}"))
	out := wire.NewQueue(nil)
	out.Put(0, batch.Frame(0, 0), nil)
	out.Close()
	testcluster.Must(t, conn.Run(testplane.Context(t), wire.Handler{
		Out: out, Tick: func() time.Duration { return time.Hour }, Receive: func(wire.Frame) error { return nil },
	}))
	sink.Expect("{\"c\":\"M\ufffdnchen\"}")
}
