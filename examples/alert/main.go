// Alert posts to a webhook when too many of a route's requests fail.
//
//	CGO_ENABLED=0 go build ./examples/alert
//	mantid job run ./alert -p threshold=0.02 -p webhook=http://127.0.0.1:9000/alerts
//
// Each POST is a JSON array. Page only for an element that has a "key", which is the route. One without is a marker:
// its window lacked events and could not be judged, as happens whenever the job starts or stops.
package main

import (
	"time"

	"github.com/mantid-io/mantid/job"
	"github.com/mantid-io/mantid/publish"
)

type requestCounts struct {
	Requests int `json:"requests"`
	Errors   int `json:"errors"`
}

var countErrors = job.Aggregator[publish.Request, requestCounts]{
	Add: func(t requestCounts, r publish.Request) requestCounts {
		t.Requests++
		if r.Status >= 500 {
			t.Errors++
		}
		return t
	},
	Merge: func(a, b requestCounts) requestCounts {
		return requestCounts{a.Requests + b.Requests, a.Errors + b.Errors}
	},
}

func declare(j *job.Job) {
	window := j.Duration("window", time.Minute, "the length of each window")
	threshold := j.Float("threshold", 0.05, "the share of errors that raises an alert")
	latest := j.Gauge("error_share")

	requests := j.From[publish.Request](job.Query(j, "select route, status from requestEventStream"))
	byRoute := requests.KeyBy(func(r publish.Request) string { return r.Route })
	byRoute.Aggregate(job.Tumbling(window), countErrors).Filter(func(row job.Row[requestCounts]) bool {
		share := float64(row.Value.Errors) / float64(row.Value.Requests)
		latest.Set(share)
		return share > threshold
	}).To(job.Webhook(j, j.String("webhook", "", "where to post alerts")))
}

func main() { job.Main(declare) }
