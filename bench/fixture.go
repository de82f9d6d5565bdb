package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"sync"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/live"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
	"github.com/mantid-io/mantid/publish"
)

// fixture is a publisher with default settings but no budget, and a Source Job worker, in this
// process, talking over loopback TCP.
type fixture struct {
	*publish.Publisher
	security  security
	stream    *publish.Stream
	directory *testplane.Directory
	worker    *broker.Broker
	server    *http.Server
	addr      string
	wg        sync.WaitGroup
}

const rigJob = api.DefaultSourceCluster + "-1"

func newFixture() *fixture { return newFixtureWith(security{}) }

func newFixtureWith(s security) *fixture {
	listener := must(s.worker.Listen("127.0.0.1:0"))
	r := &fixture{
		security:  s,
		directory: testplane.NewDirectory(),
		worker:    broker.New(broker.Config{Cluster: api.DefaultSourceCluster, JobID: rigJob}),
		addr:      listener.Addr().String(),
	}
	r.server = s.worker.Server(s.guard(r.worker))
	r.wg.Go(func() { _ = r.server.Serve(listener) })
	r.directory.List(api.Endpoint{Addr: r.addr, Cluster: api.DefaultSourceCluster, JobID: rigJob, Stage: 1})
	r.Publisher = must(
		publish.New(
			publish.Config{App: "bench", Discovery: r.directory, Budget: publish.NoBudget, Token: s.client.Token, CACert: s.ca}),
	)
	r.stream = r.Stream(publish.DefaultStream)
	check(r.WaitReady(context.Background()))
	return r
}

// close fails the run if the publisher lost anything.
func (r *fixture) close() {
	check(r.Close(context.Background()))
	require(r.Stats().Lost() == 0, "the publisher lost events: %+v", r.Stats())
	check(r.worker.Drain(context.Background()))
	check(r.server.Close())
	r.wg.Wait()
}

type rowFunc func(row []byte)

// Row passes on every row but markers.
func (f rowFunc) Row(row []byte) error {
	if !wire.IsMarker(row) {
		f(row)
	}
	return nil
}

func (rowFunc) Flush() error { return nil }

// startQuery runs what "mantid startQuery" runs, and returns once it has subscribed.
// Stopping it fails the run if it lost anything.
func (r *fixture) startQuery(text string, onRow rowFunc) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	subscribed := make(chan struct{})
	ready := sync.OnceFunc(func() { close(subscribed) })
	var running sync.WaitGroup
	running.Go(func() {
		defer ready() // a query can reach its limit first
		summary := must(live.Run(ctx, live.Config{
			Discovery: r.directory, Auth: r.security.client, Query: must(mql.Parse(text)),
			Subscribed: func(bool) { ready() }, Notice: func(text string) { fmt.Fprintln(os.Stderr, text) },
		}, onRow))
		require(summary.Lost+summary.Gaps == 0, "%s: %v", text, summary.Completeness)
	})
	<-subscribed
	return func() {
		cancel()
		running.Wait()
	}
}

// subscribeOverSSE subscribes over SSE, until the fixture closes.
func (r *fixture) subscribeOverSSE(text string, onEvent rowFunc) {
	//nolint:bodyclose // closed by its reader
	resp := must(http.Get("http://" + r.addr + "/?criterion=" + url.QueryEscape(text)))
	require(resp.StatusCode == http.StatusOK, "the sink answered %s", resp.Status)
	r.wg.Go(func() {
		defer resp.Body.Close()
		lines := bufio.NewScanner(resp.Body)
		for lines.Buffer(make([]byte, 256<<10), 2<<20); lines.Scan(); {
			event, ok := bytes.CutPrefix(lines.Bytes(), []byte("data: "))
			if ok {
				onEvent(event)
			} else if len(event) > 0 && string(event) != ":" { // that is a keep-alive
				panic("the sink said " + string(event))
			}
		}
	})
}

// startLossyQuery is like startQuery for one that may lose events, and returns its totals.
func (r *fixture) startLossyQuery(text string, onRow rowFunc) (stop func() api.Completeness) {
	ctx, cancel := context.WithCancel(context.Background())
	subscribed := make(chan struct{})
	var summary live.Summary
	var running sync.WaitGroup
	running.Go(func() {
		summary = must(
			live.Run(
				ctx,
				live.Config{
					Discovery:  r.directory,
					Query:      must(mql.Parse(text)),
					Subscribed: func(bool) { close(subscribed) },
					Notice:     func(string) {},
				},
				onRow,
			),
		)
	})
	<-subscribed
	return func() api.Completeness {
		cancel()
		running.Wait()
		return summary.Completeness
	}
}

// addPublisher returns one more publisher, with default settings.
func (r *fixture) addPublisher(instance int) *publish.Publisher {
	p := must(publish.New(publish.Config{App: "bench", Instance: fmt.Sprint(instance), Discovery: r.directory}))
	p.Stream(publish.DefaultStream)
	check(p.WaitReady(context.Background()))
	return p
}
