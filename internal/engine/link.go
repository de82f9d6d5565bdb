package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mantid-io/mantid/internal/backoff"
	"github.com/mantid-io/mantid/internal/broadcast"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
)

const (
	linkQueueBytes = 1 << 20
	// A link has in flight only the records that its receiver processes in targetLatency. Socket buffers alone would
	// hold minutes of a slow stage's work, and a barrier would wait behind it.
	targetLatency                = 100 * time.Millisecond
	minSendWindow, maxSendWindow = 8, 1 << 20
	initialSendWindow            = 64
	// firstConnectTimeout is how long a link queues records for its first connection.
	firstConnectTimeout = wire.IdleTimeout
	keepAliveInterval   = time.Second
)

var errLinkDown = errors.New("the connection to another worker of the job is down")

// link sends one task's records and control messages to one worker, with flow control. It reconnects after a failure.
type link struct {
	runtime  Runtime
	receiver workerapi.Member
	cancel   context.CancelFunc
	done     chan struct{} // closed once the link has ended
	// batch belongs to the goroutine that sends on the link.
	batch wire.RecordWriter
	// sendWindow is the number of records that may be unacknowledged.
	sendWindow atomic.Int64

	mu          sync.Mutex
	changed     broadcast.Signal
	queue       *wire.Queue // nil while the link is down
	isConnected bool
	isClosed    bool
	sentCount   uint64 // on the current connection
	inFlight    []sentBatch
	lastAck     wire.Ack
	controlSeq  uint64
	// lostCount is the records that may not have arrived, since the last takeLostCount.
	lostCount int64
}

// sentBatch is a batch that has not been acknowledged.
type sentBatch struct {
	endCount uint64 // sentCount after it
	sendTime time.Time
}

// startLink returns a link to an operator in receiver, which connects in the background.
func startLink(r *pipelineRun, receiver workerapi.Member, operatorIndex int, isPeer bool) *link {
	ctx, cancel := context.WithCancel(r.ctx)
	l := &link{
		runtime: r.runtime, receiver: receiver, cancel: cancel, done: make(chan struct{}),
		queue: wire.NewQueue(nil), lastAck: wire.Ack{AckedWatermark: NoTime},
	}
	l.sendWindow.Store(initialSendWindow)
	sender := wire.Sender{OperatorIndex: operatorIndex, IsPeer: isPeer, Generation: r.generation}
	r.wg.Go(func() { l.run(ctx, r, sender) })
	return l
}

// run connects and reconnects, until the link is closed or ctx is canceled.
func (l *link) run(ctx context.Context, r *pipelineRun, sender wire.Sender) {
	defer close(l.done)
	defer l.disconnect(false)
	startTime := l.runtime.Now()
	var retry backoff.Backoff
	for {
		conn, err := r.dial(ctx, l.receiver, sender)
		if err == nil {
			err = l.serve(ctx, conn, r.changed.Notify)
		}
		if err == nil {
			return
		}
		if errors.Is(err, syscall.ECONNREFUSED) || l.runtime.Since(startTime) > firstConnectTimeout {
			l.disconnect(false)
		}
		isFinished := l.checkLocked(func() bool { return l.isClosed && l.sentCount == 0 })
		if isFinished || !waitToRetry(ctx, l.runtime, &retry) {
			return
		}
	}
}

// serve runs one connection. It returns nil if both ends have closed it in order.
func (l *link) serve(ctx context.Context, conn Conn, onConnect func()) error {
	l.mu.Lock()
	if l.queue == nil {
		l.queue = wire.NewQueue(nil)
	}
	queue := l.queue
	l.isConnected = true
	if l.isClosed {
		queue.Close()
	}
	l.mu.Unlock()
	onConnect()
	err := conn.Run(ctx, wire.Handler{
		Out: queue,
		Tick: func() time.Duration {
			queue.Put(2*linkQueueBytes, wire.Append(nil, wire.Heartbeat{}), nil)
			return keepAliveInterval
		},
		Receive: func(frame wire.Frame) error {
			if frame.Kind == wire.KindClose {
				l.close()
			}
			if frame.Kind != wire.KindAck {
				return nil
			}
			return frame.Decode(l.handleAck)
		},
	})
	l.disconnect(err == nil)
	return err
}

func (l *link) handleAck(ack wire.Ack) {
	defer l.changed.Notify()
	l.mu.Lock()
	defer l.mu.Unlock()
	var latency time.Duration
	for len(l.inFlight) > 0 && l.inFlight[0].endCount <= ack.Received {
		latency, l.inFlight = l.runtime.Since(l.inFlight[0].sendTime), l.inFlight[1:]
	}
	if ack.Received > l.lastAck.Received {
		ackedCount := int64(ack.Received - l.lastAck.Received)
		l.sendWindow.Store(adjustSendWindow(l.sendWindow.Load(), l.inFlightCountLocked(), ackedCount, latency))
	}
	l.lastAck = ack
}

// adjustSendWindow doubles a window that is in use with each round trip while latency is within targetLatency, and
// otherwise shrinks it towards the receiver's throughput.
func adjustSendWindow(window, inFlightCount, ackedCount int64, latency time.Duration) int64 {
	switch {
	case latency > targetLatency:
		window = min(window, inFlightCount) - ackedCount*int64(latency-targetLatency)/int64(latency)
	case 16*inFlightCount >= window: // the headroom absorbs a short pause of the receiver
		window += ackedCount
	}
	return min(max(window, minSendWindow), maxSendWindow)
}

// disconnect resets the state of a connection. Unless it was closed in order, its unacknowledged records are lost.
func (l *link) disconnect(isOrderly bool) {
	defer l.changed.Notify()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !isOrderly {
		l.lostCount += l.inFlightCountLocked()
	}
	l.queue, l.isConnected, l.sentCount, l.inFlight, l.lastAck.Received = nil, false, 0, nil, 0
}

// close sends a close frame after the queued frames.
func (l *link) close() {
	defer l.changed.Notify()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isClosed = true
	if l.queue != nil {
		l.queue.Close()
	}
}

func (l *link) checkLocked(condition func() bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return condition()
}

func (l *link) isClosing() bool { return l.checkLocked(func() bool { return l.isClosed }) }
func (l *link) isUp() bool      { return l.checkLocked(func() bool { return l.isConnected }) }

func (l *link) isBackpressured() bool {
	return l.checkLocked(func() bool { return l.isConnected && l.lastAck.Backpressure })
}

func (l *link) isWritableLocked() bool     { return l.queue != nil && !l.isClosed }
func (l *link) inFlightCountLocked() int64 { return int64(l.sentCount - l.lastAck.Received) }

func (l *link) inFlightCount() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.inFlightCountLocked()
}

// credit returns how many more records may be sent now. A link that is down has less than any other.
func (l *link) credit() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.isWritableLocked() {
		return -2 * maxSendWindow
	}
	return l.sendWindow.Load() - l.inFlightCountLocked()
}

func (l *link) isBatchFull() bool {
	return l.batch.Len() >= wire.BatchBytes || int64(2*l.batch.RecordCount()) >= l.sendWindow.Load()
}

// flush sends the batch, and adds any wait for credit to blockedTime, which may be nil. If the link is down, the
// records are lost.
func (l *link) flush(blockedTime *stopwatch) {
	if l.batch.RecordCount() == 0 {
		return
	}
	defer l.batch.Reset()
	if l.trySendBatch() {
		return
	}
	defer blockedTime.start().stop()
	_ = waitUntil(context.Background(), l.runtime, &l.changed, l.trySendBatch) // canceling the link disconnects it
}

// trySendBatch returns false if the batch must wait.
func (l *link) trySendBatch() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.isWritableLocked() {
		l.lostCount += int64(l.batch.RecordCount())
		return true
	}
	if l.inFlightCountLocked() >= l.sendWindow.Load() || !l.queue.Put(linkQueueBytes, l.batch.Frame(l.sentCount), nil) {
		return false
	}
	l.sentCount += uint64(l.batch.RecordCount())
	l.inFlight = append(l.inFlight, sentBatch{l.sentCount, l.runtime.Now()})
	return true
}

// sendControl queues message, and returns false if the link is down or its queue is full.
func (l *link) sendControl(message wire.ControlMessage) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	message.Seq = l.controlSeq + 1
	if !l.isWritableLocked() || !l.queue.Put(2*linkQueueBytes+wire.MaxRecordBytes, wire.Append(nil, message), nil) {
		return false
	}
	l.controlSeq++
	return true
}

// waitForDelivery returns once the receiver has handled everything up to the latest control message.
func (l *link) waitForDelivery(ctx context.Context) (err error) {
	l.mu.Lock()
	controlSeq := l.controlSeq
	l.mu.Unlock()
	waitErr := waitUntil(ctx, l.runtime, &l.changed, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.lostCount > 0 {
			err = errLinkDown
		}
		return l.queue == nil || l.lastAck.ControlSeq >= controlSeq
	})
	return errors.Join(err, waitErr)
}

// ackedWatermark returns the receiver's [wire.Ack.AckedWatermark].
func (l *link) ackedWatermark() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastAck.AckedWatermark
}

func (l *link) takeLostCount() (lostCount int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lostCount, l.lostCount = l.lostCount, 0
	return lostCount
}
