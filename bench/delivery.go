package main

import (
	"bytes"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mantid-io/mantid/internal/workload"
	"github.com/mantid-io/mantid/mql"
)

func (b *bench) measureLatency() {
	b.printTable("Latency", "Measure", "p50", "p99", "Samples")
	events, r := workload.Events(b.seed, workloadEvents), newFixture()
	defer r.close()
	show := func(name string, samples []time.Duration) {
		b.printRow("%s | %.1f ms | %.1f ms | %d", name, millis(quantile(samples, 0.5)), millis(quantile(samples, 0.99)),
			len(samples))
	}

	var done atomic.Bool
	var publishing sync.WaitGroup
	publishing.Go(func() {
		publishAtRate(1000, func(i int) { r.Publish(events[i%len(events)]) }, done.Load)
	})
	var waits []time.Duration
	for range 1 + 20*b.hold/time.Second {
		startTime, first := time.Now(), make(chan time.Duration, 1)
		stop := r.startQuery("select * limit 1", func([]byte) { first <- time.Since(startTime) })
		waits = append(waits, <-first)
		stop()
	}
	done.Store(true)
	publishing.Wait()
	show("Subscribe to first event, at 1,000 events/s", waits)

	const rate = 50_000
	origin, delays := time.Now(), make([]time.Duration, 0, int(rate*b.hold.Seconds())*2)
	stop := r.startQuery("select *", func(row []byte) {
		digits, _, _ := bytes.Cut(row[len(`{"at":`):], []byte(","))
		delays = append(delays, time.Since(origin)-time.Duration(must(strconv.Atoi(string(digits)))))
	})
	var stamped []byte
	sent := publishAtRate(rate, func(i int) {
		stamped = strconv.AppendInt(append(stamped[:0], `{"at":`...), int64(time.Since(origin)), 10)
		r.Publish(append(append(stamped, ','), events[i%len(events)][1:]...))
	}, func() bool { return time.Since(origin) > b.hold })
	stop()
	require(len(delays) == sent, "%d of %d events arrived", len(delays), sent)
	show("Publish to subscriber, at 50,000 events/s", delays)
}

func (b *bench) measureThroughput() {
	b.printTable(fmt.Sprintf("select *, held for %v with no loss", b.hold), "Path", "Events/s", "CPU an event",
		"Against NATS")
	events := workload.Events(b.seed, workloadEvents)
	whole := func(event []byte) { require(len(event) > 400, "an event was cut") }
	var natsRate, natsCPU float64
	for _, window := range natsWindows {
		f, subscriber := newCountingFlow(whole)
		send, stop := startNATS(subscriber)
		if rate, cpu := f.run(b.hold, window, events, send); rate > natsRate {
			natsRate, natsCPU = rate, cpu
		}
		stop()
	}
	b.printRow("Core NATS | %.0f | %.0f ns | 1", natsRate, natsCPU)
	for _, path := range []string{"a live query", "the SSE sink"} {
		f, subscriber := newCountingFlow(whole)
		r, stop := newFixture(), func() {}
		if path == "the SSE sink" {
			r.subscribeOverSSE("select *", subscriber)
		} else {
			stop = r.startQuery("select *", subscriber)
		}
		rate, cpu := f.run(b.hold, inFlight, events, func(e []byte) { r.Publish(e) })
		stop()
		r.close()
		b.printRow("Mantid, to %s | %.0f | %.0f ns | %.2f", path, rate, cpu, rate/natsRate)
	}
}

func (b *bench) measureFiltering() {
	b.printTable("20 subscriptions, end to end with no loss", "Path", "Events/s", "CPU an event", "Against NATS")
	events, queries := workload.Events(b.seed, workloadEvents), workload.Queries(b.seed, 20)
	var natsRate, natsCPU float64
	for _, window := range natsWindows {
		m := newMatcher(queries)
		f, subscriber := newCountingFlow(func(e []byte) { matchAndProject(m, e) })
		send, stop := startNATS(subscriber)
		if rate, cpu := f.run(b.hold, window, events, send); natsCPU == 0 || cpu < natsCPU {
			natsRate, natsCPU = rate, cpu
		}
		stop()
	}
	b.printRow("Core NATS, one subscriber that filters with mql | %.0f | %.0f ns | 1", natsRate, natsCPU)

	r := newFixture()
	var rows atomic.Int64
	var stops []func()
	for _, q := range queries {
		stops = append(stops, r.startQuery(q, func([]byte) { rows.Add(1) }))
	}
	rate, cpu := flow{
		done: func() int { return int(r.Stats().Evaluated) },
	}.run(b.hold, inFlight, events, func(e []byte) { r.Publish(e) })
	for _, stop := range stops {
		stop()
	}
	r.close()
	m, expected, evaluated := newMatcher(queries), 0, int(r.Stats().Evaluated)
	for i, e := range events {
		expected += len(must(m.Match(e, 0))) * ((evaluated + len(events) - 1 - i) / len(events))
	}
	require(int(rows.Load()) == expected, "%d rows arrived of %d", rows.Load(), expected)
	b.printRow("Mantid, 20 live queries | %.0f | %.0f ns | %.2f of its CPU", rate, cpu, cpu/natsCPU)
}

func (b *bench) measureSubscriptionChange() {
	b.printTable("Adding a subscription to 1,000, at 50,000 events/s", "Measure", "p50", "Worst")
	events, queries, r := workload.Events(b.seed, workloadEvents), workload.Queries(b.seed, 1100), newFixture()
	defer r.close()
	for _, q := range queries[:1000] {
		r.subscribeOverSSE(q, func([]byte) {})
	}
	var done atomic.Bool
	var publishing sync.WaitGroup
	var calls []time.Duration
	publishing.Go(func() {
		publishAtRate(50_000, func(i int) {
			startTime := time.Now()
			r.Publish(events[i%len(events)])
			calls = append(calls, time.Since(startTime))
		}, done.Load)
	})
	var builds []time.Duration
	parsed := parseAll(queries[:1001])
	add := func(queries []string) (times []time.Duration) {
		for _, q := range queries {
			startTime := time.Now()
			r.subscribeOverSSE(q, func([]byte) {})
			times = append(times, time.Since(startTime))
		}
		return times
	}
	adds := add(queries[1000:1050])
	done.Store(true)
	publishing.Wait()
	idle := add(queries[1050:])
	for range adds {
		startTime := time.Now()
		mql.NewIndex(parsed).NewMatcher(defaultMask, nil)
		builds = append(builds, time.Since(startTime))
	}
	for _, measure := range []struct {
		name    string
		samples []time.Duration
	}{{"Building the index", builds}, {"From the request to the publisher's confirmation", adds}, {"A Publish call meanwhile", calls}, {"Request to confirmation, once the events have stopped", idle}} {
		b.printRow("%s | %v | %v", measure.name, quantile(measure.samples, 0.5).Round(10),
			quantile(measure.samples, 1).Round(time.Microsecond))
	}
}
