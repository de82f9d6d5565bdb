package main

import (
	"encoding/json"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/workload"
	"github.com/mantid-io/mantid/publish"
)

// request has the fields of a workload event.
type request struct {
	TS         int64   `json:"ts"`
	RequestID  string  `json:"requestId"`
	CustomerID string  `json:"customerId"`
	SessionID  string  `json:"sessionId"`
	Service    string  `json:"service"`
	Region     string  `json:"region"`
	Zone       string  `json:"zone"`
	Host       string  `json:"host"`
	Method     string  `json:"method"`
	Path       string  `json:"path"`
	Status     int     `json:"status"`
	LatencyMs  int     `json:"latencyMs"`
	BytesIn    int     `json:"bytesIn"`
	BytesOut   int     `json:"bytesOut"`
	CPULoad    float64 `json:"cpuLoad"`
	Cached     bool    `json:"cached"`
	ClientIP   string  `json:"clientIp"`
	UserAgent  string  `json:"userAgent"`
	Device     struct {
		Kind  string `json:"kind"`
		OS    string `json:"os"`
		Build int    `json:"build"`
	} `json:"device"`
	Geo struct {
		Country string `json:"country"`
		ASN     int    `json:"asn"`
	} `json:"geo"`
	Calls []struct {
		To   string `json:"to"`
		Ms   int    `json:"ms"`
		Code int    `json:"code"`
	} `json:"calls"`
	Error string `json:"error,omitempty"`
}

func (b *bench) measureCallCost() {
	b.printTable("Publish, on the caller's goroutine", "Event", "Subscriptions", "Time", "Yardsticks", "Allocations")
	// A burst fits in the queue, so every call timed is one that queues its event.
	const burst = 4000
	events, r := workload.Events(b.seed, burst), newFixture()
	defer r.close()
	structs, maps := make([]request, burst), make([]map[string]any, burst)
	for i, e := range events {
		check(json.Unmarshal(e, &structs[i]))
		check(json.Unmarshal(e, &maps[i]))
	}
	forms := []struct {
		name       string
		goroutines int
		publish    func(i int) publish.Result
	}{
		{"JSON bytes", 1, func(i int) publish.Result { return r.stream.Publish(events[i]) }},
		{"JSON bytes, 8 goroutines", 8, func(i int) publish.Result { return r.stream.Publish(events[i]) }},
		{"Struct", 1, func(i int) publish.Result { return r.stream.PublishValue(&structs[i]) }},
		{"Map", 1, func(i int) publish.Result { return r.stream.PublishValue(maps[i]) }},
	}
	for _, expected := range []publish.Result{publish.Skipped, publish.Queued} {
		if expected == publish.Queued {
			for _, q := range workload.Queries(b.seed, 20) {
				r.subscribeOverSSE(q, func([]byte) {})
			}
		}
		for _, form := range forms {
			run := func(from, to int) {
				for i := from; i < to; i++ {
					if form.publish(i) != expected {
						panic("an event was not handled as the measure needs")
					}
				}
			}
			var times, ratios []float64
			for end := time.Now().Add(b.hold / 10); len(times) < 3 || time.Now().Before(end); {
				evaluated := r.Stats().Evaluated
				t := float64(timeConcurrently(form.goroutines, burst, run)) / burst
				for expected == publish.Queued && r.Stats().Evaluated < evaluated+burst {
					runtime.Gosched()
				}
				times, ratios = append(times, t), append(ratios, t/timePerEvent(events, validateJSON))
			}
			b.printRow("%s | %d | %.1f ns | %.3f | %.0f", form.name, r.Stats().Subscriptions, quantile(times, 0.5),
				quantile(ratios, 0.5), testing.AllocsPerRun(100, func() { run(0, 1) }))
		}
	}
}

// timeConcurrently shares n items among goroutines, and returns the time until all are done.
func timeConcurrently(goroutines, n int, run func(from, to int)) time.Duration {
	startTime := time.Now()
	var others sync.WaitGroup
	for g := 1; g < goroutines; g++ {
		others.Go(func() { run(g*n/goroutines, (g+1)*n/goroutines) })
	}
	run(0, n/goroutines)
	others.Wait()
	return time.Since(startTime)
}
