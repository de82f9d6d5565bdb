package broker

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

// consumerWriter takes the segments of a consumer's outbox and writes them in its format. It builds statuses and pings
// only when it can write them, so none is queued. It belongs to the connection's writing goroutine.
type consumerWriter struct {
	consumer *consumer
	sse      sseMetaMessages

	sentEventCount uint64
	lastStatusTime time.Time
}

// Pump implements [wire.FrameSource].
func (w *consumerWriter) Pump(ctx context.Context, write func(data []byte, more bool) error) error {
	outbox := w.consumer.outbox
	defer outbox.close()
	for {
		s, more, err := outbox.take(ctx)
		isLast := errors.Is(err, io.EOF)
		if err != nil && !isLast {
			return err
		}
		err = w.writeSegment(s, more, isLast, write)
		outbox.release(s)
		if err != nil || isLast {
			return err
		}
	}
}

func (w *consumerWriter) writeSegment(s segment, more, isLast bool, write func([]byte, bool) error) error {
	var control []byte
	if w.consumer.format.isSSE {
		control = w.appendComments(control, s, isLast)
	} else {
		control = w.appendFrames(control, s.control)
	}
	control = w.appendStatus(control, isLast)
	if len(control) > 0 {
		if err := write(control, s.chunk != nil || more); err != nil {
			return err
		}
	}
	if s.chunk == nil {
		return nil
	}
	if !w.consumer.format.isSSE {
		w.sentEventCount = wire.NumberBatches(s.chunk.Bytes, w.sentEventCount)
	}
	return write(s.chunk.Bytes, more)
}

func (w *consumerWriter) appendFrames(dst []byte, m controlMessages) []byte {
	var latestLossTime int64
	for _, loss := range m.losses {
		dst = wire.Append(dst, loss)
		if loss.Reason == wire.ConsumerSlow {
			latestLossTime = max(latestLossTime, loss.To)
		}
	}
	dst = w.appendMarkers(dst, m.markers, latestLossTime)
	w.sentEventCount = wire.NumberBatches(dst, w.sentEventCount)
	if m.ready != nil {
		dst = wire.Append(dst, *m.ready)
	}
	if m.heartbeat != nil {
		dst = wire.Append(dst, *m.heartbeat)
	}
	return dst
}

func (w *consumerWriter) appendComments(dst []byte, s segment, isLast bool) []byte {
	for _, loss := range s.control.losses {
		dst = wire.AppendComment(dst, loss.String())
		w.sse.droppedCount += loss.Count
	}
	dst = w.appendMarkers(dst, s.control.markers, 0)
	if s.control.slotTaken {
		dst = wire.AppendComment(dst, wire.SlotTaken)
	}
	return w.sse.appendDue(dst, time.Now(), s.chunk != nil, isLast)
}

// appendMarkers flags the windows of a job's rows that were dropped, since their other rows may look complete.
func (w *consumerWriter) appendMarkers(dst []byte, windows []wire.Span, now int64) []byte {
	if len(windows) == 0 {
		return dst
	}
	var e encoder
	e.reset(w.consumer.format, w.consumer.sub.streams[0])
	for _, window := range windows {
		e.add(wire.AppendMarker(nil, window), wire.MarkerMetadata(window))
	}
	return append(dst, e.encode(now)...)
}

// appendStatus appends the subscription's totals, if the consumer accepts statuses and one is due.
func (w *consumerWriter) appendStatus(dst []byte, isLast bool) []byte {
	c := w.consumer
	isDue := isLast || time.Since(w.lastStatusTime) >= wire.StatusInterval-wire.HeartbeatInterval/2
	if c.format.isSSE && !w.sse.includesStatus || !isDue {
		return dst
	}
	w.lastStatusTime = time.Now()
	status := c.sub.encodeStatus(c.broker.publisherStats.get(c.sub), c.broker.polling.countPublishers(c.sub.Subscription))
	if c.format.isSSE {
		return wire.AppendStatus(dst, status)
	}
	return wire.AppendFrame(dst, wire.KindStatus, status)
}
