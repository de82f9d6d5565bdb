package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
)

const (
	// replayTimeout is how long a replayable job waits for the masters to detect a failure. The worker then aborts,
	// which they do detect.
	replayTimeout = 10 * time.Second
	// sseDeliveryMillis is the time allowed for a row to get from the SSE sink's queue to its readers.
	sseDeliveryMillis = 250
)

var errReplayRequired = errors.New(
	"a connection between the job's workers broke; restarting so that the job replays what it lost")

// tick adopts the latest epoch, advances the watermark as far as the inputs allow, and sends both downstream.
func (t *task) tick() {
	defer t.run.changed.Notify()
	if t.isFinished || t.mu.isSuspended || t.run.ctx.Err() != nil {
		return
	}
	defer t.run.meter.workingTime.start().stop()
	if latest := t.run.topology(); latest.Epoch != t.topology.Epoch {
		t.adoptTopology(latest)
	}
	now, watermark := t.run.nowMillis(), t.watermark
	if t.index == 0 {
		if t.run.isSourceRunning.Load() {
			t.source.observeClock(t.run.pipeline.Source.Timing, now)
		}
		watermark = min(t.source.watermark, t.source.watermarkLimit)
	} else if holdsData(t.topology.phase()) && !t.isDraining { // inputs that a drain has closed imply no watermark
		watermark = t.alignInputs(now)
	}
	if t.hotKeys != nil && t.transfer.owners != nil && t.hotKeys.isDecayDue(now) {
		owns := t.transfer.owners.newPredicate(t.topology.Number)
		t.run.meter.demand.setSkew(t.hotKeys.decay(now, owns))
	}
	if t.losses.isReplayRequired() {
		if t.run.runtime.Since(t.losses.replayRequiredSince) > replayTimeout {
			t.run.abort(errReplayRequired)
		}
		return
	}
	t.advanceWatermark(watermark)
	t.flush()
	t.sendControlMessages()
}

// adoptTopology moves the task to a new epoch.
func (t *task) adoptTopology(next topology) {
	t.flush() // these records are routed by the old epoch, so they must precede the barrier
	previous := t.topology
	t.transfer.beginEpoch(previous, next)
	if t.isLast() {
		t.losses.markMissingFromAssignment(previous, next, t.run.nowMillis())
	}
	t.topology = next
	if next.Failures > 0 {
		t.notifyFailureObserver()
	}
	if previous.Epoch != 0 && next.Failures != previous.Failures {
		t.recordLinkFailure("a worker of the job failed", 0)
	}
	operators := t.run.pipeline.Operators
	if !t.isLast() {
		for _, removed := range t.router.reroute(next, operators[t.index+1]) {
			t.collectLinkLoss(removed)
		}
	}
	if t.index == 0 {
		t.run.meter.demand.setShare(t.run.nowMillis(), next.inputShare())
		return
	}
	if !holdsData(next.phase()) {
		t.aligner.epoch = next.Epoch // no sender connects to a worker before it is active
		return
	}
	var peers []workerapi.Member
	if t.transfer.isKeyed() {
		peers = next.listPeers(holdsData)
	}
	upstream := next.listMembers(operators[t.index-1].Stage, anyPhase)
	for _, id := range t.aligner.beginEpoch(next.Epoch, upstream, peers, t.run.nowMillis()) {
		t.inbounds[id].cancel()
		delete(t.inbounds, id)
	}
}

// collectLinkLoss records a failure if a downstream link has lost records since the last call.
func (t *task) collectLinkLoss(l *link) {
	if lostCount := l.takeLostCount(); lostCount > 0 {
		t.recordLinkFailure(fmt.Sprint("worker ", l.receiver.Number), lostCount)
	}
}

// alignInputs returns the watermark that the task may advance to. That is its current one until every barrier of the
// epoch has arrived and all state has been transferred.
func (t *task) alignInputs(now int64) (watermark int64) {
	alignment := t.aligner.evaluate(now)
	if alignment.hasGap {
		t.recordInputGap()
	}
	if alignment.hasNoUpstream && t.watermark != NoTime {
		t.markOutputMissing(now)
	}
	t.operator.SkipWindowsBefore(t.aligner.emittedBefore)
	if !t.transfer.advance(alignment) {
		return t.watermark
	}
	return alignment.watermark
}

// advanceWatermark has the operator close the windows that end by watermark.
func (t *task) advanceWatermark(watermark int64) {
	if watermark > t.watermark {
		t.markLostWindows(watermark - t.run.pipeline.Windows.Size)
		t.watermark = watermark
	}
	t.recordTime = t.watermark
	t.callOperator(func() { t.operator.Advance(t.watermark) })
}

// markLostWindows is [lossTracker.markLostWindows], if this task emits rows of the job's windows.
func (t *task) markLostWindows(lastStart int64) {
	if t.spec.ClosesWindows && (t.spec.Route != Single || t.transfer.ownsFirstGroup) {
		t.losses.markLostWindows(t.watermark, t.aligner.emittedBefore, lastStart)
	}
}

// sendControlMessages sends the epoch, the watermark and the pending losses downstream, and updates ackedWatermark.
func (t *task) sendControlMessages() {
	outputAcked := t.collectAcks()
	if t.losses.isReplayRequired() {
		return
	}
	message := wire.ControlMessage{
		Epoch: t.topology.Epoch, Watermark: t.watermark, LostUntil: t.losses.outputLostUntil,
		EmittedBefore: max(t.source.emittedBefore, t.aligner.emittedBefore),
		Partitions:    t.source.partitions, PartitionCount: t.source.partitionCount,
	}
	for _, l := range t.router.links {
		// Each loss goes to one worker only, so that the counts add up.
		if l.sendControl(t.losses.pending.attachTo(message)) {
			t.losses.pending = lossReport{}
		}
	}
	if outputAcked > NoTime && outputAcked < maxTime && (t.isLast() || len(t.router.links) > 0) {
		t.ackedWatermark.Store(max(t.ackedWatermark.Load(), t.operator.Acknowledge(outputAcked)))
	}
}

// collectAcks returns the time before which all of the task's output has left the job. It also records what the links
// have lost or, in the last operator, passes the pending losses to the job's output.
func (t *task) collectAcks() (outputAcked int64) {
	source := t.run.pipeline.Source
	outputAcked = t.watermark
	if t.index == 0 && source.Timing == ByPartition {
		outputAcked = maxTime // each partition has a watermark, and only the next operator combines them
	}
	if t.isLast() {
		t.run.output.writeMarkers(t)
		outputAcked = t.run.output.advance(t.losses.pending.losses, outputAcked)
		t.losses.pending.losses = nil
		if outputAcked != NoTime && !source.IsReplayable {
			outputAcked -= sseDeliveryMillis
		}
	}
	for _, l := range t.router.links {
		linkAcked := l.ackedWatermark()
		t.collectLinkLoss(l)
		// A worker that has closed its link may still have rows in its sink's queue. No commit may pass those, so it
		// counts until it has drained and is no longer a member.
		if !l.isClosing() || source.IsReplayable {
			outputAcked = min(outputAcked, linkAcked)
		}
	}
	return outputAcked
}
