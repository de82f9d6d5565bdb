//go:build integration

package chaos

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// fault is one kind of trouble. It returns once it has put back what it took away.
type fault struct {
	name string
	// weight is how often it comes in a round, after the first.
	weight int
	run    func(*fixture)
}

var faults = []fault{
	{"kill-master", 5, loseMaster(kill)},
	{"pause-master", 4, loseMaster(pause)},
	{"partition-master", 4, loseMaster(partition)},
	{"lose-quorum", 3, loseQuorum},
	{"depose", 1, depose},
	{"fall-behind", 2, fallBehind},
	{"wipe", 3, wipe},
	{"upgrade", 1, upgrade},
	{"kafka-failover", 2, failOverKafka},
	{"kafka-leaderless", 2, removeKafkaLeader},
	{"kafka-kill-worker", 2, killKafkaWorker},
	{"kafka-retention", 1, expireKafkaRecords},
	{"kafka-recreate-topic", 1, recreateKafkaTopic},
	{"kafka-future-record", 1, produceFutureRecord},
	{"restart-nomad", 1, restartNomad},
	{"restart-client", 1, restartClient},
	{"restart-client-and-worker", 1, killWorkerAfterClientRestart},
	{"restart-consul", 2, restartConsul},
	{"cut-off-servers", 2, cutOffServers},
	{"lose-events", 1, loseEvents},
	{"drain", 1, drain},
	{"index-gap", 1, scaleInWithIndexGap},
	{"lose-source", 1, loseSource},
	{"hide-source", 1, hideSource},
	{"isolate-node", 1, loseNode(isolate)},
	{"freeze-node", 1, loseNode(freeze)},
	{"orphan-node", 1, loseNode(orphan)},
}

// scheduleFaults returns count faults in shuffled rounds. The first round has each kind once.
func scheduleFaults(kinds []fault, seed uint64, count int) (all []fault) {
	random := rand.New(rand.NewPCG(seed, 0))
	for round := slices.Clone(kinds); len(all) < count; {
		random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		all, round = append(all, round...), nil
		for _, f := range kinds {
			round = append(round, slices.Repeat([]fault{f}, f.weight)...)
		}
	}
	return all[:count]
}

func listNames(faults []fault) (all []string) {
	for _, f := range faults {
		all = append(all, f.name)
	}
	return all
}

func TestSchedule_FollowsItsSeedAndHasEveryKind(t *testing.T) {
	got := listNames(scheduleFaults(faults, 1, 200))
	if !slices.Equal(got, listNames(scheduleFaults(faults, 1, 200))) ||
		slices.Equal(got, listNames(scheduleFaults(faults, 2, 200))) ||
		len(got) != 200 {
		t.Errorf("the schedule of %d faults does not depend on its seed alone", len(got))
	}
	if first := slices.Sorted(slices.Values(got[:len(faults)])); !slices.Equal(first,
		slices.Sorted(slices.Values(listNames(faults)))) {
		t.Errorf("the first round is %v", first)
	}
}
