// Command slowjob reads published events, and waits 35 ms over each.
package main

import (
	"time"

	"github.com/mantid-io/mantid/job"
)

func main() {
	job.Main(func(j *job.Job) {
		j.From[struct{}](job.Query(j, "select * from s")).Filter(func(struct{}) bool {
			time.Sleep(35 * time.Millisecond)
			return true
		}).To(job.SSE())
	})
}
