package engine

import (
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

// zombieMarkerMillis is the age up to which a worker that joins the last stage marks the windows that a zombie took
// events from. That stage may have had no worker to mark them.
const zombieMarkerMillis = 60_000

// lossTracker records which of a task's windows may be incomplete, and holds its losses until they are sent downstream.
// It reads no clock and does no I/O.
type lossTracker struct {
	pipeline *Pipeline
	// Input up to inputLostUntil may be missing, and so output up to outputLostUntil may be wrong.
	inputLostUntil, outputLostUntil int64
	// firstInputTime is the least of the run's start time and the times of the records and losses that preceded the
	// first watermark.
	firstInputTime int64
	// replayRequiredSince is when a replayable job lost records, or zero.
	replayRequiredSince time.Time
	pending             lossReport
}

// lossReport is the part of a control message that is sent once, to one worker.
type lossReport struct {
	losses wire.Losses
	// missing is the period for which a failure may have dropped entire rows.
	missing wire.Span
	// upstreamMarkers are the windows that an upstream job has marked.
	upstreamMarkers []wire.Span
	// lateWindows were closed before one of their records arrived.
	lateWindows wire.WindowSet
	// partialWindows stay in the last operator until they close.
	partialWindows wire.WindowSet
}

// attachTo returns message with the contents of r.
func (r *lossReport) attachTo(message wire.ControlMessage) wire.ControlMessage {
	message.Losses, message.Missing, message.Markers = r.losses, r.missing, r.upstreamMarkers
	message.LateWindows, message.PartialWindows = r.lateWindows, r.partialWindows
	return message
}

// addFrom adds the report that message carries.
func (r *lossReport) addFrom(message wire.ControlMessage) {
	for _, loss := range message.Losses {
		r.losses.Add(loss)
	}
	r.missing = r.missing.Union(message.Missing)
	r.upstreamMarkers = append(r.upstreamMarkers, message.Markers...)
	r.lateWindows.AddAll(message.LateWindows)
	r.partialWindows.AddAll(message.PartialWindows)
}

func newLossTracker(pipeline *Pipeline, startTime int64) lossTracker {
	return lossTracker{pipeline: pipeline, inputLostUntil: NoTime, outputLostUntil: NoTime, firstInputTime: startTime}
}

func (l *lossTracker) isReplayRequired() bool { return !l.replayRequiredSince.IsZero() }

func (l *lossTracker) requireReplay(now time.Time) {
	if !l.isReplayRequired() {
		l.replayRequiredSince = now
	}
}

// markIncomplete records that the input of operator up to until may be missing.
func (l *lossTracker) markIncomplete(operator Operator, until, watermark int64) {
	if watermark == NoTime && until > 0 && l.pipeline.Source.Timing == ByPartition {
		l.firstInputTime = min(l.firstInputTime, until)
	}
	if until > l.inputLostUntil {
		l.inputLostUntil, l.outputLostUntil = until, max(l.outputLostUntil, operator.MarkIncomplete(until))
	}
}

// markMissing requests a marker for each window that overlaps span.
func (l *lossTracker) markMissing(span wire.Span) { l.pending.missing = l.pending.missing.Union(span) }

// markMissingFromAssignment marks the periods that the masters report to the last operator when it moves from previous
// to next. They cover failures that no surviving worker may have seen.
func (l *lossTracker) markMissingFromAssignment(previous, next topology, now int64) {
	isJoining := !holdsData(previous.phase()) && holdsData(next.phase())
	if isJoining && next.LostSince != 0 && !l.pipeline.Source.IsReplayable {
		l.markMissing(wire.Span{From: next.LostSince, To: now})
	}
	isRecent := previous.Epoch != 0 || next.ZombieSpan.To > now-zombieMarkerMillis
	if next.ZombieSpan != previous.ZombieSpan && isRecent {
		l.markMissing(next.ZombieSpan)
	}
}

// markLostWindows reports the windows that are open at watermark, start by lastStart and may lack input, whether or not
// they have state. It leaves out those that start before emittedBefore, which an earlier generation has emitted.
func (l *lossTracker) markLostWindows(watermark, emittedBefore, lastStart int64) {
	windows, from := l.pipeline.Windows, watermark
	if from == NoTime {
		from = l.firstInputTime
	}
	if emittedBefore != NoTime {
		from = max(from, emittedBefore+windows.Size-1)
	}
	l.pending.partialWindows.AddAll(windows.list(from, min(lastStart, l.inputLostUntil)))
}

// recordLateWindows reports the windows of a record at recordTime that watermark has closed. Only a partitioned source
// needs that: with any other, they were flagged when the delayed input was ignored.
func (l *lossTracker) recordLateWindows(recordTime, watermark, emittedBefore int64) {
	windows := l.pipeline.Windows
	if windows.Size == 0 || l.pipeline.Source.Timing != ByPartition {
		return
	}
	lastStart := min(recordTime, watermark-windows.Size)
	for start := windows.firstStart(recordTime); start <= lastStart; start += windows.Slide {
		if start >= emittedBefore { // the records of earlier windows are only being replayed
			l.pending.lateWindows.Add(wire.Span{From: start, To: start + windows.Size})
		}
	}
}
