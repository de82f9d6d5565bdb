package broker

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/wire"
)

// serveSSE serves a consumer over server-sent events. The response headers are sent once publishers have applied the
// subscription, so every event that is published after them is matched.
func (b *Broker) serveSSE(w http.ResponseWriter, r *http.Request) {
	request, err := parseSSERequest(r.URL.RawQuery, b.cfg)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if refusal := b.access.authorizeConsumer(r, request.Subscription); refusal != nil {
		http.Error(w, refusal.Reason, refusal.Status)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	abortCtx, abort := context.WithCancel(b.ctx)
	defer abort()
	c := newConsumer(b, request.format, newConnectionFilter(request.filter, request.sourceName), abort)
	defer c.outbox.discard()
	change, refusal := b.registry.addConsumer(c, request.Subscription)
	if refusal != nil {
		http.Error(w, refusal.Reason, refusal.Status)
		return
	}
	defer b.registry.removeConsumer(c)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	if request.slotID != "" {
		c.takeSlot(request.slotID)
	}
	b.polling.reportDepartures(c)
	c.waitForPublishers(ctx, change)
	b.polling.waitForPropagation(ctx, c.sub)
	stream, err := wire.StartSSE(w)
	if err != nil {
		cancel()
	}
	wg.Go(func() {
		for {
			select {
			case <-time.After(c.tick()):
			case <-abortCtx.Done():
				cancel()
				stream.Abort()
				return
			case <-ctx.Done():
				return
			}
		}
	})
	writer := consumerWriter{consumer: c, sse: request.metaMessages}
	err = writer.Pump(ctx, stream.Write)
	if revocation := auth.CheckRevocation(ctx); revocation != nil {
		_ = stream.Write(wire.AppendError(nil, revocation), false) // the stream ends either way
	}
	b.cfg.Log.Debug("consumer left", "client", request.ClientID, "error", err)
}

// takeSlot ends the connection that holds the slot. c is already registered, so a subscription that they share
// continues without a gap.
func (c *consumer) takeSlot(slotID string) {
	previous := c.broker.registry.assignSlot(c, slotID)
	if previous == nil {
		return
	}
	c.broker.registry.unsubscribe(previous)
	previous.outbox.update(func(m *controlMessages) { m.slotTaken = true })
	previous.finish()
}

// sseMetaMessages schedules the SSE messages that are not events: keep-alives, and the pings and drop reports that
// Mantis's clients read. An interval of 0 disables its message.
type sseMetaMessages struct {
	pingInterval, dropReportInterval time.Duration
	includesStatus                   bool // the client asked for the subscription's totals

	droppedCount                         int64 // since lastDropReportTime
	lastActivityTime, lastDropReportTime time.Time
	nextKeepAliveTime                    time.Time
}

// appendDue appends the messages that are due. hasEvents says that events follow them, and isLast that nothing does.
func (m *sseMetaMessages) appendDue(dst []byte, now time.Time, hasEvents, isLast bool) []byte {
	isReportDue := isLast || now.Sub(m.lastDropReportTime) >= m.dropReportInterval
	if m.dropReportInterval > 0 && m.droppedCount > 0 && isReportDue {
		const format = `{"mantis.meta":"droppedMessageCount","value":"%d","time":%d}`
		dst = wire.AppendData(dst, fmt.Appendf(nil, format, m.droppedCount, now.UnixMilli()))
		m.droppedCount, m.lastDropReportTime = 0, now
	}
	if hasEvents || m.lastActivityTime.IsZero() {
		m.lastActivityTime = now
	}
	if m.pingInterval > 0 && now.Sub(m.lastActivityTime) >= m.pingInterval {
		dst = wire.AppendData(dst, []byte("ping"))
		m.lastActivityTime = now
	}
	if !now.Before(m.nextKeepAliveTime) {
		if !m.nextKeepAliveTime.IsZero() {
			dst = append(dst, wire.KeepAlive...)
		}
		m.nextKeepAliveTime = now.Add(wire.KeepAliveInterval)
	}
	return dst
}
