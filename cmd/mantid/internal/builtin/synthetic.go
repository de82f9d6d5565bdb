package builtin

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/jobbridge"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/job"
)

func declareSynthetic(j *job.Job) []string {
	g := generator{
		rate: j.Float("rate", 1000, "events a second, over all first-stage workers"),
		keys: j.Int("keys", 1000, "how many keys they have; later stages are keyed"),
		skew: j.Float("skew", 0, "the Zipf exponent of the keys; 0 is even, 1 gives the first key twice the second's events"),
	}
	if g.rate <= 0 || g.rate > 1e8 || g.keys < 1 || g.keys > 1_000_000 || g.skew < 0 || g.skew > 10 {
		j.Errorf("parameter rate must be above 0 and at most 1e8, keys from 1 to 1000000, and skew from 0 to 10; "+
			"they are %v, %d and %v", g.rate, g.keys, g.skew)
	}
	schedule := j.List("schedule", "", "changes of rate, as TIME:RATE from the submit, such as 30s:5000,2m:1000")
	for _, entry := range schedule {
		after, rate, _ := strings.Cut(entry, ":")
		var c rateChange
		var timeErr, rateErr error
		c.after, timeErr = time.ParseDuration(after)
		c.rate, rateErr = strconv.ParseFloat(rate, 64)
		isInOrder := len(g.schedule) == 0 || c.after > g.schedule[len(g.schedule)-1].after
		if timeErr != nil || rateErr != nil || !(c.rate >= 0 && c.rate <= 1e8) || !isInOrder {
			j.Errorf("parameter schedule has %.40q: expected TIME:RATE such as 30s:5000, in order of time, with a "+
				"rate from 0 to 1e8", entry)
		}
		g.schedule = append(g.schedule, c)
	}
	waits := j.List("waitMs", "", "the wait for each event, in milliseconds, for each stage, separated by commas")
	p := engine.Pipeline{Operators: make([]engine.OperatorSpec, max(j.Stages, len(waits), 1))}
	for i := range p.Operators {
		ms := 0.0
		if i < len(waits) {
			var err error
			ms, err = strconv.ParseFloat(waits[i], 64)
			if err != nil || !(ms >= 0 && ms <= 60_000) {
				j.Errorf("parameter waitMs has %.40q: expected milliseconds from 0 to 60000", waits[i])
			}
		}
		p.Operators[i] = engine.OperatorSpec{Stage: i + 1, Route: min(engine.Route(i), engine.ByGroup),
			Open: func(out engine.Emitter) engine.Operator {
				return &delayOperator{out: out, delay: time.Duration(ms * float64(time.Millisecond))}
			}}
	}
	source := jobbridge.NewSource(func(bool) engine.Source { return engine.Source{Run: g.run} })
	jobbridge.SetPipeline(j, source, job.SSE(), p)
	return nil
}

// delayOperator sleeps for a fixed time for each event.
type delayOperator struct {
	statelessOperator
	delay, pendingDelay time.Duration
}

func (w *delayOperator) Process(r *engine.Record) {
	// A sleep overshoots, so each one compensates for the last, which makes the mean delay exact.
	w.pendingDelay += w.delay
	if w.pendingDelay > 0 {
		startTime := time.Now()
		time.Sleep(w.pendingDelay)
		w.pendingDelay = max(w.pendingDelay-time.Since(startTime), -5*time.Millisecond)
	}
	w.out.Emit(r)
}

// generator is a source that ignores backpressure: events that it cannot emit within maxQueueSeconds are dropped and
// counted.
type generator struct {
	rate, skew float64
	keys       int
	schedule   []rateChange
}

const maxQueueSeconds = 2

// rateChange sets the rate from some time after the job's submit.
type rateChange struct {
	after time.Duration
	rate  float64
}

// arrivalQueue counts the generated events that wait for one worker.
type arrivalQueue struct {
	generator
	runtime *engine.SourceContext

	mu                                  sync.Mutex
	lastUpdate                          time.Time
	queued, dropped, unreportedArrivals float64
}

// advance adds the arrivals up to now, and drops those that exceed the queue's capacity. The caller holds mu.
func (f *arrivalQueue) advance(now time.Time) {
	rate := f.rate
	for _, c := range f.schedule {
		if now.Sub(time.UnixMilli(f.runtime.Job.SubmittedAt)) >= c.after {
			rate = c.rate
		}
	}
	rate /= float64(max(f.runtime.Share().WorkerCount(), 1))
	arrived := rate * now.Sub(f.lastUpdate).Seconds()
	capacity := max(maxQueueSeconds*rate+1, f.queued) // a fall in the rate drops no queued event
	f.lastUpdate, f.queued, f.unreportedArrivals = now, f.queued+arrived, f.unreportedArrivals+arrived
	overflow := math.Floor(max(f.queued-capacity, 0))
	f.queued, f.dropped = f.queued-overflow, f.dropped+overflow
}

// take removes the events emitted since the last call, and returns how many are queued, and how many were dropped.
func (f *arrivalQueue) take(emitted int64) (due, dropped int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.queued -= float64(emitted)
	f.advance(time.Now())
	dropped, f.dropped = int64(f.dropped), 0
	return int64(f.queued), dropped
}

func (f *arrivalQueue) readMetrics(time.Duration) (p engine.SourceMetrics) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.advance(time.Now())
	p.Arrived, p.Queued, f.unreportedArrivals = f.unreportedArrivals, int64(f.queued), 0
	return p
}

func (g generator) run(ctx context.Context, runtime *engine.SourceContext) error {
	weights, total := make([]float64, g.keys), 0.0
	for i := range weights {
		total += math.Pow(float64(i+1), -g.skew)
		weights[i] = total
	}
	in := &arrivalQueue{generator: g, runtime: runtime, lastUpdate: time.Now()}
	runtime.SetMetricsFunc(in.readMetrics)
	runtime.MarkStarted()
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	var r engine.Record
	for n, counted := int64(0), int64(0); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-runtime.Draining:
			return nil
		case <-ticker.C:
		}
		due, dropped := in.take(n - counted)
		counted = n
		if dropped > 0 {
			runtime.RecordLoss(wire.Loss{Reason: wire.JobSlow, Count: dropped})
		}
		now := time.Now()
		runtime.EmitBatch(func(emit func(*engine.Record)) {
			for ; due >= 1 && time.Since(now) < wire.HeartbeatInterval; due, n = due-1, n+1 {
				key, _ := slices.BinarySearch(weights, rand.Float64()*total)
				r.Key = strconv.AppendInt(append(r.Key[:0], 'k'), int64(key), 10)
				r.Data = append(append(append(r.Data[:0], `{"key":"`...), r.Key...), `","n":`...)
				r.Data = append(strconv.AppendInt(append(strconv.AppendInt(r.Data, n, 10), `,"ts":`...), now.UnixMilli(), 10), '}')
				r.Group = engine.GroupOf(r.Key)
				emit(&r)
			}
		})
	}
}
