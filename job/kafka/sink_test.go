package kafka

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/mantid-io/mantid/job"
)

func TestSink_RejectsOnlyOversizedRecord(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "results"))
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	s := &sink{brokers: Brokers{Addrs: cluster.ListenAddrs()}, topic: "results"}
	defer s.Close()
	err = s.Send(t.Context(), []job.Output{{JSON: []byte("{}")}, {JSON: make([]byte, 1_020_000)}, {JSON: []byte("{}")}})
	rejection, isRejected := errors.AsType[job.RejectedError](err)
	if !isRejected || !rejection.IsTooLarge || !slices.Equal(rejection.Undelivered, []int{1}) {
		t.Errorf("Send gave %#v, expected a rejection of row 1 for its size", err)
	}
}
