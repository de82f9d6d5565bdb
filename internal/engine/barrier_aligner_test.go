package engine

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// runAlignerScript runs commands, separated by semicolons, on a new aligner, and describes its final alignment.
// Worker 9 is a peer, and any other is upstream.
func runAlignerScript(script string) string {
	const peerNumber = 9
	aligner, now := newBarrierAligner(), int64(0)
	for command := range strings.SplitSeq(script, ";") {
		var verb string
		var args [4]int
		wordCount, _ := fmt.Sscan(command, &verb, &args[0], &args[1], &args[2], &args[3])
		id := inputID{args[0], args[0] == peerNumber}
		switch verb {
		case "epoch": // EPOCH MEMBER...
			membersByIsPeer := map[bool][]workerapi.Member{}
			for _, number := range args[1 : wordCount-1] {
				member := workerapi.Member{Number: number, Phase: api.PhaseStarted}
				membersByIsPeer[number == peerNumber] = append(membersByIsPeer[number == peerNumber], member)
			}
			aligner.beginEpoch(uint64(args[0]), membersByIsPeer[false], membersByIsPeer[true], now)
		case "control", "transferred": // WORKER EPOCH [WATERMARK]
			message := wire.ControlMessage{Seq: 1, Epoch: uint64(args[1]), Watermark: int64(args[2])}
			if verb == "transferred" {
				message.TransferredEpoch = message.Epoch
			}
			if in := aligner.inputs[id]; in == nil || in.state != inputOpen {
				aligner.openInput(id, message.Epoch)
			}
			aligner.observe(id, aligner.inputs[id], message)
		case "fail": // WORKER
			aligner.inputs[id].state = inputFailed
		case "close": // WORKER
			aligner.inputs[id].state = inputClosed
		case "now": // TIME
			now = int64(args[0])
		}
	}
	description, result := "blocked", aligner.evaluate(now)
	if result.hasPeerState {
		description = fmt.Sprint("watermark ", result.watermark)
	} else if result.isAligned {
		description = "aligned"
	}
	if result.hasGap {
		description += ", with a gap"
	}
	return description
}

func TestBarrierAligner_Evaluate(t *testing.T) {
	const (
		oneUnconnected = "epoch 1 1 2 9; control 1 1 100; transferred 9 1; "
		steady         = oneUnconnected + "control 2 1 200; "
		oneBarrier     = steady + "epoch 2 1 2 9; control 1 2 300; "
		closedInEpoch2 = steady + "control 1 2 100; close 1; "
	)
	for _, c := range []struct{ name, script, expected string }{
		{"the minimum over the senders", steady, "watermark 100"},
		{"an unconnected member", oneUnconnected, "blocked"},
		{"the connect timeout", oneUnconnected + "now 10000", "watermark 100, with a gap"},
		{"a missing barrier", oneBarrier + "transferred 9 2", "blocked"},
		{"all barriers", oneBarrier + "control 2 2 300; control 9 2 0", "aligned"},
		{"all barriers and state", oneBarrier + "control 2 2 400; transferred 9 2", "watermark 300"},
		{"a sender at a later epoch", steady + "control 1 2 300", "blocked"},
		{"a sender that is not yet a member", steady + "control 3 2 0", "blocked"},
		{"a failed sender", steady + "fail 1", "watermark 200, with a gap"},
		{"an unannounced close", steady + "close 1", "watermark 200, with a gap"},
		{"a close at a later epoch", closedInEpoch2, "blocked"},
		{"a drained sender", closedInEpoch2 + "epoch 2 2 9; control 2 2 200; transferred 9 2", "watermark 200"},
		{"no sender", "epoch 1 9; transferred 9 1", fmt.Sprint("watermark ", int64(NoTime))},
	} {
		if actual := runAlignerScript(c.script); actual != c.expected {
			t.Errorf("%s: %s, expected %s", c.name, actual, c.expected)
		}
	}
}

func TestBarrierAligner_CombinesPartitionWatermarks(t *testing.T) {
	aligner, id := newBarrierAligner(), inputID{workerNumber: 1}
	in := aligner.openInput(id, 0)
	for _, step := range []struct {
		partition wire.Partition
		expected  int64
	}{
		{wire.Partition{ID: 0, Watermark: 50}, NoTime}, // the other partition has no reader yet
		{wire.Partition{ID: 1, Watermark: 80}, 50},
		{wire.Partition{ID: 0, Watermark: NoTime}, 50}, // its new reader has read nothing
		{wire.Partition{ID: 0, Watermark: 50, Idle: true}, 80},
		{wire.Partition{ID: 1, Watermark: 90, Idle: true}, 90},
	} {
		message := wire.ControlMessage{Seq: 1, PartitionCount: 2, Partitions: []wire.Partition{step.partition}}
		aligner.observe(id, in, message)
		if actual := aligner.evaluate(0).watermark; actual != step.expected {
			t.Errorf("after %+v the watermark is %d, expected %d", step.partition, actual, step.expected)
		}
	}
}
