package broker_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
)

const (
	marker              = `{"@window":{"start":0,"end":10},"@partial":true}`
	partialRow          = `{"n":3,"k":"ab","x":0,"@window":{"start":10,"end":20},"@partial":true}`
	partialRowProjected = `{"n":3,"k":"ab","@window":{"start":10,"end":20},"@partial":true}`
	// partialRowMarker stands in for partialRow where that is left out.
	partialRowMarker = `{"@window":{"start":10,"end":20},"@partial":true}`
)

// outputFixture is a job's last worker.
type outputFixture struct {
	*testplane.Worker
	t      *testing.T
	writer *broker.OutputWriter
}

func startOutput(t *testing.T) outputFixture {
	w := testplane.NewDirectory().StartWorker(t, broker.Config{Cluster: "Edge", Output: true})
	return outputFixture{w, t, w.NewOutputWriter(t.Context(), nil, false)}
}

func (o outputFixture) emit(events ...string) {
	for _, event := range events {
		testcluster.Must(o.t, o.writer.Write([]byte(event), wire.ReadRowMetadata([]byte(event))))
	}
	o.writer.Flush()
}

func (o outputFixture) drain() { testcluster.Must(o.t, o.Drain(testplane.Context(o.t))) }

func expectRemaining(t *testing.T, sink *testplane.Stream, expected ...string) {
	t.Helper()
	if got := sink.Rest(); !slices.Equal(got, expected) {
		t.Errorf("got %q, expected %q", got, expected)
	}
}

func readMessage(sink *testplane.Stream) string {
	return strings.Join(sink.ReadUntil(func(got []string) bool { return len(got) == 1 }), "")
}

func TestConnectionFilter_SeesOnlyProjectedFieldsAndSplitsGroup(t *testing.T) {
	o := startOutput(t)
	subscribe := func(filter string) *testplane.Stream {
		return o.Subscribe("select n, k", "clientId", "c", "filter", filter)
	}
	both, other, unprojected := subscribe(`"a,b"`), subscribe("z"), subscribe(`"x"`)
	named := o.Subscribe("select n", "filter", "1", "mantis.meta.sourceName", "true")
	o.emit(`{"n":1,"k":"a"}`, `{"n":2,"k":"ab"}`, marker, partialRow, `{"n":4,"k":"z"}`)
	o.drain()
	expectRemaining(t, both, `{"n":2,"k":"ab"}`, marker, partialRowProjected)
	expectRemaining(t, other, marker, partialRowMarker, `{"n":4,"k":"z"}`)
	expectRemaining(t, unprojected, marker, partialRowMarker)
	named.Expect(`{"n":1,"mantis.meta.sourceName":"Edge"}`, marker)
}

func TestConnectionFilter_SampleKeepsLastEventOfPeriodAndAllMarkers(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		o := startOutput(t)
		hourly := o.Subscribe("select n, k", "sample", "3600")
		frequent := o.Subscribe("select n", "sample", "3600", "sampleMSec", "50", "filter", `"n":2`)
		o.emit(`{"n":1}`, marker, `{"n":2}`, partialRow)
		frequent.Expect(marker, partialRowMarker, `{"n":2}`)
		o.emit(`{"n":22}`, partialRow)
		frequent.Expect(`{"n":22}`)
		o.drain()
		expectRemaining(t, frequent)
		expectRemaining(t, hourly, marker, partialRowMarker, partialRowProjected)
	})
}

func TestConnectionFilter_AppliesOnWireProtocol(t *testing.T) {
	o := startOutput(t)
	hello := wire.Hello{
		Consumer: &wire.Subscription{Query: "select *"}, Filter: wire.FilterOptions{Sample: time.Millisecond},
	}
	if _, err := o.Dial(hello); err == nil || !strings.Contains(err.Error(), "parameter sample") {
		t.Errorf("a period of 1 ms gave %v", err)
	}
	hello.Filter = wire.FilterOptions{Sample: time.Hour, Filter: []string{"k"}}
	conn, err := o.Dial(hello)
	testcluster.Must(t, err)
	o.emit(`{"k":1}`, `{"k":2}`, `{"n":3}`)
	out := wire.NewQueue(nil)
	out.Close()
	var batches wire.BatchReader
	var got []string
	err = conn.Run(testplane.Context(t), wire.Handler{Out: out, Tick: func() time.Duration { return time.Hour },
		Receive: func(f wire.Frame) error {
			if f.Kind != wire.KindBatch {
				return nil
			}
			return batches.Read(f.Payload, func(_ []wire.Handle, event []byte) { got = append(got, string(event)) })
		}})
	if err != nil || !slices.Equal(got, []string{`{"k":2}`}) {
		t.Errorf("got %v and %v", got, err)
	}
}

func TestSSE_NewConnectionTakesOverSlot(t *testing.T) {
	o := startOutput(t)
	old := o.Subscribe("select *", "groupId", "g", "id", "7")
	otherClient := o.Subscribe("select *", "clientId", "other", "groupId", "g", "slotId", "7")
	o.emit(`{"n":1}`)
	replacement := o.Subscribe("select *", "clientId", "g", "slotId", "7", "id", "8")
	o.emit(`{"n":2}`, `{"n":3}`)
	expectRemaining(t, old, `{"n":1}`)
	if !slices.Equal(old.Comments, []string{": " + wire.SlotTaken}) {
		t.Errorf("it got the comments %q", old.Comments)
	}
	replacement.Expect(`{"n":2}`, `{"n":3}`)
	otherClient.Expect(`{"n":1}`, `{"n":2}`, `{"n":3}`)
}

func TestSSE_SendsUncompressedPingsOnlyIfEnabled(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		o, startTime := startOutput(t), time.Now()
		byDefault, disabled := o.Subscribe("select *"), o.Subscribe("select *", "enablePings", "false", "heartbeatSec", "1")
		standard := o.Subscribe("select *", "enablePings", "TRUE")
		frequent := o.Subscribe("select *", "heartbeatSec", "1", "mantis.EnableCompressedBinary", "true")
		frequent.Expect("ping")
		standard.Expect("ping")
		if time.Since(startTime) < 2*time.Second {
			t.Errorf("the first ping came after %v", time.Since(startTime))
		}
		o.drain()
		expectRemaining(t, byDefault)
		expectRemaining(t, disabled)
	})
}

func TestSSE_SumsDropReportsOverInterval(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		o := startOutput(t)
		sink := o.Subscribe("select *", "enableMetaMessages", "true", "metaMessagesSec", "3600000")
		lose := func(n int64) { o.writer.ReportLoss(wire.Loss{Reason: wire.JobSlow, Count: n}) }
		const report = `{"mantis.meta":"droppedMessageCount","value":"%d","time":`
		lose(1)
		first := readMessage(sink)
		for _, n := range []int64{2, 3} {
			lose(n)
			if line, _ := sink.Line(); !strings.HasPrefix(line, fmt.Sprintf(": %d events", n)) {
				t.Fatalf("got %q", line)
			}
		}
		o.drain()
		if rest := sink.Rest(); !strings.HasPrefix(first, fmt.Sprintf(report, 1)) || len(rest) != 1 ||
			!strings.HasPrefix(rest[0], fmt.Sprintf(report, 5)) {
			t.Errorf("got %s, and then %s", first, rest)
		}
	})
}

// decompress reads a compressed message as Mantis's clients do.
func decompress(t *testing.T, payload, delimiter string) []string {
	t.Helper()
	block, err := base64.StdEncoding.DecodeString(payload)
	testcluster.Must(t, err)
	text, err := snappy.DecodeStrict(nil, block)
	if err != nil || strings.HasPrefix(payload, "ping") || !strings.HasSuffix(string(text), delimiter) {
		t.Fatalf("%.40s is %.80q: %v", payload, text, err)
	}
	return strings.Split(strings.TrimSuffix(string(text), delimiter), delimiter)
}

func TestSSE_CompressionEscapesOrRejectsDelimiter(t *testing.T) {
	o := startOutput(t)
	standard := o.Subscribe("select *", "mantis.EnableCompressedBinary", "true")
	custom := o.Subscribe("select *", "mantis.EnableCompressedBinary", "true", "mantis.CompressionDelimiter", "END")
	o.emit(`{"n":1}`, `{"price":"$$$$"}`, `{"word":"END"}`)
	var second struct{ Price string }
	got := decompress(t, readMessage(standard), "$$$")
	if len(got) != 3 || got[0] != `{"n":1}` || json.Unmarshal([]byte(got[1]), &second) != nil || second.Price != "$$$$" {
		t.Errorf("got %q", got)
	}
	if got := decompress(t, readMessage(custom), "END"); !slices.Equal(got, []string{`{"n":1}`, `{"price":"$$$$"}`}) ||
		len(custom.Comments) != 1 {
		t.Errorf("got %q and %q", got, custom.Comments)
	}
}

func TestSSE_CompressedMessageNeverStartsWithPing(t *testing.T) {
	o := startOutput(t)
	sink := o.Subscribe("select *", "mantis.EnableCompressedBinary", "true")
	random := rand.New(rand.NewPCG(1, 1))
	// A block of 5,286 bytes whose first literal has 57 begins with "ping".
	for range 10_000 {
		var text []byte
		for range 20 + random.IntN(40) {
			text = append(text, byte('a'+random.IntN(26)))
		}
		event := `{"a":"` + strings.Repeat(string(text), 300)[:5286-len(`{"a":""}$$$`)] + `"}`
		if strings.HasPrefix(base64.StdEncoding.EncodeToString(snappy.Encode(nil, []byte(event+"$$$"))), "ping") {
			o.emit(event)
			if got := decompress(t, readMessage(sink), "$$$"); len(got) != 1 || strings.ReplaceAll(got[0], " ", "") != event {
				t.Errorf("got %.80q", got)
			}
			return
		}
	}
	t.Fatal("no event was found that would look like a ping")
}
