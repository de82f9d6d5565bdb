package wire

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"net"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestQueue_KeepsOrderAndLimit(t *testing.T) {
	for seed := range uint64(50) {
		r := rand.New(rand.NewPCG(seed, 0))
		var total atomic.Int64
		q, limit := NewQueue(&total), 1<<(12+r.IntN(8))
		var expected, got []byte
		for step := range 300 {
			run, before := bytes.Repeat([]byte{byte(step)}, 1+r.IntN(1<<r.IntN(15))), q.HeldBytes()
			if q.Put(limit, run[:1], run[1:]) {
				expected = append(expected, run...)
			} else if before == 0 {
				t.Fatalf("seed %d: an empty queue refused", seed)
			}
			if before > 0 && q.HeldBytes() > max(before, limit) {
				t.Fatalf("seed %d: it holds %d, over %d", seed, q.HeldBytes(), limit)
			}
			if r.IntN(20) == 0 || step == 299 {
				chunks, _ := q.Take(nil)
				for _, c := range chunks {
					got = append(got, c.Bytes...)
					q.Release(c)
				}
			}
		}
		if !bytes.Equal(got, expected) || q.HeldBytes() != 0 || total.Load() != 0 {
			t.Fatalf("seed %d: %d bytes of %d, %d still held", seed, len(got), len(expected), total.Load())
		}
	}
}

func TestQueue_PumpReleasesMemoryAfterFailure(t *testing.T) {
	q, broken := NewQueue(nil), errors.New("broken")
	q.Put(1<<20, []byte("a"), nil)
	err := q.Pump(t.Context(), func([]byte, bool) error {
		q.Put(1<<20, []byte("b"), nil)
		return broken
	})
	if !errors.Is(err, broken) || q.HeldBytes() != 0 ||
		q.WaitToPut(t.Context(), func() bool { return q.Put(1<<20, []byte("c"), nil) }) {
		t.Errorf("got %v, with %d held", err, q.HeldBytes())
	}
}

// newConnPair returns the two ends of an unbuffered connection.
func newConnPair() (*Conn, *Conn) {
	a, b := net.Pipe()
	return newConn(a, bufio.NewReader(a)), newConn(b, bufio.NewReader(b))
}

func tickHourly() time.Duration { return time.Hour }

func TestConn_DeliversBatchesOfAnySizeAndCloses(t *testing.T) {
	sender, receiver := newConnPair()
	out, back, r := NewQueue(nil), NewQueue(nil), rand.New(rand.NewPCG(1, 0))
	var expected, got []int
	var batch BatchWriter
	for range 100 {
		batch.Reset("s")
		seq := uint64(len(expected))
		for batch.Len() < BatchBytes && r.IntN(5) > 0 {
			expected = append(expected, r.IntN(1<<r.IntN(21)))
			batch.Add([]Handle{1, 1 << 40}, make([]byte, expected[len(expected)-1]))
		}
		out.Put(1<<30, batch.Frame(seq, 7), nil)
	}
	out.Close()
	sent := make(chan error)
	go func() {
		sent <- sender.Run(t.Context(), Handler{Out: out, Tick: tickHourly, Receive: func(Frame) error { return nil }})
	}()
	var batches BatchReader
	err := receiver.Run(t.Context(), Handler{Out: back, Tick: tickHourly, Receive: func(f Frame) error {
		if f.Kind == KindClose {
			back.Close()
			return nil
		}
		return batches.Read(f.Payload, func(handles []Handle, event []byte) {
			got = append(got, len(event))
			if !slices.Equal(handles, []Handle{1, 1 << 40}) || batches.Stream != "s" || batches.Time != 7 {
				t.Errorf("handles %v of %+v", handles, batches)
			}
		})
	}})
	err = errors.Join(err, <-sent)
	if err != nil || !slices.Equal(got, expected) {
		t.Errorf("%d events of %d: %v", len(got), len(expected), err)
	}
	if err := batches.Read(batch.Frame(0, 0)[headerBytes:], nil); !errors.Is(err, errSequence) {
		t.Errorf("a repeated batch gave %v", err)
	}
}

func TestConn_RefusesOversizedFrameBeforeReading(t *testing.T) {
	sender, receiver := newConnPair()
	go func() { _ = sender.write([]byte{byte(KindBatch), 0xff, 0xff, 0xff, 0x7f}, false) }()
	if _, err := receiver.read(); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("got %v", err)
	}
}

func FuzzRecords(f *testing.F) {
	expected := []Record{
		{Time: math.MinInt64, Group: 7, Key: []byte("k"), Data: []byte("d")}, {
			Time: 5, Key: []byte{}, Metadata: RowMetadata{Window: Span{-5, 10}, Partial: true}, ID: []byte("i"), Data: []byte{},
		},
	}
	var w RecordWriter
	for _, r := range expected {
		w.Add(&r)
	}
	complete := w.Frame(0)[headerBytes:]
	for n := range len(complete) + 1 {
		f.Add(complete[:n])
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		var got []Record
		err := new(RecordReader).Read(payload, 8, func(r *Record) { got = append(got, *r) })
		if slices.ContainsFunc(got, func(r Record) bool { return r.Group < 0 || r.Group >= 8 }) ||
			bytes.Equal(payload, complete) && (err != nil || !reflect.DeepEqual(got, expected)) {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func FuzzFrames(f *testing.F) {
	var batch BatchWriter
	batch.Reset("s")
	batch.Add([]Handle{3}, []byte("{}"))
	complete := Append(slices.Clone(batch.Frame(0, 0)), Loss{Count: 1})
	for n := range len(complete) + 1 {
		f.Add(complete[:n])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		sender, receiver := newConnPair()
		go func() {
			_ = sender.write(data, false)
			sender.Close()
		}()
		var batches BatchReader
		size, out := 0, NewQueue(nil)
		err := receiver.Run(context.Background(), Handler{Out: out, Tick: tickHourly, Receive: func(f Frame) error {
			if f.Kind == KindClose {
				return errors.New("closed")
			}
			return batches.Read(f.Payload, func(_ []Handle, event []byte) { size += len(event) })
		}})
		if err == nil || size > len(data) {
			t.Errorf("%d bytes gave %d of events, and %v", len(data), size, err)
		}
	})
}
