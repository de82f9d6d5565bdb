package main

import (
	"math"
	"math/bits"
)

// tick is the seconds between Mantis's evaluations, which cannot be changed.
const tick = 30

// rule is one of Mantis's rule strategies. Its windows have a bit for each sample.
type rule struct {
	metric       func(*reading) float64
	up, down     float64
	count, of    int
	above, below uint
}

func newRule(k *parameterSpace, name string, up, down float64, metric func(*reading) float64) *rule {
	of := k.delay(name+" of", 1, 30)
	return &rule{
		metric: metric,
		up:     up,
		down:   down,
		of:     of,
		count:  ceil(float64(of) * k.linear(name+" count share", 0.01, 1)),
	}
}

// fire takes a sample, and returns 1 to grow, -1 to shrink or 0.
func (s *rule) fire(r *reading) int {
	v, window := s.metric(r), uint(1)<<s.of-1
	if s.above, s.below = s.above<<1&window, s.below<<1&window; v > s.up {
		s.above |= 1
	} else if v < s.down {
		s.below |= 1
	}
	switch {
	case bits.OnesCount(s.above) >= s.count:
		return 1
	case bits.OnesCount(s.below) >= s.count:
		return -1
	}
	return 0
}

// mantisRules has CPU and DataDrop rules, of which the first to fire wins. Given
// the backlog, load takes CPU's place and a KafkaLag rule comes first.
func mantisRules(k *parameterSpace) controller {
	c := controller{period: tick, window: 1, horizon: k.horizon()}
	increment, decrement, cooldown := k.integer("increment", 1, 500), k.integer("decrement", 1, 500), k.delay("cooldown",
		0, 1800)
	var rules []*rule
	if k.backlog {
		lag := func(r *reading) float64 { return r.queued / float64(r.ready) }
		rules = append(rules, newRule(k, "lag", k.log("lag above", 1, 2*queueSeconds*capacity), 0, lag))
	}
	up := k.linear("load above", 0.1, 1.5)
	rules = append(rules,
		newRule(k, "load", up, up*k.linear("load below, as a share", 0, 1), (*reading).load),
		newRule(k, "drop", k.log("drop percent above", 0.01, 100), 0, (*reading).dropPct))
	until := 0
	c.decide = func(r *reading) int {
		to := r.workers
		for _, s := range rules {
			direction := s.fire(r)
			if direction == 0 || r.now < until || to != r.workers {
				continue
			}
			if to = clampWorkers(to + increment); direction < 0 {
				to = clampWorkers(r.workers - decrement)
			}
			if to != r.workers {
				until = r.now + cooldown
			}
		}
		return to
	}
	return c
}

// clutch is Mantis's Clutch RPS controller. Percentages are held as shares.
type clutch struct {
	ropeLow, ropeHigh, decay     float64
	upAbove, downBelow, up, down float64
	cooldown                     int

	setPoint, damping, integral, lastError float64
	until                                  int
}

// reset starts afresh with a set point.
func (c *clutch) reset(now int, setPoint float64) {
	c.setPoint, c.integral, c.lastError, c.until, c.damping = setPoint, 0, 0, now+c.cooldown, 1
	for i := 1; i < c.cooldown/tick; i++ {
		c.damping += math.Pow(1-c.decay, float64(i))
	}
}

// step takes x, the events a second for each of n workers, and returns the new count.
func (c *clutch) step(now, n int, x float64) int {
	e := x - min(max(x, c.setPoint*(1-c.ropeLow)), c.setPoint*(1+c.ropeHigh))
	a := c.integral + (2*e-c.lastError)/(max(c.setPoint, 1)*c.damping)
	if c.integral, c.lastError = (1-c.decay)*a, e; math.Abs(c.integral) < 1e-100 {
		c.integral = 0 // subnormal numbers are slow
	}
	if now < c.until || -c.downBelow < a && a < c.upAbove {
		return n
	}
	multiplier := c.up
	if a < 0 {
		multiplier = c.down
	}
	to := clampWorkers(int(math.Round(float64(n) * (1 + a*multiplier))))
	if to != n {
		c.integral, c.until = 0, now+c.cooldown
	}
	return to
}

// clutchRPS learns its set point from past load for each worker, so the count
// that it starts with is tuned too. Given the backlog, it also gets KafkaLag and SourceJobDrop.
func clutchRPS(k *parameterSpace) controller {
	const firstAim = 600
	percentile, workers := k.linear("percentile", 0.01, 0.99), k.integer("initial workers", minWorkers, 500)
	c := clutch{
		ropeLow:   k.linear("rope below", 0, 0.9),
		ropeHigh:  k.log("rope above", 0.001, 1),
		decay:     k.log("integral decay", 0.01, 1),
		upAbove:   k.log("up above", 0.001, 1),
		downBelow: k.log("down below", 0.001, 1),
		up:        k.log("up multiplier", 0.1, 10),
		down:      k.log("down multiplier", 0.02, 3),
		cooldown:  k.delay("cooldown", 0, 1800),
	}
	var seen histogram
	return controller{period: tick, window: 1, workers: workers, horizon: k.horizon(), decide: func(r *reading) int {
		rps := r.busy() * capacity
		if seen.add(rps); r.now < firstAim {
			return r.workers
		} else if (r.now-firstAim)%hour == 0 {
			setPoint := seen.quantile(percentile)
			if percentile*seen.quantile(0.99) > setPoint {
				setPoint *= 1.1
			}
			if r.now == firstAim || math.Abs(setPoint-c.setPoint) > 0.05*c.setPoint {
				c.reset(r.now, setPoint)
			}
		}
		x := rps * (1 + r.dropPct()/100)
		if r.horizon > 0 {
			x = rps + (r.queued/r.horizon+r.dropped/r.seconds)/float64(r.workers)
		}
		return c.step(r.now, r.workers, x)
	}}
}

// histogram counts a worker's rates in tenths of an event a second.
type histogram struct {
	counts [10*capacity + 1]int
	total  int
}

func (h *histogram) add(rate float64) {
	h.counts[int(math.Round(10*rate))]++
	h.total++
}

func (h *histogram) quantile(q float64) float64 {
	i, rank := 0, ceil(q*float64(h.total))
	for ; rank > h.counts[i]; i++ {
		rank -= h.counts[i]
	}
	return float64(i) / 10
}
