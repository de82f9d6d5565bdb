package engine

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

// inbound is the receiving end of a [link].
type inbound struct {
	task   *task
	id     inputID
	input  *input
	acks   *wire.Queue
	cancel context.CancelFunc
	reader wire.RecordReader
	// These are atomic, since acknowledgements are also sent while the task is busy.
	receivedCount, controlSeq atomic.Uint64
}

// ServeConn serves a connection that another worker of the job has dialed with hello, and closes it.
func (s *Service) ServeConn(conn Conn, hello wire.Hello) {
	defer conn.Close()
	r := s.currentRun()
	self, sender := r.topology(), hello.Sender
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	reason := fmt.Sprintf("this is worker %d of job %s, in generation %d", self.Number, self.JobID, r.generation)
	refusal := &wire.Refusal{Status: http.StatusMisdirectedRequest, Reason: reason}
	var in *inbound
	switch {
	case sender == nil || hello.JobID != self.JobID || sender.To != self.Number:
	case sender.Generation != r.generation || ctx.Err() != nil:
	case sender.SinkLoss != nil:
		refusal = r.acceptSinkLoss(*sender.SinkLoss)
	default:
		for _, t := range r.tasks {
			if t.index == sender.OperatorIndex && t.index > 0 {
				in, refusal = t.admitSender(*sender, cancel)
			}
		}
	}
	if refusal != nil {
		_ = conn.Write(refusal) // the connection is closed in either case
		return
	}
	if conn.Write(wire.HelloResponse{Cluster: self.Cluster, JobID: self.JobID}) != nil {
		cancel()
	}
	if in != nil {
		in.serve(ctx, conn)
	}
}

// admitSender registers sender as an input, which the task's watermark then waits for, or returns a refusal.
func (t *task) admitSender(sender wire.Sender, cancel context.CancelFunc) (*inbound, *wire.Refusal) {
	t.mu.lockWithPriority()
	defer t.mu.Unlock()
	latest := t.run.topology()
	if _, isMember := latest.findMember(sender.Number); !isMember && sender.Epoch <= latest.Epoch {
		reason := fmt.Sprintf("worker %d has been replaced", sender.Number)
		return nil, &wire.Refusal{Status: http.StatusGone, Reason: reason}
	}
	if t.isDraining {
		return nil, &wire.Refusal{Status: http.StatusServiceUnavailable, Reason: "this worker is stopping"}
	}
	id := inputID{sender.Number, sender.IsPeer}
	if old := t.inbounds[id]; old != nil {
		old.cancel()
		t.recordLinkFailure(fmt.Sprint("worker ", sender.Number), 0)
	}
	in := &inbound{task: t, id: id, acks: wire.NewQueue(nil), cancel: cancel}
	in.input = t.aligner.openInput(id, sender.Epoch)
	t.inbounds[id] = in
	return in, nil
}

// isCurrent reports false once the sender has reconnected or been evicted. The caller holds the task's mutex.
func (in *inbound) isCurrent() bool { return in.task.inbounds[in.id] == in }

func (in *inbound) serve(ctx context.Context, conn Conn) {
	hasCloseFrame := false
	_ = conn.Run(ctx, wire.Handler{ // all that matters is whether the sender's close frame arrived
		Out: in.acks,
		Tick: func() time.Duration {
			in.sendAck()
			if in.id.isPeer {
				return keepAliveInterval
			}
			return wire.HeartbeatInterval
		},
		Receive: func(frame wire.Frame) error {
			hasCloseFrame = frame.Kind == wire.KindClose
			return in.handleFrame(frame)
		},
	})
	t := in.task
	t.mu.lockWithPriority()
	defer t.mu.Unlock()
	defer t.wake.notify()
	if !in.isCurrent() {
		return
	}
	delete(t.inbounds, in.id)
	if hasCloseFrame {
		in.input.state = inputClosed
		return
	}
	in.input.state = inputFailed
	if holdsData(in.input.phase) || in.reader.Received > 0 {
		t.recordLinkFailure(fmt.Sprint("worker ", in.id.workerNumber), 0)
	}
}

func (in *inbound) sendAck() {
	ack := wire.Ack{
		Received: in.receivedCount.Load(), ControlSeq: in.controlSeq.Load(),
		AckedWatermark: in.task.ackedWatermark.Load(), Backpressure: in.task.isBackpressured(),
	}
	in.acks.Put(linkQueueBytes, wire.Append(nil, ack), nil)
}

func (in *inbound) handleFrame(frame wire.Frame) (err error) {
	switch frame.Kind {
	case wire.KindRecords:
		err = in.handleRecords(frame.Payload)
		in.receivedCount.Store(in.reader.Received)
		in.sendAck()
	case wire.KindControl:
		err = frame.Decode(in.handleControl)
		in.sendAck()
	case wire.KindClose:
		in.acks.Close()
	}
	return err
}

// handleRecords processes a batch of upstream records, or merges a batch of a peer's state.
func (in *inbound) handleRecords(payload []byte) error {
	t := in.task
	if in.id.isPeer {
		t.transfer.mergeMu.Lock()
		defer t.transfer.mergeMu.Unlock()
		t.mu.Lock()
	} else {
		t.transfer.waitingBatchCount.Add(1)
		t.mu.Lock()
		t.transfer.waitingBatchCount.Add(-1)
	}
	defer t.mu.Unlock()
	t.mu.waitForOperator()
	if !in.isCurrent() {
		return context.Canceled // the records of a replaced sender must not be counted as well
	}
	defer t.run.meter.workingTime.start().stop()
	defer t.flush()
	return in.reader.Read(payload, KeyGroups, func(record *Record) {
		if in.id.isPeer {
			t.transfer.mergeChunk(record)
		} else {
			t.process(record)
		}
		t.yield()
	})
}

func (in *inbound) handleControl(message wire.ControlMessage) {
	t := in.task
	t.mu.lockWithPriority()
	defer t.mu.Unlock()
	if !in.isCurrent() {
		return
	}
	previous := in.input.lastMessage
	if message.Epoch != previous.Epoch || message.TransferredEpoch != previous.TransferredEpoch || previous.Seq == 0 {
		t.wake.notify()
	}
	t.markIncomplete(message.LostUntil)
	t.losses.pending.addFrom(message)
	t.aligner.observe(in.id, in.input, message)
	in.controlSeq.Store(message.Seq)
	// Peers close a window on the same control message, and not each at its next tick. A peer that failed in between
	// would leave its keys out of a window that the others had emitted as complete.
	if message.Watermark > t.watermark && t.operator.IsWindowDue(message.Watermark) &&
		t.operator.IsWindowDue(t.aligner.evaluate(t.run.nowMillis()).watermark) {
		t.wake.notify()
	}
}
