//go:build integration

package e2e

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func TestKafka_StopsAtABatchThatInflatesPastTheLimit(t *testing.T) {
	t.Parallel()
	addrs := startFake(t).ListenAddrs()[0]
	b := connect(t, addrs, kgo.ProducerBatchMaxBytes(90<<20), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	testcluster.Must(t, b.ProduceSync(t.Context(), &kgo.Record{Topic: b.topic, Value: make([]byte, 65<<20)}).FirstErr())
	in := testcluster.StartDev(t).Installation
	runMQL(in, "Bomb", "query=select *", "kafka.brokers="+addrs, "kafka.topic="+b.topic)
	in.WaitJob("Bomb", "the reason in its status", func(job api.Job) bool {
		report := job.Workers[0].Report
		return report != nil && strings.Contains(report.Problem, "decompress")
	})
}
