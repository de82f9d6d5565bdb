package wire

import (
	"cmp"
	"context"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/mantid-io/mantid/internal/broadcast"
)

// Queue passes messages from any goroutines to one reader, in order. Each
// Put names its own bound, and the caller counts what is refused. The queue
// holds pooled chunks, never splits a message between two, and when empty holds no
// memory.
type Queue struct {
	mu       sync.Mutex
	chunks   []*Chunk
	closed   bool
	held     atomic.Int64 // the capacity of the chunks that are queued or taken
	total    *atomic.Int64
	readable chan struct{}
	freed    broadcast.Signal
}

// Chunk is complete messages, one after another.
type Chunk struct{ Bytes []byte }

const minChunkBytes, maxDefaultChunkBytes = 1 << 10, 256 << 10

// chunkPools holds chunks by the base 2 logarithm of their capacity.
var chunkPools [bits.UintSize]sync.Pool

// ChunkCapacity returns the capacity of a chunk that can hold size bytes.
func ChunkCapacity(size int) int { return 1 << bits.Len(uint(max(size, minChunkBytes)-1)) }

// NewChunk returns an empty, pooled chunk. The capacity must be a result of [ChunkCapacity].
func NewChunk(capacity int) *Chunk {
	if chunk, ok := chunkPools[bits.Len(uint(capacity-1))].Get().(*Chunk); ok {
		return chunk
	}
	return &Chunk{make([]byte, 0, capacity)}
}

// Free returns the chunk to its pool.
func (c *Chunk) Free() {
	c.Bytes = c.Bytes[:0]
	chunkPools[bits.Len(uint(cap(c.Bytes)-1))].Put(c)
}

// NewQueue returns an empty queue. If total is not nil, the memory that the
// queue holds is also counted there.
func NewQueue(total *atomic.Int64) *Queue {
	if total == nil {
		total = new(atomic.Int64)
	}
	return &Queue{total: total, readable: make(chan struct{}, 1)}
}

// Put copies head and body in as one message, unless the queue is closed or would
// then hold over limit bytes. An empty queue accepts a message of any size.
func (q *Queue) Put(limit int, head, body []byte) bool {
	size := len(head) + len(body)
	q.mu.Lock()
	n := len(q.chunks)
	needsChunk := n == 0 || cap(q.chunks[n-1].Bytes)-len(q.chunks[n-1].Bytes) < size
	if q.closed || needsChunk && !q.grow(size, limit) {
		q.mu.Unlock()
		return false
	}
	tail := q.chunks[len(q.chunks)-1]
	tail.Bytes = append(append(tail.Bytes, head...), body...)
	q.mu.Unlock()
	if n == 0 {
		q.wakeReader()
	}
	return true
}

// grow adds a chunk that can hold size bytes. Chunks grow with the backlog.
func (q *Queue) grow(size, limit int) bool {
	held := q.HeldBytes()
	capacity := ChunkCapacity(max(size, min(max(4*size, held), maxDefaultChunkBytes, limit/8)))
	if held > 0 && held+capacity > limit {
		return false
	}
	q.chunks = append(q.chunks, NewChunk(capacity))
	q.held.Add(int64(capacity))
	q.total.Add(int64(capacity))
	return true
}

func (q *Queue) wakeReader() {
	select {
	case q.readable <- struct{}{}:
	default:
	}
}

// HeldBytes returns the memory that the queue holds, including what is taken and not released.
func (q *Queue) HeldBytes() int { return int(q.held.Load()) }

// Readable receives when there may be something to take, or the queue has closed.
func (q *Queue) Readable() <-chan struct{} { return q.readable }

// Take returns everything queued, and whether that is the last of it. It takes
// over spare, which is the previous result. The reader must release each chunk.
func (q *Queue) Take(spare []*Chunk) (chunks []*Chunk, isLast bool) {
	clear(spare)
	q.mu.Lock()
	defer q.mu.Unlock()
	chunks, q.chunks = q.chunks, spare[:0]
	return chunks, q.closed
}

// Release frees a chunk that was taken.
func (q *Queue) Release(c *Chunk) {
	size := cap(c.Bytes)
	c.Free()
	q.held.Add(int64(-size))
	q.total.Add(int64(-size))
	q.freed.Notify()
}

// WaitToPut calls put, and again whenever memory is freed, until it succeeds, the
// queue closes or ctx ends. It reports whether put succeeded.
func (q *Queue) WaitToPut(ctx context.Context, put func() bool) (ok bool) {
	_ = q.freed.Wait(ctx, func() bool {
		ok = put()
		q.mu.Lock()
		defer q.mu.Unlock()
		return ok || q.closed
	})
	return ok
}

// Close refuses further messages. Those queued can still be taken.
func (q *Queue) Close() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.wakeReader()
	q.freed.Notify()
}

// Pump is a reader that passes each chunk to write, with whether more follow
// at once, until the queue is closed and empty, write fails or ctx ends. It
// leaves the queue closed and holding nothing.
func (q *Queue) Pump(ctx context.Context, write func(chunk []byte, more bool) error) (err error) {
	var chunks []*Chunk
	for isLast := false; !isLast; {
		select {
		case <-q.readable:
		case <-ctx.Done():
			err = cmp.Or(err, ctx.Err())
			q.Close()
		}
		chunks, isLast = q.Take(chunks)
		for i, c := range chunks {
			if err == nil {
				err = write(c.Bytes, i < len(chunks)-1)
			}
			q.Release(c)
		}
		if err != nil {
			q.Close()
		}
	}
	return err
}
