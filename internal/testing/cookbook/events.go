package cookbook

import (
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"strings"
	"time"
)

type event struct {
	Time      int64   `json:"ts"`
	Service   string  `json:"service"`
	TraceID   string  `json:"traceId"`
	UserID    string  `json:"userId"`
	Version   string  `json:"version"`
	Region    string  `json:"region"`
	Host      string  `json:"host"`
	ClientIP  string  `json:"clientIp"`
	Route     string  `json:"route"`
	URL       string  `json:"url"`
	Status    int     `json:"status"`
	LatencyMs float64 `json:"latencyMs"`
	QueueMs   int     `json:"queueMs,omitempty"`
	BytesOut  int     `json:"bytesOut"`
	Message   string  `json:"message"`
	Body      string  `json:"body,omitempty"`
}

type generator struct{ *rand.Rand }

func (g generator) choose[T any](choices ...T) T { return choices[g.IntN(len(choices))] }

// GenerateEvents yields count JSON events, with interval between their times. A fifth are of the service "billing", and
// have the trace id of the event before.
func GenerateEvents(seed uint64, count int, interval time.Duration) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		g, traceID := generator{rand.New(rand.NewPCG(seed, 0))}, ""
		for i := range count {
			e := g.generateRequest()
			e.Time = 1_800_000_000_000 + (time.Duration(i) * interval).Milliseconds()
			if i%5 == 4 {
				e.Service, e.TraceID, e.QueueMs = "billing", traceID, 1+g.IntN(200)
			}
			traceID = e.TraceID
			line, _ := json.Marshal(e) // it holds only strings and finite numbers
			if !yield(line) {
				return
			}
		}
	}
}

func (g generator) generateRequest() event {
	e := event{
		Service: "gateway", TraceID: fmt.Sprintf("%016x%016x", g.Uint64(), g.Uint64()),
		UserID: fmt.Sprint("u", g.IntN(50_000)), Version: g.choose("2.3.0", "2.3.1", "2.3.1", "2.4.0"),
		Region: g.choose("eu-west", "us-east", "us-west"), Host: fmt.Sprint("web-", g.IntN(40)),
		ClientIP: fmt.Sprintf("10.%d.%d.%d", g.IntN(4), g.IntN(4), g.IntN(20)),
		Route:    g.choose("/orders/{id}", "/orders/{id}/pay", "/users/{id}", "/search", "/products/{id}/reviews"),
		Status:   g.choose(200, 200, 200, 200, 200, 200, 201, 304, 404, 429), BytesOut: g.IntN(90_000),
		LatencyMs: math.Round(1000*math.Exp(4+g.NormFloat64())) / 1000,
	}
	e.URL = strings.Replace(e.Route, "{id}", fmt.Sprint(g.IntN(1_000_000)), 1) +
		g.choose("", "", "?sort=price", "?page=2&sort=date")
	e.Message = fmt.Sprintf("served %d items in %.0fms to %s", g.IntN(100), e.LatencyMs, e.ClientIP)
	if g.IntN(100) < 2 || e.Version == "2.4.0" && g.IntN(100) < 5 {
		e.Status = g.choose(500, 503, 504)
		e.Body = fmt.Sprintf(`{"error":{"code":%q}}`, g.choose("UPSTREAM", "OVERLOADED", "DEADLOCK"))
		e.Message = g.choose(
			fmt.Sprintf("Timeout after %dms calling %s", g.IntN(3000), g.choose("ledger", "cache", "ranker")),
			fmt.Sprintf("no connection pool=%s waiting=%d", g.choose("primary", "replica"), g.IntN(500)),
			fmt.Sprintf("Deadlock found in transaction %d", g.IntN(100_000)))
	}
	return e
}
