package main

import (
	"sync/atomic"
	"time"
)

const workloadEvents = 20_000

// publishAtRate publishes at a steady rate, a millisecond's worth at a time, until stop says so. It returns how often.
func publishAtRate(perSecond int, publish func(i int), stop func() bool) (sent int) {
	for startTime := time.Now(); !stop(); time.Sleep(time.Millisecond) {
		for due := int(time.Since(startTime).Seconds() * float64(perSecond)); sent < due; sent++ {
			publish(sent)
		}
	}
	return sent
}

// publishAtDefaultRate is pace at 50,000 events/s, for the time that rates are held.
func (b *bench) publishAtDefaultRate(publish func(i int)) (sent int) {
	const perSecond = 50_000
	startTime := time.Now()
	return publishAtRate(perSecond, publish, func() bool { return time.Since(startTime) >= b.hold })
}

// flow is a load that keeps a bounded number of events on their way, so that a
// system runs at the highest rate at which it loses nothing.
type flow struct {
	// done counts the events that the system has finished with.
	done func() int
	wake chan struct{} // optional: done has moved
}

// run returns the events a second, and the process's CPU time for each.
func (f flow) run(hold time.Duration, window int, events [][]byte, send func([]byte)) (rate, cpuNanos float64) {
	const burst = 250
	poll := time.NewTicker(time.Millisecond)
	defer poll.Stop()
	startTime, cpu, sent := time.Now(), cpuTime(), 0
	await := func(behind int) {
		for deadline := time.Now().Add(10 * time.Second); sent-f.done() > behind; {
			select {
			case <-f.wake:
			case now := <-poll.C:
				require(now.Before(deadline), "%d events never arrived", sent-f.done())
			}
		}
	}
	for ; time.Since(startTime) < hold; sent += burst {
		await(window)
		for _, e := range events[sent%len(events):][:burst] {
			send(e)
		}
	}
	await(0)
	return float64(sent) / time.Since(startTime).Seconds(), float64(cpuTime()-cpu) / float64(sent)
}

// newCountingFlow returns a flow that ends at a subscriber, and that subscriber.
func newCountingFlow(each func(event []byte)) (flow, rowFunc) {
	var received atomic.Int64
	f := flow{done: func() int { return int(received.Load()) }, wake: make(chan struct{}, 1)}
	return f, func(event []byte) {
		if each(event); received.Add(1)%1000 == 0 {
			select {
			case f.wake <- struct{}{}:
			default:
			}
		}
	}
}

// inFlight fits a publisher's default memory. NATS also gets larger windows, and keeps its best result.
const inFlight = 10_000

var natsWindows = []int{inFlight, 40_000}
