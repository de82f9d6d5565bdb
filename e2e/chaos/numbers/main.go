// Numbers is a job of two stages whose rows list the numbers of the events in
// them, so that a test can tell exactly which were counted, and how often.
package main

import (
	"strconv"
	"time"

	"github.com/mantid-io/mantid/job"
	"github.com/mantid-io/mantid/job/kafka"
)

type event struct {
	N int `json:"n"`
}

func declare(j *job.Job) {
	const keys, window = 13, 250 * time.Millisecond
	source := job.Query(j, "select n")
	if topic := kafka.TopicParameters(j, false); topic.Name != "" {
		source = kafka.Source(j, topic)
	}
	byKey := j.From[event](source).KeyBy(func(e event) string { return strconv.Itoa(e.N % keys) })
	byKey.Aggregate(job.Tumbling(window), job.Aggregator[event, []int]{
		Add:   func(numbers []int, e event) []int { return append(numbers, e.N) },
		Merge: func(a, b []int) []int { return append(a, b...) },
	}).To(job.Webhook(j, j.Required("webhook", "where rows go")))
}

func main() { job.Main(declare) }
