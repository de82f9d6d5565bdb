//go:build integration

package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// The tests in this file run on kfake, and on librdkafka's mock cluster, which shares no code with Mantid's client.
// On both, kcat is the producer. Each job has one reader, since the mock refuses a member that syncs after its leader.

// mockMaxVersion avoids two faults of librdkafka 2.0.2's mock: it encodes its answers to ApiVersions v3 and
// ListOffsets v4 wrongly.
const mockMaxVersion = "2.0"

func runOnEachKafka(t *testing.T, test func(*testing.T, *kafkaFixture)) {
	if _, err := exec.LookPath("kcat"); err != nil {
		testcluster.Skip(t, "needs kcat on PATH; install the package kcat")
	}
	t.Parallel()
	t.Run("kfake", func(t *testing.T) { test(t, startKafkaFixture(t)) })
	t.Run("librdkafka", func(t *testing.T) { test(t, startMockFixture(t)) })
}

// startMockFixture starts three brokers on loopback, inside a kcat. They create topics of four partitions on demand.
func startMockFixture(t *testing.T) *kafkaFixture {
	t.Parallel()
	mock := testcluster.Start(t, "kcat", nil,
		"kcat", "-C", "-t", "unused", "-b", "127.0.0.1:1", "-X", "test.mock.num.brokers=3")
	var match []string
	testcluster.WaitUntil(t, "the mock cluster's addresses", func() error {
		match = regexp.MustCompile(`replaced with (\S+)\n`).FindStringSubmatch(mock.Output())
		return testcluster.Expect(match != nil, "kcat printed %q", mock.Output())
	})
	client, err := kgo.NewClient(
		kgo.SeedBrokers(strings.Split(match[1], ",")...), kgo.MaxVersions(kversion.FromString(mockMaxVersion)))
	testcluster.Must(t, err)
	t.Cleanup(client.Close)
	f := &kafkaFixture{
		broker: &broker{Client: client, t: t, topic: "events"}, admin: kadm.NewClient(client),
		in: testcluster.StartDev(t).Installation, addrs: match[1],
		// Every rebalance of the mock takes a session, less a second.
		parameters: []string{"kafka.maxVersion=" + mockMaxVersion, "kafka.sessionTimeout=4s"},
	}
	f.rows, f.webhookURL = startWebhook(t, nil)
	return f
}

func (f *kafkaFixture) runKcat(stdin string, args ...string) (stdout string) {
	f.t.Helper()
	result := testcluster.Run(f.t, nil, stdin, append([]string{"kcat", "-q", "-b", f.addrs}, args...)...)
	if result.Code != 0 {
		f.t.Fatalf("kcat %v gave %+v", args, result)
	}
	return result.Stdout
}

// produceWithKcat writes count events of a key to a partition.
func (f *kafkaFixture) produceWithKcat(partition int, key string, count int, args ...string) {
	f.t.Helper()
	lines := strings.Repeat(fmt.Sprintf("{\"text\":%q}\n", key), count)
	f.runKcat(lines, append(args, "-P", "-t", f.topic, "-p", fmt.Sprint(partition))...)
}

// countEvents adds up the rows of a key, each id once, and fails at a partial one.
func (f *kafkaFixture) countEvents(key string) (count int) {
	seenIDs := map[string]bool{}
	for _, r := range f.rows.waitForRow("any row", func(row) bool { return true }) {
		if r.Partial {
			f.t.Errorf("the row %+v is partial", r)
		}
		if r.Key == key && !seenIDs[r.ID] {
			seenIDs[r.ID] = true
			count += r.Value
		}
	}
	return count
}

func TestKafka_CountsEveryCodecAndSkipsTombstones(t *testing.T) {
	runOnEachKafka(t, func(t *testing.T, f *kafkaFixture) {
		codecs := []string{"none", "gzip", "snappy", "lz4", "zstd"}
		for i, codec := range codecs {
			f.produceWithKcat(i%2, codec, 100, "-z", codec, "-X", "enable.idempotence=true")
		}
		f.runKcat("key:\n", "-P", "-t", f.topic, "-p", "0", "-K", ":", "-Z")
		f.runJob(countQuery)
		f.waitForCommits(f.topic, 501)
		for _, codec := range codecs {
			if count := f.countEvents(codec); count != 100 {
				t.Errorf("%d events of %s were counted, expected 100", count, codec)
			}
		}
		f.waitForDropCount("invalid_event", 0)
	})
}

func TestKafka_SinkRecordsHaveAKeyAndAnID(t *testing.T) {
	runOnEachKafka(t, func(t *testing.T, f *kafkaFixture) {
		sinkTopic := "results"
		if f.fake != nil {
			sinkTopic = f.newTopic()
		}
		f.produceWithKcat(0, "a", 1)
		f.webhookURL = ""
		f.runJob(countQuery, "kafka.sinkTopic="+sinkTopic)
		var record struct {
			Key, Payload string
			Headers      []string
		}
		var r row
		testcluster.Must(t, json.Unmarshal([]byte(f.runKcat("", "-C", "-t", sinkTopic, "-c", "1", "-J")), &record))
		testcluster.Must(t, json.Unmarshal([]byte(record.Payload), &r))
		hasID := slices.Equal(record.Headers, []string{"mantid-id", r.ID})
		if r.Key != "a" || r.Value != 1 || !hasID || !strings.HasSuffix(r.ID, "/"+record.Key) {
			t.Errorf("kcat read %+v", record)
		}
	})
}

func TestKafka_ReplaysAfterAKill(t *testing.T) {
	runOnEachKafka(t, func(t *testing.T, f *kafkaFixture) {
		if f.fake != nil {
			// This is longer than the test waits, so the job must remove the killed worker from the group.
			f.parameters = []string{"kafka.sessionTimeout=5m"}
		}
		f.produceWithKcat(0, "before", 10)
		f.runJob(countQuery)
		f.waitForCommits(f.topic, 10)
		testcluster.Must(t, syscall.Kill(f.in.WorkerPID(f.job.Workers[0]), syscall.SIGKILL))
		f.produceWithKcat(0, "after", 20)
		f.waitForCommits(f.topic, 30)
		if before, after := f.countEvents("before"), f.countEvents("after"); before != 10 || after != 20 {
			t.Errorf("the counts are %d and %d, expected 10 and 20", before, after)
		}
	})
}

func TestKafka_OffsetPastTheLogEndIsReset(t *testing.T) {
	runOnEachKafka(t, func(t *testing.T, f *kafkaFixture) {
		f.produceWithKcat(0, "a", 1)
		f.commitOffset(0, 100)
		f.runJob(countQuery)
		if r := f.waitForRow("a"); !r.Partial {
			t.Errorf("the row is %+v, expected a partial one", r)
		}
		f.waitForCommits(f.topic, 1)
	})
}
