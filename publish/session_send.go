package publish

import (
	"context"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

const (
	// stallTimeout is how long, under backpressure, a worker may read nothing before its events are dropped.
	stallTimeout = 5 * time.Second
	// controlBytes is the memory, beyond the limit on events, for control messages.
	controlBytes = 512 << 10
)

// pendingReports is what the drainer has yet to send to a worker, other than events.
type pendingReports struct {
	losses map[wire.Handle]*wire.Losses
	stats  map[wire.Handle]*wire.StatsDelta
	// watermark is due if it differs from sentWatermark.
	watermark, sentWatermark int64
	// appliedVersion is the last version acknowledged, if hasApplied is set.
	appliedVersion uint64
	hasApplied     bool
}

func (r *pendingReports) addLoss(loss wire.Loss) {
	if r.losses[loss.Handle] == nil {
		r.losses[loss.Handle] = &wire.Losses{}
	}
	r.losses[loss.Handle].Add(loss)
}

func (r *pendingReports) addStats(delta *wire.StatsDelta) {
	if r.stats[delta.Handle] == nil {
		r.stats[delta.Handle] = &wire.StatsDelta{Handle: delta.Handle}
	}
	r.stats[delta.Handle].Add(delta)
}

// sendControl queues frames other than events, and reports whether they fit.
func (s *session) sendControl(frames []byte) bool {
	return s.sendQueue.Put(s.p.cfg.MaxMemory+controlBytes, frames, nil)
}

func (s *session) sendMessage(message wire.Message) bool {
	return s.sendControl(wire.Append(nil, message))
}

// tryPutBatch queues batch if the session then holds at most limit bytes.
func (s *session) tryPutBatch(batch *wire.BatchWriter, limit int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.p.sendingBytes.Load() > int64(s.p.sendLimit()) || !s.sendQueue.Put(limit, batch.Frame(s.sentCount, 0), nil) {
		return false
	}
	s.sentCount += uint64(batch.EventCount())
	s.p.counters.sent.Add(int64(batch.EventCount()))
	s.p.counters.sentBytes.Add(int64(batch.Len()))
	return true
}

// putWithBackpressure calls tryPut. Under backpressure it retries for as long as the worker keeps reading.
func (s *session) putWithBackpressure(ctx context.Context, tryPut func() bool) (isQueued bool) {
	isQueued = tryPut()
	if !isQueued && s.p.cfg.Backpressure && !s.isStalled {
		ctx, cancel := context.WithTimeout(ctx, stallTimeout)
		defer cancel()
		isQueued = s.sendQueue.WaitToPut(ctx, tryPut)
	}
	s.isStalled = !isQueued
	return isQueued
}

// sendBatch queues batch. For a slow worker it drops the batch, and records the loss for each of its subscriptions.
func (s *session) sendBatch(ctx context.Context, batch *wire.BatchWriter, limit int) {
	if s.putWithBackpressure(ctx, func() bool { return s.tryPutBatch(batch, limit) }) {
		return
	}
	s.p.counters.workerSlow.Add(int64(batch.EventCount()))
	batch.EachHandle(func(handle wire.Handle) {
		s.pending.addLoss(wire.Loss{Handle: handle, Reason: wire.WorkerSlow, Count: 1, Matched: true})
	})
}

// sendPane is sendBatch for a chunk of a partial aggregate, and returns the bytes queued. A pane stands for many
// events, so it may exceed limit.
func (s *session) sendPane(ctx context.Context, pane wire.Pane, limit int) int {
	frame := pane.EncodeFrame()
	if !s.putWithBackpressure(ctx, func() bool { return s.sendQueue.Put(limit+controlBytes/2, frame, nil) }) {
		s.p.counters.workerSlow.Add(pane.Events)
		s.pending.addLoss(wire.Loss{Handle: pane.Handle, Reason: wire.WorkerSlow, Count: pane.Events, Matched: true})
		return 0
	}
	s.p.counters.aggregated.Add(pane.Events)
	s.p.counters.sentBytes.Add(int64(len(frame)))
	return len(frame)
}

// flushReports sends the pending losses, then the watermark, then the statistics. What does not fit stays pending.
func (s *session) flushReports() {
	pending := &s.pending
	for handle, losses := range pending.losses {
		var frames []byte
		for _, loss := range *losses {
			frames = wire.Append(frames, loss)
		}
		if !s.sendControl(frames) {
			return
		}
		delete(pending.losses, handle)
	}
	if pending.watermark != pending.sentWatermark && s.sendMessage(wire.Watermark{Time: pending.watermark}) {
		pending.sentWatermark = pending.watermark
	}
	if len(pending.stats) > 0 && s.sendControl(encodeStats(pending.stats)) {
		clear(pending.stats)
	}
}

func encodeStats(stats map[wire.Handle]*wire.StatsDelta) (frames []byte) {
	var payload []byte
	for _, delta := range stats {
		payload = delta.Append(payload)
		if len(payload) >= wire.BatchBytes {
			frames = wire.AppendFrame(frames, wire.KindStatsDeltas, payload)
			payload = payload[:0]
		}
	}
	return wire.AppendFrame(frames, wire.KindStatsDeltas, payload)
}

// sendApplied tells the worker that a version of its subscriptions is active.
func (s *session) sendApplied(version uint64) {
	pending := &s.pending
	if pending.hasApplied && pending.appliedVersion == version {
		return
	}
	if !pending.hasApplied {
		close(s.ready)
	}
	pending.appliedVersion, pending.hasApplied = version, true
	if !s.sendMessage(wire.Applied{Version: version}) {
		s.sendQueue.Close() // the worker waits for this message, but has not read for a long time
	}
}
