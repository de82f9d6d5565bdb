package nomad

import (
	"context"
	"strings"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/internal/backoff"
)

// Watch follows Nomad's event stream.
func (s *Scheduler) Watch(ctx context.Context, changed func(jobID string)) {
	topics := map[nomadapi.Topic][]string{
		nomadapi.TopicJob: {"*"}, nomadapi.TopicAllocation: {"*"}, nomadapi.TopicEvaluation: {"*"},
	}
	var retry backoff.Backoff
	for {
		stream, cancel := context.WithCancel(ctx)
		// Observe reports why Nomad cannot be reached.
		if batches, err := s.client.EventStream().Stream(stream, topics, 0, newQueryOptions(stream)); err == nil {
			changed("") // events may have been missed
			for batch := range batches {
				if batch.Err != nil {
					break
				}
				retry = backoff.Backoff{}
				for _, event := range batch.Events {
					for _, key := range append(event.FilterKeys, event.Key) {
						if id, known := s.ids.Load(key); known {
							changed(id.(string))
						} else if strings.HasPrefix(key, s.builder.prefix()) && event.Type == "JobRegistered" {
							changed("")
						}
					}
				}
			}
			changed("")
		}
		cancel()
		if !retry.Wait(ctx) {
			return
		}
	}
}
