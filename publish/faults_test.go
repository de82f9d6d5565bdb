package publish_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmem"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/publish"
)

// subscribeAllHandshake is how a worker that subscribes to every event begins.
var subscribeAllHandshake = slices.Concat(
	[]byte("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: mantid/1\r\n\r\n"),
	wire.Append(nil, wire.HelloResponse{Cluster: api.DefaultSourceCluster, JobID: "J-1"}),
	wire.Append(nil, wire.Subscribe{Handle: 1, Query: "select *"}),
	wire.Append(nil, wire.Sync{Version: 1}),
)

// sendRepeatedly sends first, and then again and again some 64 KiB of a piece, for as long as it is let.
func sendRepeatedly(first, piece []byte, pause time.Duration) func(net.Conn) {
	return func(conn net.Conn) {
		block := bytes.Repeat(piece, 1+64<<10/len(piece))
		if pause > 0 {
			block = piece
		}
		for _, err := conn.Write(first); err == nil; time.Sleep(pause) {
			_, err = conn.Write(block)
		}
	}
}

// startFaultyWorker lists a worker that does nothing but serve each connection, and returns a count of those.
func startFaultyWorker(t *testing.T, d *testplane.Directory, serve func(net.Conn)) *atomic.Int64 {
	connections := new(atomic.Int64)
	d.List(api.Endpoint{Cluster: api.DefaultSourceCluster, JobID: "J-1",
		Addr: testplane.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			conn, _, err := http.NewResponseController(w).Hijack()
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			defer context.AfterFunc(t.Context(), func() { conn.Close() })()
			connections.Add(1)
			serve(conn)
		}))})
	return connections
}

// findBlockedPublishStacks returns the stacks on which Publish has waited for anything but a lock.
func findBlockedPublishStacks(t *testing.T) (stacks []string) {
	var profile strings.Builder
	testcluster.Must(t, pprof.Lookup("block").WriteTo(&profile, 1))
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(stack, "(*Stream).enqueue") && strings.Contains(stack, "faults_test.go") &&
			!strings.Contains(stack, "sync.(*Mutex).Lock") {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}

func TestPublisher_NeverBlocksOrLeaksWithFaultyWorker(t *testing.T) {
	runtime.SetBlockProfileRate(1)
	defer runtime.SetBlockProfileRate(0)
	randomBytes := make([]byte, 1<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(randomBytes)
	heartbeat := wire.Append(nil, wire.Heartbeat{})
	// The fault has had its effect once the publisher has dropped events for it, or has dialed three times.
	dropped := func(s publish.Stats, _ int64) bool { return s.WorkerSlow > 5000 }
	hasRedialed := func(_ publish.Stats, connections int64) bool { return connections >= 3 }
	hasDialed := func(_ publish.Stats, connections int64) bool { return connections >= 1 }
	for _, c := range []struct {
		name      string
		serve     func(net.Conn)
		hasEffect func(publish.Stats, int64) bool
	}{
		{"is healthy", func(conn net.Conn) {
			go sendRepeatedly(subscribeAllHandshake, heartbeat, 100*time.Millisecond)(conn)
			_, _ = io.Copy(io.Discard, conn)
		}, func(s publish.Stats, _ int64) bool { return s.Sent > 5000 }},
		{"never answers", func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }, hasDialed},
		{"never reads", sendRepeatedly(subscribeAllHandshake, heartbeat, 100*time.Millisecond), dropped},
		{"resets", func(conn net.Conn) {
			_, _ = conn.Write(subscribeAllHandshake)
			_, _ = io.CopyN(io.Discard, conn, 100<<10)
			_ = conn.(*net.TCPConn).SetLinger(0)
		}, hasRedialed},
		{"sends endless headers", sendRepeatedly([]byte("HTTP/1.1 101 OK\r\n"), []byte("A: b\r\n"), 0), hasRedialed},
		{"sends random bytes", sendRepeatedly(subscribeAllHandshake, randomBytes, 0), hasRedialed},
		{"announces a huge frame", sendRepeatedly(subscribeAllHandshake,
			[]byte{byte(wire.KindSubscribe), 0xff, 0xff, 0xff, 0x7f}, 0), hasRedialed},
		{"subscribes without end", sendRepeatedly(subscribeAllHandshake,
			wire.AppendFrame(nil, wire.KindSubscribe, []byte("{}")), 0), hasRedialed},
		{"unsubscribes without end", sendRepeatedly(subscribeAllHandshake,
			wire.AppendFrame(nil, wire.KindUnsubscribe, []byte("{}")), 0), hasRedialed},
		{"syncs without end", sendRepeatedly(subscribeAllHandshake,
			slices.Concat(wire.Append(nil, wire.Sync{Version: 2}), wire.Append(nil, wire.Sync{Version: 3})), 0), dropped},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := testplane.NewDirectory()
			healthy := d.StartWorker(t, broker.Config{})
			p := startPublisher(t, d, publish.Config{Budget: publish.NoBudget})
			sink := healthy.Subscribe("select last where last == true")
			event, duration := []byte(makePaddedEvents(1)[0]), make([]time.Duration, 0, 200_000)
			heap, goroutines := testmem.Live(), runtime.NumGoroutine()

			connections := startFaultyWorker(t, d, c.serve)
			maxHeap, maxGoroutines, deadline := heap, goroutines, time.Now().Add(testcluster.WaitTimeout)
			for burst, hasEffect := 0, false; !hasEffect; burst++ {
				for range 100 {
					startTime := time.Now()
					p.Publish(event)
					if len(duration) < cap(duration) {
						duration = append(duration, time.Since(startTime))
					}
				}
				time.Sleep(time.Millisecond) // the application's other work
				hasEffect = burst >= 100 && c.hasEffect(p.Stats(), connections.Load())
				if hasEffect || burst%50 == 0 {
					maxHeap, maxGoroutines = max(maxHeap, testmem.Live()), max(maxGoroutines, runtime.NumGoroutine())
				}
				if maxHeap > heap+32<<20 || maxGoroutines > goroutines+20 || time.Now().After(deadline) {
					t.Fatalf("after %d connections and %+v, the heap has grown by %d MiB and goroutines by %d",
						connections.Load(), p.Stats(), (maxHeap-heap)>>20, maxGoroutines-goroutines)
				}
			}
			if stacks := findBlockedPublishStacks(t); len(stacks) > 0 {
				t.Errorf("Publish has waited:\n%s", stacks[0])
			}
			testcluster.WaitUntil(t, "room in the queue", func() error {
				return testcluster.Expect(p.Publish([]byte(`{"last":true}`)) == publish.Queued, "it is full")
			})
			sink.Expect(`{"last":true}`)
			slices.Sort(duration)
			t.Logf("Publish took %v at the median and %v at the 99th percentile; the heap grew by %.1f MiB at most",
				duration[len(duration)/2], duration[len(duration)*99/100], float64(maxHeap-heap)/(1<<20))
		})
	}
}

func TestPublisher_IgnoresCorruptWorkerClock(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d := testplane.NewDirectory()
		healthy := d.StartWorker(t, broker.Config{})
		corrupt := wire.Append(nil, wire.Heartbeat{Time: math.MaxInt64 / 2})
		sync := wire.Append(nil, wire.Sync{Version: 1})
		handshake := slices.Concat(bytes.TrimSuffix(subscribeAllHandshake, sync), corrupt, sync)
		startFaultyWorker(t, d, sendRepeatedly(handshake, corrupt, 100*time.Millisecond))
		p := startPublisher(t, d, publish.Config{})
		conn, err := healthy.Dial(wire.Hello{
			Consumer: &wire.Subscription{Query: "select count(*) window 100ms", Panes: true},
		})
		testcluster.Must(t, err)
		var pane wire.Pane
		err = conn.Run(testplane.Context(t), wire.Handler{
			Out: wire.NewQueue(nil),
			Tick: func() time.Duration {
				p.Publish([]byte("{}"))
				return 10 * time.Millisecond
			},
			Receive: func(f wire.Frame) (err error) {
				if f.Kind == wire.KindPane {
					pane, _ = wire.ReadPane(f.Payload)
					err = io.EOF
				}
				return err
			},
		})
		if off := time.Since(time.UnixMilli(pane.Time)).Abs(); off > testcluster.WaitTimeout {
			t.Errorf("the pane is %+v, and the connection ended with %v", pane, err)
		}
	})
}

func TestPublisher_LimitsDiscoveryResponse(t *testing.T) {
	for name, reply := range map[string]func(io.Writer){
		"bytes":  func(w io.Writer) { _, _ = io.Copy(w, testmem.Endless(' ')) },
		"values": func(w io.Writer) { _, _ = fmt.Fprintf(w, "[%s{}]", strings.Repeat("{},", 1<<20)) },
	} {
		client := testcluster.Connect(t, []string{
			testplane.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { reply(w) })),
		}).Client
		p, err := publish.New(publish.Config{App: "shop", Discovery: client, Log: slog.New(slog.DiscardHandler)})
		testcluster.Must(t, err)
		testcluster.WaitUntil(t, "the refusal", func() error {
			err := p.Stats().DiscoveryError
			return testcluster.Expect(strings.Contains(fmt.Sprint(err), "over the limit of") && strings.Contains(fmt.Sprint(err),
				name), "discovery says %v", err)
		})
		closePublisher(t, p)
		testmem.AtMost(t, 64<<20, "a reply of too many "+name, func() { _, _, _ = client.Workers(t.Context(), "Shop", 0) })
	}
}
