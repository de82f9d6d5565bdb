// Package demo is the sample application and query of "mantid dev --demo".
package demo

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/ingest/jsonl"
	"github.com/mantid-io/mantid/internal/live"
	"github.com/mantid-io/mantid/internal/workload"
	"github.com/mantid-io/mantid/mql"
	"github.com/mantid-io/mantid/publish"
)

const (
	query = `select region, count(*) as requests, p99(latencyMs) as p99 from stream window 2s group by region order ` +
		`by requests desc`

	eventsPerTick, tickInterval = 20, 10 * time.Millisecond
)

const introduction = `A sample application, "shop", is publishing 2,000 requests a second. Below are the rows of:

  %s

Try your own in another terminal; Ctrl-C here stops everything.

  %[2]s query 'select path, status, error where status >= 500'
  %[2]s query 'select * where latencyMs > 5000 limit 1'

`

// Run publishes sample events and prints a windowed query's rows until ctx ends.
func Run(ctx context.Context, discovery api.Discovery, stdout, stderr io.Writer) error {
	q, err := mql.Parse(query)
	if err != nil {
		return err
	}
	p, err := publish.New(publish.Config{App: "shop", Discovery: discovery, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var application sync.WaitGroup
	defer application.Wait()
	defer cancel()
	application.Go(func() { publishEvents(ctx, p) })

	fmt.Fprintf(stderr, introduction, query, os.Args[0])
	notice := func(text string) {
		if ctx.Err() == nil { // the shutdown causes notices that mean nothing
			fmt.Fprintln(stderr, text)
		}
	}
	_, err = live.Run(ctx, live.Config{Discovery: discovery, Query: q, Notice: notice}, jsonl.NewWriter(stdout))
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func publishEvents(ctx context.Context, p *publish.Publisher) {
	events := workload.Events(1, 20_000)
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for next := 0; ; next = (next + eventsPerTick) % len(events) {
		select {
		case <-ticker.C:
			for _, event := range events[next:][:eventsPerTick] {
				p.Publish(event)
			}
		case <-ctx.Done():
			closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			_ = p.Close(closing) // the query has ended, so no event is needed
			cancel()
			return
		}
	}
}
