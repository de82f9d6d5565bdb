// Wordcount counts the words that applications publish in the field "text".
//
//	CGO_ENABLED=0 go build ./examples/wordcount
//	mantid job run ./wordcount -p window=5s
//	mantid job tail wordcount
package main

import (
	"strings"
	"time"

	"github.com/mantid-io/mantid/job"
)

type line struct {
	Text string `json:"text"`
}

func declare(j *job.Job) {
	window := j.Duration("window", 10*time.Second, "how long each count runs")

	j.From[line](job.Query(j, "select text")).
		FlatMap(func(l line) []string { return strings.Fields(strings.ToLower(l.Text)) }).
		KeyBy(func(word string) string { return word }). // stage 2 begins here
		Aggregate(job.Tumbling(window), job.Count[string]()).
		To(job.SSE())
}

func main() { job.Main(declare) }
