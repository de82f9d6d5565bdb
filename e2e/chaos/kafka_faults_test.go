//go:build integration

package chaos

import (
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// waitForPublished returns once count more events have been published, which takes a millisecond each.
func (r *fixture) waitForPublished(count int) {
	target := -1
	r.events.waitForAccount(r.replays, "fall behind", func(a *account) error {
		if target < 0 {
			target = a.Published() + count
		}
		return testcluster.Expect(a.Published() >= target, "%d of %d events are published", a.Published(), target)
	})
}

func (r *fixture) removeKafkaFault(fault *kfake.FaultHandle) {
	fault.Remove()
	if fault.Hits() == 0 {
		r.t.Fatal("no request met the Kafka fault, so it tests nothing")
	}
}

// failOverKafka leaves the group with no coordinator for 9 s, which is Kafka's broker.session.timeout.ms, and then
// moves the coordinator and the partitions' leaders. Sometimes the first stage is resized meanwhile.
func failOverKafka(r *fixture) {
	fault := r.kafka.brokers.Fault(kfake.Fault{Group: kafkaGroup, Err: kerr.CoordinatorNotAvailable, Count: -1})
	if pick(r, true, false) {
		r.resize(r.client, r.replays, 1)
	}
	r.waitForPublished(9000)
	r.kafka.brokers.RehashCoordinators()
	r.kafka.brokers.ShufflePartitionLeaders()
	r.removeKafkaFault(fault)
}

// removeKafkaLeader makes one partition unavailable, sometimes for longer than kafka.idle, and sometimes while the job
// replays.
func removeKafkaLeader(r *fixture) {
	fault := r.kafka.brokers.Fault(kfake.Fault{
		Keys:  []kmsg.Key{kmsg.Metadata, kmsg.ListOffsets, kmsg.Fetch, kmsg.Produce},
		Topic: kafkaTopic, Partitions: []int32{r.random.Int32N(kafkaPartitionCount)},
		Err: kerr.LeaderNotAvailable, Count: -1,
	})
	if pick(r, true, false) {
		killKafkaWorker(r)
	}
	r.waitForPublished(pick(r, 3000, 12_000))
	r.removeKafkaFault(fault)
}

func killKafkaWorker(r *fixture) {
	worker := pick(r, r.getJob(r.replays).Workers...)
	r.t.Logf("  with the death of worker %d of stage %d", worker.Index, worker.Stage)
	processes := r.Workers()
	index := slices.IndexFunc(processes, func(p testcluster.WorkerProcess) bool { return p.AllocID == worker.AllocID })
	r.allowed.killed = append(r.allowed.killed, processes[index])
	r.must(syscall.Kill(processes[index].PID, syscall.SIGKILL))
	r.waitForExit(processes[index])
}

// expireKafkaRecords deletes all records of one partition or of every one, including some that are unread.
func expireKafkaRecords(r *fixture) {
	r.allowed.loss[r.replays] = true
	partitions := pick(r, []int32{r.random.Int32N(kafkaPartitionCount)}, []int32{0, 1, 2, 3, 4, 5})
	fault := r.kafka.brokers.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.Fetch}, Topic: kafkaTopic, Partitions: partitions, Err: kerr.KafkaStorageError, Count: -1,
	})
	r.waitForPublished(2000)
	ends, logStarts := r.kafka.listEnds(), kadm.Offsets{}
	for _, id := range partitions {
		logStarts.AddOffset(kafkaTopic, id, ends[kafkaTopic][id].Offset, -1)
	}
	deleted, err := r.kafka.admin.DeleteRecords(r.ctx(), logStarts)
	r.must(err)
	r.must(deleted.Error())
	r.removeKafkaFault(fault)
}

func recreateKafkaTopic(r *fixture) {
	r.allowed.loss[r.replays] = true
	r.events.mu.Lock() // pauses the producer
	defer r.events.mu.Unlock()
	r.must(r.kafka.producer.Flush(r.ctx()))
	_, err := r.kafka.admin.DeleteTopic(r.ctx(), kafkaTopic)
	r.must(err)
	_, err = r.kafka.admin.CreateTopic(r.ctx(), kafkaPartitionCount, 1, nil, kafkaTopic)
	r.must(err)
	r.kafka.producer.PurgeTopicsFromClient(kafkaTopic)
}

// produceFutureRecord puts a record that is dated years ahead into a backlog. The ledger refuses a row that counts it.
func produceFutureRecord(r *fixture) {
	fault := r.kafka.brokers.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.Fetch}, Topic: kafkaTopic, Err: kerr.KafkaStorageError, Count: -1,
	})
	r.kafka.produce(time.Now().AddDate(5, 0, 0), []byte(`{"n":-1}`))
	r.waitForPublished(2000)
	r.removeKafkaFault(fault)
}
