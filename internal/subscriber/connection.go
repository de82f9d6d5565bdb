package subscriber

import (
	"context"
	"errors"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/wire"
)

// connection reads the subscription from one worker.
type connection struct {
	subscriber *Subscriber
	worker     api.Endpoint
	// input is guarded by the subscriber's lock.
	input *input
	// hasRowTags and hasWatermarks are as in [wire.HelloResponse].
	hasRowTags, hasWatermarks bool
	batches                   wire.BatchReader
}

// connect implements [discovery.Follower.Connect]. It reads from worker until either side closes the connection.
func (s *Subscriber) connect(ctx context.Context, worker api.Endpoint, onReady func()) error {
	if !s.addConnection() {
		<-ctx.Done()
		return nil
	}
	defer s.update(func() { s.connectionCount-- })
	conn, response, err := wire.Dial(ctx, s.cfg.Auth, worker.Addr, wire.Hello{
		Cluster: worker.Cluster, JobID: worker.JobID,
		Consumer: &s.cfg.Subscription, Filter: s.cfg.Filter,
		FencingToken: s.cfg.FencingToken(), FencingScope: s.cfg.FencingScope,
	})
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok && refusal.IsFinal() {
		s.update(func() { s.status.Refusal = refusal })
	}
	if err != nil {
		return err
	}
	c := &connection{
		subscriber: s, worker: worker, hasRowTags: response.RowTags, hasWatermarks: response.HasWatermarks,
		input: &input{
			cluster: worker.Cluster, jobID: worker.JobID, isReplicated: response.IsReplicated,
			workerTime: response.Time, watermark: response.Time - response.WatermarkLag,
		},
	}
	return c.run(ctx, conn, onReady)
}

// addConnection returns false once the subscriber is draining.
func (s *Subscriber) addConnection() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isDraining() {
		return false
	}
	s.connectionCount++
	return true
}

func (c *connection) run(ctx context.Context, conn *wire.Conn, onReady func()) error {
	s := c.subscriber
	s.update(func() { s.watermarks.addInput(c.input) })
	sendQueue := wire.NewQueue(nil)
	defer context.AfterFunc(s.drainCtx, sendQueue.Close)()
	hasReceivedClose := false
	err := conn.Run(ctx, wire.Handler{
		Out: sendQueue,
		Tick: func() time.Duration {
			sendQueue.Put(wire.BatchBytes, wire.Append(nil, wire.Heartbeat{FencingToken: s.cfg.FencingToken()}), nil)
			return wire.HeartbeatInterval
		},
		Receive: func(f wire.Frame) error {
			switch f.Kind {
			case wire.KindStatus:
				return f.Decode(c.receiveStatus)
			case wire.KindReady:
				defer onReady()
			case wire.KindClose:
				hasReceivedClose = true
				sendQueue.Close()
			}
			return c.receive(f)
		},
	})
	s.update(func() { c.remove(hasReceivedClose) })
	return err
}

// remove reports a loss unless the worker closed the connection cleanly. The caller holds the subscriber's lock.
func (c *connection) remove(isClean bool) {
	s := c.subscriber
	if !isClean && !s.watermarks.isStandby(c.input) {
		from, to := s.watermarks.estimateFailurePeriod(c.input)
		s.reportLoss(wire.Loss{Reason: wire.WorkerGone, Detail: c.worker.Addr, From: from, To: to})
		if s.watermarks.isStalled(c.input) { // its outage has lasted until now
			s.cfg.OnOutage(to)
		}
	}
	s.watermarks.removeInput(c.input)
	if !s.isDraining() { // the final totals keep their publisher counts
		s.stats.End(c.worker)
	}
}

func (c *connection) receiveStatus(totals api.Completeness) {
	s := c.subscriber
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.watermarks.isStandby(c.input) {
		s.stats.Set(c.worker, totals)
	}
}

// receive handles a frame, and then advances the subscription's watermark if it can.
func (c *connection) receive(f wire.Frame) (err error) {
	s, in := c.subscriber, c.input
	s.mu.Lock()
	defer s.mu.Unlock()
	isStandby := s.watermarks.isStandby(in)
	watermark, workerTime := in.watermark, in.workerTime
	switch f.Kind {
	case wire.KindBatch:
		err = c.receiveBatch(f.Payload, isStandby)
		workerTime = c.batches.Time
		if !c.hasWatermarks {
			watermark = workerTime
		}
	case wire.KindPane:
		var pane wire.Pane
		pane, err = wire.ReadPane(f.Payload)
		if err == nil && !isStandby {
			s.out.Pane(pane)
		}
	case wire.KindHeartbeat:
		err = f.Decode(func(heartbeat wire.Heartbeat) {
			in.lastHeartbeat = heartbeat
			workerTime, watermark = heartbeat.Time, heartbeat.Time-heartbeat.WatermarkLag
		})
	case wire.KindLoss:
		if !isStandby {
			err = f.Decode(c.receiveLoss)
		}
	case wire.KindReady:
		err = f.Decode(c.receiveReady)
	}
	// A stalled worker stamps its backlog with a later time, so the windows in between lack events.
	if workerTime-in.workerTime > wire.StallMillis && !isStandby {
		s.reportLoss(wire.Loss{Reason: wire.WorkerStalled, From: in.workerTime, To: workerTime})
	}
	in.watermark = max(in.watermark, watermark)
	in.workerTime = max(in.workerTime, workerTime)
	if f.Kind == wire.KindHeartbeat && c.hasWatermarks {
		c.checkPublishers(watermark)
	}
	s.watermarks.advance()
	return err
}

// receiveBatch reads a standby's batch too, to keep count of its sequence numbers, but delivers none of its events.
func (c *connection) receiveBatch(payload []byte, isStandby bool) (err error) {
	c.subscriber.out.Batch(func(visit func(*Event)) {
		var event Event
		err = c.batches.Read(payload, func(tags []wire.Handle, data []byte) {
			if isStandby {
				return
			}
			event = Event{Stream: c.batches.Stream, Time: c.batches.Time, Data: data}
			if c.hasRowTags {
				event.Metadata = wire.DecodeRowTags(tags)
			} else if !c.hasWatermarks {
				event.Metadata = wire.InferRowMetadata(data)
			}
			visit(&event)
		})
	})
	return err
}

func (c *connection) receiveLoss(loss wire.Loss) {
	s := c.subscriber
	s.hasReportedPublisherGone = s.hasReportedPublisherGone || loss.Reason == wire.PublisherGone
	s.out.Loss(loss)
	if loss.Reason == wire.ConsumerSlow { // a slow consumer misses heartbeats too, which is not a stall of the worker
		c.input.workerTime = max(c.input.workerTime, loss.To)
	}
}

func (c *connection) receiveReady(ready wire.Ready) {
	s := c.subscriber
	s.watermarks.markReady(c.input, ready)
	s.status.HasNoPublishers = (s.status.HasNoPublishers || !s.hasBeenReady) && ready.Publishers == 0
	s.hasBeenReady = true
}

// checkPublishers reports a loss, starting at the time from, if a publisher reaches no worker. It does not if a worker
// has reported one, as it does for a connection that breaks during the subscription.
func (c *connection) checkPublishers(from int64) {
	s := c.subscriber
	isNewlyIncomplete := s.watermarks.checkPublishers(c.input)
	if isNewlyIncomplete && !s.hasReportedPublisherGone {
		s.reportLoss(wire.Loss{Reason: wire.PublisherGone, From: from, To: c.input.workerTime})
		s.hasReportedPublisherGone = true
	}
}
