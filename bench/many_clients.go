package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/publish"
)

// runFakePublisher speaks the protocol as a busy publisher does: twice a second, it
// sends statistics for every subscription, and an event for one.
func runFakePublisher(ctx context.Context, worker api.Endpoint, instance int, applied *atomic.Int64) {
	conn, _, err := wire.Dial(
		ctx,
		auth.Config{},
		worker.Addr,
		wire.Hello{
			Cluster:   worker.Cluster,
			JobID:     worker.JobID,
			Publisher: &wire.Publisher{App: "crowd", Instance: fmt.Sprint(instance), HasExpressions: true},
		},
	)
	check(err)
	out := wire.NewQueue(nil)
	say := func(frames []byte) { out.Put(1<<20, frames, nil) }
	say(wire.Append(nil, wire.Streams{Names: []string{publish.DefaultStream}}))
	var mu sync.Mutex
	var handles []wire.Handle
	var counts []byte
	var batch wire.BatchWriter
	sent, staged := uint64(0), int64(0)
	err = conn.Run(ctx, wire.Handler{Out: out, Tick: func() time.Duration {
		mu.Lock()
		defer mu.Unlock()
		if say(wire.Append(nil, wire.Heartbeat{})); len(handles) > 0 {
			batch.Reset(publish.DefaultStream)
			batch.Add([]wire.Handle{handles[(instance+int(sent))%len(handles)]}, []byte(`{"id":1,"path":"/api/v1/titles/1"}`))
			say(batch.Frame(sent, 0))
			say(wire.AppendFrame(nil, wire.KindStatsDeltas, counts))
			sent++
		}
		return wire.StatusInterval
	}, Receive: func(f wire.Frame) error {
		switch f.Kind {
		case wire.KindSubscribe:
			return f.Decode(func(m wire.Subscribe) {
				mu.Lock()
				defer mu.Unlock()
				handles, counts, staged = append(handles,
					m.Handle), (&wire.StatsDelta{Handle: m.Handle, Evaluated: 500, CPUMicros: 10}).Append(
					counts,
				), staged+1
			})
		case wire.KindSync:
			return f.Decode(func(m wire.Sync) {
				applied.Add(staged)
				staged = 0
				say(wire.Append(nil, wire.Applied(m)))
			})
		}
		return nil
	}})
	require(ctx.Err() != nil, "a publisher was cut off: %v", err)
}

// measureManyClients loads one real worker process with publishers and subscribers.
func (b *bench) measureManyClients() {
	const standIns, actual, subscribers, timed = 2000, 10, 500, 20
	b.onNomad(func(t testing.TB) {
		dev := testcluster.StartDev(t)
		job := dev.WaitWorkers(api.DefaultSourceCluster, 1)
		pid := dev.WorkerPID(job.Workers[0])
		ctx, cancel := context.WithCancel(context.Background())
		var owner sync.WaitGroup
		defer owner.Wait()
		defer cancel()
		workers, _, err := dev.Client.Workers(ctx, api.DefaultSourceCluster, 0)
		check(err)
		subscribe := func(id int) {
			req := must(
				http.NewRequestWithContext(ctx, http.MethodGet,
					"http://"+workers[0].Addr+"/?status=true&criterion="+url.QueryEscape(fmt.Sprint("select path where id == ", id)),
					nil),
			)
			resp := must(http.DefaultClient.Do(req)) //nolint:bodyclose // closed by its reader
			require(resp.StatusCode == http.StatusOK, "the sink answered %s", resp.Status)
			owner.Go(func() {
				defer resp.Body.Close()
				_, _ = io.Copy(io.Discard, resp.Body) // until the run ends
			})
		}
		for id := range subscribers {
			subscribe(id)
		}
		var applied atomic.Int64
		reached := func(n int) {
			for startTime := time.Now(); applied.Load() < int64(n); time.Sleep(time.Millisecond) {
				require(time.Since(startTime) < time.Minute, "only %d of %d subscriptions were applied", applied.Load(), n)
			}
		}
		for i := range standIns {
			owner.Go(func() { runFakePublisher(ctx, workers[0], i, &applied) })
			reached((i - 50) * subscribers)
		}
		var publishers []*publish.Publisher
		for i := range actual {
			p := must(publish.New(publish.Config{App: "real", Instance: fmt.Sprint(i), Discovery: dev.Client}))
			defer p.Close(ctx) //nolint:errcheck // it has published nothing
			check(p.Stream(publish.DefaultStream).WaitActive(ctx))
			publishers = append(publishers, p)
		}
		reached(standIns * subscribers)

		var times []time.Duration
		for i := 1; i <= timed; i++ {
			time.Sleep(b.hold / timed)
			startTime := time.Now()
			subscribe(-i)
			reached(standIns * (subscribers + i))
			for _, p := range publishers {
				for p.Stats().Subscriptions < subscribers+i {
					time.Sleep(time.Millisecond)
				}
			}
			times = append(times, time.Since(startTime))
		}
		b.printTable("One worker with 2,010 publishers and 500 subscribers", "Peak memory",
			"A new subscription reaches all, p50", "Worst of 20")
		b.printRow("%.0f MB | %.0f ms | %.0f ms", float64(must(must(procfs.NewProc(pid)).NewStatus()).VmHWM)/1e6,
			millis(quantile(times, 0.5)), millis(quantile(times, 1)))
	})
}
