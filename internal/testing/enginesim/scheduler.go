package enginesim

import (
	"container/heap"
	"context"
	"iter"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// StartTime is the virtual time at which every simulation starts.
var StartTime = time.Unix(1e9, 0)

// scheduler runs coroutines one at a time, in a seeded order. Its clock advances only when none is runnable.
type scheduler struct {
	random   *rand.Rand
	maxStall time.Duration
	elapsed  time.Duration
	timers   timerHeap
	// timerCount orders the timers that are due at the same time.
	timerCount uint64
	runnable   []*coroutine
	current    *coroutine
	liveCount  int
}

type coroutine struct {
	process *process
	resume  func() (struct{}, bool)
	yield   func(struct{}) bool
	// These are the channels of the current Wait, and its result.
	wake, done <-chan struct{}
	isWoken    bool
}

type timer struct {
	dueTime time.Duration
	seq     uint64
	process *process
	fire    func() // nil once it is canceled
}

type timerHeap []*timer

func (h timerHeap) Len() int      { return len(h) }
func (h timerHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *timerHeap) Push(t any)   { *h = append(*h, t.(*timer)) }

func (h timerHeap) Less(i, j int) bool {
	return h[i].dueTime < h[j].dueTime || h[i].dueTime == h[j].dueTime && h[i].seq < h[j].seq
}

func (h *timerHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// step runs one coroutine until it blocks or, if none is runnable, fires one timer. It returns false if no timer is due
// by deadline.
func (s *scheduler) step(deadline time.Duration) bool {
	if len(s.runnable) > 0 {
		i := s.random.IntN(len(s.runnable))
		next := s.runnable[i]
		s.runnable = slices.Delete(s.runnable, i, i+1)
		s.current = next
		if _, isLive := next.resume(); !isLive {
			s.liveCount--
		}
		s.current = nil
		next.process.poll()
		return true
	}
	if len(s.timers) == 0 || s.timers[0].dueTime > deadline {
		s.elapsed = deadline
		return false
	}
	due := heap.Pop(&s.timers).(*timer)
	s.elapsed = due.dueTime
	if due.fire != nil {
		due.fire()
		due.process.poll()
	}
	return true
}

// process implements [engine.Runtime] for one worker. Only its own coroutines and timers may signal the channels and
// contexts that its coroutines wait for, since no other event polls them.
type process struct {
	scheduler *scheduler
	waiting   []*coroutine
}

// after calls fire when delay has passed. fire must not block.
func (p *process) after(delay time.Duration, fire func()) *timer {
	s := p.scheduler
	s.timerCount++
	t := &timer{s.elapsed + delay, s.timerCount, p, fire}
	heap.Push(&s.timers, t)
	return t
}

// poll makes the coroutines runnable whose Wait has ended. If both channels are ready, it chooses as select does.
func (p *process) poll() {
	s := p.scheduler
	p.waiting = slices.DeleteFunc(p.waiting, func(c *coroutine) bool {
		isDone := tryReceive(c.done)
		c.isWoken = (!isDone || s.random.IntN(2) == 0) && tryReceive(c.wake)
		if isDone || c.isWoken {
			s.runnable = append(s.runnable, c)
		}
		return isDone || c.isWoken
	})
}

func tryReceive(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

func (p *process) Now() time.Time                  { return StartTime.Add(p.scheduler.elapsed) }
func (p *process) Since(t time.Time) time.Duration { return p.Now().Sub(t) }
func (p *process) NewMutex() sync.Locker           { return &mutex{process: p} }

func (p *process) RandomDuration(limit time.Duration) time.Duration {
	return time.Duration(p.scheduler.random.Int64N(int64(limit)))
}

func (p *process) WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	t := p.after(timeout, cancel)
	return ctx, func() {
		t.fire = nil
		cancel()
	}
}

func (p *process) Wait(ctx context.Context, wake <-chan struct{}) error {
	c := p.scheduler.current
	c.wake, c.done = wake, ctx.Done()
	p.waiting = append(p.waiting, c)
	c.yield(struct{}{})
	if c.isWoken {
		return nil
	}
	return ctx.Err()
}

func (p *process) Go(f func()) {
	c := &coroutine{process: p}
	c.resume, _ = iter.Pull(func(yield func(struct{}) bool) { // Cluster.Stop lets every coroutine return
		c.yield = yield
		f()
	})
	p.scheduler.runnable = append(p.scheduler.runnable, c)
	p.scheduler.liveCount++
}

// Sleep blocks for duration.
func (p *process) Sleep(duration time.Duration) {
	s, c := p.scheduler, p.scheduler.current
	p.after(duration, func() { s.runnable = append(s.runnable, c) })
	c.yield(struct{}{})
}

// mutex is also a preemption point: Lock sometimes lets other coroutines run first, and sometimes stalls.
type mutex struct {
	process  *process
	isLocked bool
	waiting  []*coroutine
}

func (m *mutex) Lock() {
	s, c := m.process.scheduler, m.process.scheduler.current
	switch draw := s.random.IntN(512); {
	case draw == 0 && s.maxStall > 0:
		m.process.Sleep(m.process.RandomDuration(s.maxStall))
	case draw < 16:
		s.runnable = append(s.runnable, c)
		c.yield(struct{}{})
	}
	for m.isLocked {
		m.waiting = append(m.waiting, c)
		c.yield(struct{}{})
	}
	m.isLocked = true
}

func (m *mutex) Unlock() {
	s := m.process.scheduler
	s.runnable = append(s.runnable, m.waiting...)
	m.isLocked, m.waiting = false, nil
}
