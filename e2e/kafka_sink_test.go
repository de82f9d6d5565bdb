//go:build integration

package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
)

// expectOnlyDrops waits for the keys "before" and "after", each once, with dropCount rejected records between them.
func (f *kafkaFixture) expectOnlyDrops(dropCount int64, problem string) {
	f.t.Helper()
	f.waitForCommits(f.topic, 2+dropCount)
	f.waitForRow("before")
	f.waitForRow("after")
	if rows := f.rows.waitForRow("any row", func(row) bool { return true }); len(rows) != 2 {
		f.t.Errorf("the sink got %d rows, expected 2", len(rows))
	}
	f.waitForDropCount("sink_failed", dropCount)
	f.waitForProblem(problem)
	f.expectNoReplay()
}

func TestKafka_SinkDropsOnlyRecordsThatAreTooLarge(t *testing.T) {
	f := startKafkaFixture(t)
	var incompressible strings.Builder
	for incompressible.Len() < 100_000 {
		incompressible.WriteString(rand.Text())
	}
	f.produceKeys(0, time.Now(), "before", incompressible.String(), "after")
	sinkTopic := f.newTopic()
	f.fake.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.Produce}, Topic: sinkTopic, Err: kerr.MessageTooLarge, Count: -1,
		When: func(request kmsg.Request) bool { return len(request.AppendTo(nil)) > 50_000 },
	})
	f.rows, f.webhookURL = f.read(sinkTopic), ""
	f.runJob(copyQuery, "kafka.sinkTopic="+sinkTopic)
	f.expectOnlyDrops(1, "MESSAGE_TOO_LARGE")
}

func TestKafka_JobDropsOnlyWhatAWebhookRejects(t *testing.T) {
	f := startKafkaFixture(t)
	f.webhookURL = "http://" + testplane.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a body that is cut short does not parse
		var batch []json.RawMessage
		switch {
		case len(body) > 10_000:
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		case bytes.Contains(body, []byte("invalid")) || json.Unmarshal(body, &batch) != nil:
			w.WriteHeader(http.StatusBadRequest)
		}
		for _, data := range batch {
			f.rows.add(data)
		}
	}))
	f.produceKeys(0, time.Now(), "before", "invalid", strings.Repeat("x", 20_000), "after")
	f.runJob(copyQuery)
	f.expectOnlyDrops(2, "the webhook answered 4")
}

func TestKafka_SinkFollowsARecreatedTopic(t *testing.T) {
	f := startKafkaFixture(t)
	sinkTopic := f.newTopic()
	f.webhookURL = ""
	f.produceKeys(0, time.Now(), "before")
	f.runJob(copyQuery, "kafka.sinkTopic="+sinkTopic)
	f.waitForCommits(f.topic, 1)
	_, err := f.admin.DeleteTopic(t.Context(), sinkTopic)
	testcluster.Must(t, err)
	_, err = f.admin.CreateTopic(t.Context(), 1, 1, nil, sinkTopic)
	testcluster.Must(t, err)
	f.rows = f.read(sinkTopic)
	f.produceKeys(0, time.Now(), "after")
	f.waitForRow("after")
	f.expectNoReplay()
}
