package main

import (
	"context"
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/workload"
	"github.com/mantid-io/mantid/publish"
)

// measureAggregation compares the bytes of partial results with those of the two fields that they are made from.
func (b *bench) measureAggregation() {
	b.printTable("Three publishers, 50,000 events/s in all", "Query", "Bytes an event", "Fewer", "Worst error of a p99")
	events, r := workload.Events(b.seed, workloadEvents), newFixture()
	defer r.close()
	var forwarded float64
	for _, query := range []string{"select service, latencyMs", "select service, count(*) as n, p99(latencyMs) as p99 from stream window 1 group by service"} {
		publishers := []*publish.Publisher{r.addPublisher(0), r.addPublisher(1), r.addPublisher(2)}
		counted := int64(0)
		stop := r.startLossyQuery(query, func(line []byte) {
			var row serviceRow
			if forwarded > 0 {
				check(json.Unmarshal(line, &row))
			}
			counted += max(row.N, 1)
		})
		sent := b.publishAtDefaultRate(func(i int) { publishers[i%3].Publish(events[i%len(events)]) })
		totals, bytes := stop(), int64(0)
		for _, p := range publishers {
			bytes += p.Stats().SentBytes
		}
		require(counted == int64(sent) && totals.Lost() == 0, "%s counted %d of %d: %v", query, counted, sent, totals)
		if forwarded == 0 {
			forwarded = float64(bytes) / float64(sent)
			b.printRow("Forwarding the two fields | %.1f | 1 | ", forwarded)
		} else {
			b.printRow("Count and p99 by service, each second | %.3f | %.0f | %.2f%%", float64(bytes)/float64(sent),
				forwarded*float64(sent)/float64(bytes), 100*r.measurePercentileError(publishers, events[:15_000]))
		}
		for _, p := range publishers {
			check(p.Close(context.Background()))
		}
	}
}

type serviceRow struct {
	Service        string
	N              int64
	P99, LatencyMs float64
}

// measurePercentileError is measured on one long window, since only there is it known which events a row has.
func (r *fixture) measurePercentileError(publishers []*publish.Publisher, events [][]byte) (worst float64) {
	values := map[string][]float64{}
	stop := r.startLossyQuery("select service, p99(latencyMs) as p99 window 8760h group by service", func(line []byte) {
		var row serviceRow
		check(json.Unmarshal(line, &row))
		sorted := slices.Sorted(slices.Values(values[row.Service]))
		worst = max(worst, math.Abs(row.P99/sorted[int(math.Ceil(0.99*float64(len(sorted))))-1]-1))
	})
	for i, e := range events {
		var row serviceRow
		check(json.Unmarshal(e, &row))
		values[row.Service] = append(values[row.Service], row.LatencyMs)
		publishers[i%len(publishers)].Publish(e)
	}
	require(stop().Aggregated == int64(len(events)), "not all events were aggregated")
	return worst
}

// measureBudgets runs two costly queries beside a cheap one, under the default caps.
func (b *bench) measureBudgets() {
	b.printTable("One publisher with the default budget, 50,000 events/s", "Query", "Share of a core", "MiB/s",
		"Events lost")
	events, r := workload.Events(b.seed, workloadEvents), newFixture()
	defer r.close()
	p := r.addPublisher(0)
	queries := []string{
		"select path where status >= 500",
		"select *",
		`select path where userAgent ==~ /.*([a-zA-Z0-9]+[ .;\/]*){9}[0-9]{3}.*/`,
	}
	var stops []func() api.Completeness
	for _, q := range queries {
		stops = append(stops, r.startLossyQuery(q, func([]byte) {}))
	}
	// The caps are on rates, after a burst of two seconds' worth.
	send := func(i int) { p.Publish(events[i%len(events)]) }
	sent, seconds := b.publishAtDefaultRate(send)+b.publishAtDefaultRate(send), 2*b.hold.Seconds()
	for i, stop := range stops {
		c := stop()
		require(c.Evaluated+api.Total(c.NotEvaluated) == int64(sent) && c.Pending() == 0, "%d events do not add up to %v",
			sent, c)
		require(i > 0 || c.Lost() == 0, "the cheap query lost events: %v", c)
		b.printRow("%s | %.3f | %.2f | %.0f%%", []string{"A cheap filter", "`select *`", "A costly pattern"}[i],
			c.CPUSeconds/seconds, float64(c.Bytes)/seconds/(1<<20), 100*float64(c.Lost())/float64(sent))
	}
	b.printRow("All, by the drainer's thread clock | %.3f | %.2f | ", p.Stats().CPU.Seconds()/seconds,
		float64(p.Stats().SentBytes)/seconds/(1<<20))
	check(p.Close(context.Background()))
}

// discardWriter is a reply that costs nothing.
type discardWriter struct{ http.ResponseWriter }

func (discardWriter) WriteHeader(int)             {}
func (discardWriter) Write(b []byte) (int, error) { return len(b), nil }
func (discardWriter) Flush()                      {}

// measureMiddleware times what it adds to a handler that does next to nothing.
func (b *bench) measureMiddleware() {
	b.printTable("The HTTP middleware, for a request", "Subscriptions", "In the handler", "In the drainer", "Yardsticks")
	const burst = 4000
	events, r := workload.Events(b.seed, burst), newFixture()
	defer r.close()
	requests := make([]*http.Request, burst)
	for i, e := range events {
		var from request
		check(json.Unmarshal(e, &from))
		requests[i] = httptest.NewRequest(from.Method, from.Path, strings.NewReader(""))
		requests[i].Header.Set("User-Agent", from.UserAgent)
		requests[i].RemoteAddr = from.ClientIP + ":40000"
	}
	bare := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(events[0]) })
	wrapped, reply := r.stream.Middleware(bare), http.ResponseWriter(&discardWriter{})
	serve := func(h http.Handler) float64 {
		i := -1
		return timePerEvent(events, func([]byte) { i++; h.ServeHTTP(reply, requests[i]) })
	}
	for _, subscriptions := range []int{0, 20} {
		for _, q := range workload.Queries(b.seed, subscriptions) {
			r.subscribeOverSSE(q, func([]byte) {})
		}
		var handler, drainer, ratios []float64
		for end := time.Now().Add(b.hold / 5); len(ratios) < 3 || time.Now().Before(end); {
			before := r.Stats()
			added := serve(wrapped) - serve(bare)
			for subscriptions > 0 && r.Stats().Evaluated < before.Evaluated+burst {
				time.Sleep(time.Millisecond)
			}
			time.Sleep(time.Millisecond) // for the drainer to book its time
			drained := float64(r.Stats().CPU-before.CPU) / burst
			handler, drainer, ratios = append(handler, added), append(drainer, drained), append(ratios,
				(added+drained)/timePerEvent(events, validateJSON))
		}
		b.printRow("%d | %.1f ns | %.0f ns | %.3f", subscriptions, quantile(handler, 0.5), quantile(drainer, 0.5),
			quantile(ratios, 0.5))
	}
}
