package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/mantid-io/mantid/job"
)

type sink struct {
	brokers Brokers
	topic   string
	client  *kgo.Client
}

// Sink writes each result to a topic, acknowledged by all in-sync replicas. A
// row's key is the record's, and its id is also the header "mantid-id".
func Sink(j *job.Job, brokers Brokers, topic string) job.Sink {
	brokers.validate(j, topic)
	return &sink{brokers: brokers, topic: topic}
}

func (s *sink) Send(ctx context.Context, batch []job.Output) (err error) {
	if s.client == nil {
		s.client, err = s.brokers.dial(kgo.DefaultProduceTopic(s.topic), kgo.RecordDeliveryTimeout(8*time.Second))
		if err != nil {
			return job.PermanentError{Err: err}
		}
	}
	records := make([]*kgo.Record, len(batch))
	for i, out := range batch {
		records[i] = &kgo.Record{Value: out.JSON}
		if out.Key != "" {
			records[i].Key = []byte(out.Key)
		}
		if out.ID != "" {
			records[i].Headers = []kgo.RecordHeader{{Key: "mantid-id", Value: []byte(out.ID)}}
		}
	}
	// A record that is in flight ignores its context; only closing the client aborts it.
	client := s.client
	stopClosing := context.AfterFunc(ctx, client.Close)
	results := client.ProduceSync(ctx, records...)
	if !stopClosing() {
		s.client = nil
	} else if errors.Is(results.FirstErr(), kerr.UnknownTopicID) {
		client.PurgeTopicsFromClient(s.topic) // the client never adopts a topic that was created again
	}
	return s.classifyResults(records, results)
}

// classifyResults returns nil if all records were written, and otherwise the error that says what to do with them.
func (s *sink) classifyResults(records []*kgo.Record, results kgo.ProduceResults) error {
	if results.FirstErr() == nil {
		return nil
	}
	failures := map[*kgo.Record]error{} // results are in order of completion
	for _, result := range results {
		failures[result.Record] = result.Err
	}
	rejection := job.RejectedError{IsTooLarge: true}
	for i, record := range records {
		if failures[record] == nil {
			continue
		}
		err := fmt.Errorf("topic %s: %w", s.topic, failures[record])
		switch refusal, isRefusal := errors.AsType[*kerr.Error](err); {
		case refusal == kerr.MessageTooLarge || refusal == kerr.RecordListTooLarge:
		case refusal == kerr.InvalidRecord:
			rejection.IsTooLarge = false
		case isRefusal && !refusal.Retriable:
			return job.PermanentError{Err: err}
		default:
			return err
		}
		rejection.Err, rejection.Undelivered = err, append(rejection.Undelivered, i)
	}
	return rejection
}

func (s *sink) Close() {
	if s.client != nil {
		s.client.Close()
	}
}
