// Hopjob is the keyed count that the benchmarks run in real workers.
package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/jobbridge"
	"github.com/mantid-io/mantid/job"
)

// An event is 100 bytes, with its key and its due time at fixed places.
const (
	shape          = `{"key":"%08d","due":%016d,"pad":"%051d"}`
	keyAt, dueAt   = 8, 24
	keyLen, dueLen = 8, 16
)

// generate sends every key once, as fast as it can, and then goes round them at rate, if that is set.
func generate(keys, rate int) job.Source {
	return jobbridge.NewSource(func(bool) engine.Source {
		return engine.Source{Run: func(ctx context.Context, feed *engine.SourceContext) error {
			feed.MarkStarted()
			r := engine.Record{Data: fmt.Appendf(nil, shape, 0, 0, 0)}
			var paced time.Time
			for n := 0; ctx.Err() == nil; {
				select {
				case <-feed.Draining:
					return nil
				default:
				}
				burst := 1000
				if rate > 0 && n >= keys {
					if burst = rate / 1000; paced.IsZero() {
						time.Sleep(time.Second) // for the first round to be counted
						paced = time.Now()
					}
					paced = paced.Add(time.Millisecond)
					time.Sleep(time.Until(paced))
					strconv.AppendInt(r.Data[:dueAt], paced.UnixMicro(), 10)
				}
				feed.EmitBatch(func(emit func(*engine.Record)) {
					for end := n + burst; n < end; n++ {
						for i, key := keyAt+keyLen-1, n%keys; i >= keyAt; i, key = i-1, key/10 {
							r.Data[i] = byte('0' + key%10)
						}
						emit(&r)
					}
				})
			}
			return nil
		}}
	})
}

func declare(j *job.Job) {
	keys, rate := j.Int("keys", 1000, "how many keys"), j.Int("rate", 0, "events a second; 0 is as many as possible")
	worst, longest := j.Gauge("worst_delay_ms"), int64(0)
	byKey := j.From[[]byte](generate(keys, rate)).KeyBy(func(e []byte) string { return string(e[keyAt : keyAt+keyLen]) })
	count := job.Count[[]byte]()
	if rate > 0 {
		// An event's delay, from when it was due to when it is counted, bounds any pause of its key.
		count.Add = func(n int64, e []byte) int64 {
			if due, _ := strconv.ParseInt(string(e[dueAt:dueAt+dueLen]), 10, 64); due > 0 {
				longest = max(longest, time.Now().UnixMicro()-due)
				worst.Set(float64(longest) / 1000)
			}
			return n + 1
		}
	}
	byKey.Aggregate(job.Tumbling(365*24*time.Hour), count).To(job.SSE())
}

func main() { job.Main(declare) }
