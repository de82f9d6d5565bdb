package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/coder/websocket"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/workload"
	"github.com/mantid-io/mantid/publish"
)

// A reader passes on each event of "select *" until ctx ends.
type reader func(ctx context.Context, each rowFunc)

func forEachLine(r io.Reader, each rowFunc) {
	lines := bufio.NewScanner(r)
	for lines.Buffer(make([]byte, 256<<10), 2<<20); lines.Scan(); {
		each(lines.Bytes())
	}
}

func sseReader(address string) reader {
	return func(ctx context.Context, each rowFunc) {
		//nolint:bodyclose // closed below
		resp := must(http.DefaultClient.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address, nil))))
		defer resp.Body.Close()
		require(resp.StatusCode == http.StatusOK, "%s answered %s", address, resp.Status)
		forEachLine(resp.Body, func(line []byte) {
			if event, ok := bytes.CutPrefix(line, []byte("data: ")); ok {
				each(event)
			}
		})
	}
}

func socketReader(address string) reader {
	return func(ctx context.Context, each rowFunc) {
		conn, _, err := websocket.Dial(ctx, "ws://"+address, nil) //nolint:bodyclose // the connection owns it
		check(err)
		defer context.AfterFunc(ctx, func() { _ = conn.CloseNow() })()
		var event bytes.Buffer
		for {
			_, frame, err := conn.Reader(context.Background()) // a context that can end costs each frame a timer
			if event.Reset(); err == nil {
				_, err = event.ReadFrom(frame)
			}
			if err != nil {
				return
			}
			each(event.Bytes())
		}
	}
}

func commandReader(args ...string) reader {
	return func(ctx context.Context, each rowFunc) {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
		out := must(cmd.StdoutPipe())
		check(cmd.Start())
		forEachLine(out, each)
		_ = cmd.Wait() // it says that ctx has ended
	}
}

// padEvents returns the workload's events, each made about size bytes by a list of spans.
func padEvents(events [][]byte, size int) (long [][]byte) {
	for i, e := range events {
		e = append(bytes.Clone(e[:len(e)-1]), `,"spans":[0`...)
		for n := i; len(e) < size; n += 7 {
			e = fmt.Appendf(e, `,{"name":"step-%d","ms":%d}`, n%90, n%1000)
		}
		long = append(long, append(e, "]}"...))
	}
	return long
}

// measureReadRate returns the highest rate at which a reader gets all of events.
func (b *bench) measureReadRate(client *api.Client, r reader, events [][]byte) float64 {
	p := must(publish.New(publish.Config{App: "bench", Discovery: client, Budget: publish.NoBudget}))
	var received atomic.Bool
	f, count := newCountingFlow(func([]byte) {})
	ctx, cancel := context.WithCancel(context.Background())
	var reading sync.WaitGroup
	reading.Go(func() {
		r(ctx, func(event []byte) {
			if len(event) > 400 {
				count(event)
			} else {
				received.Store(true)
			}
		})
	})
	waitUntil("the reader's first event", func() bool { p.Publish([]byte(`{"probe":1}`)); return received.Load() })
	rate, _ := f.run(b.hold/5, inFlight*400/len(events[0]), events, func(e []byte) { p.Publish(e) })
	cancel()
	reading.Wait()
	check(p.Close(context.Background()))
	require(p.Stats().Lost() == 0, "the publisher lost events: %+v", p.Stats())
	return rate
}

// measureReaders times each way to read a stream from real processes, against the one that does least: SSE from the worker
// itself.
func (b *bench) measureReaders() {
	in := install()
	defer in.close()
	client, master := must(api.NewClient(api.ClientConfig{})), os.Getenv("MANTID_ADDR")
	defer client.Close()
	var workers []api.Endpoint
	waitUntil("the Source Job", func() bool {
		workers, _, _ = client.Workers(context.Background(), api.DefaultSourceCluster, 0)
		return len(workers) > 0
	})
	const query = "select * from stream"
	criterion := "?criterion=" + url.QueryEscape(query)
	live, job := master+"/api/v1/query"+criterion, master+"/api/v1/jobconnectbyid/"+rigJob+criterion
	floor, small := sseReader(workers[0].Addr+"/"+criterion), workload.Events(b.seed, workloadEvents/4)
	b.printTable("Reading `select *` with no loss, in events/s, and the time against SSE from the worker", "Reader",
		"600 bytes", "Time", "6,000 bytes", "Time")
	for _, c := range []struct {
		name string
		reader
	}{
		{"SSE from the worker", floor},
		{"`mantid query`", commandReader(in.mantid, "query", query)},
		{"`mantid query --proxy`", commandReader(in.mantid, "query", "--proxy", query)},
		{"`mantid job tail`", commandReader(in.mantid, "job", "tail", rigJob, query)},
		{"`Client.Query`", func(ctx context.Context, each rowFunc) {
			_ = client.Query(ctx, url.Values{"criterion": {query}}, api.Receiver{Row: each.Row}) // it ends with ctx
		}},
		{"A query over SSE", sseReader(live)},
		{"A query over WebSocket", socketReader(live)},
		{"A job over SSE", sseReader(job)},
		{"A job over WebSocket", socketReader(job)},
	} {
		var cells []string
		for _, events := range [][][]byte{small, padEvents(small, 6000)} {
			var rates, ratios []float64
			for range 3 {
				rate := b.measureReadRate(client, c.reader, events)
				rates, ratios = append(rates, rate), append(ratios, b.measureReadRate(client, floor, events)/rate)
			}
			cells = append(cells, fmt.Sprintf("%.0f | %.2f", quantile(rates, 0.5), quantile(ratios, 0.5)))
		}
		b.printRow("%s | %s", c.name, strings.Join(cells, " | "))
	}
}
