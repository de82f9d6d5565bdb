package job_test

import (
	"fmt"
	"time"

	"github.com/mantid-io/mantid/job"
)

// A job of two stages that counts server errors by path. Build it with
// CGO_ENABLED=0, and start it with `mantid job run ./PROGRAM -p window=5s`.
func Example() {
	type request struct {
		Path string `json:"path"`
	}
	job.Main(func(j *job.Job) {
		window := j.Duration("window", 10*time.Second, "how long each count runs")
		j.From[request](job.Query(j, "select path where status >= 500")).
			KeyBy(func(r request) string { return r.Path }).
			Aggregate(job.Tumbling(window), job.Count[request]()).
			To(job.SSE())
	})
}

// A custom aggregator, for [job.Keyed.Aggregate]. When a stage is resized, two workers' accumulators of a key are
// merged.
func ExampleAggregator() {
	longest := job.Aggregator[string, int]{
		Add:   func(most int, line string) int { return max(most, len(line)) },
		Merge: func(a, b int) int { return max(a, b) },
	}
	here, there := longest.Add(longest.Add(0, "to"), "be"), longest.Add(0, "question")
	fmt.Println(longest.Merge(here, there))
	// Output: 8
}
