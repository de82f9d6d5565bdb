package main

import "math"

// hpa is Kubernetes' Horizontal Pod Autoscaler, with a tolerance, a
// stabilization window and a rate limit for each direction.
func hpa(k *parameterSpace) controller {
	c := controller{
		period:  k.delay("sync period", 1, 120),
		window:  k.delay("periods averaged", 1, 60),
		horizon: k.horizon(),
	}
	target := k.target("target")
	upTolerance, downTolerance := k.log("up tolerance", 0.005, 0.9), k.log("down tolerance", 0.005, 0.9)
	lowest, highest := rollingMax{
		seconds: k.delay("up window", 0, 120),
	}, rollingMax{
		seconds: k.integer("down window", 0, 3600),
	}
	upShare, upPods, downShare := k.log("up percent", 10, 10000)/100, k.limit("up pods"), k.log("down percent", 2, 100)/100
	policyPeriod := k.delay("policy period", 1, 600)
	var changes []timedValue // within the policy period, each with the count before it
	c.decide = func(r *reading) int {
		n, wish := r.workers, r.workers
		ratio := r.load() / target
		if r.horizon == 0 && r.ready < n && ratio > 1 {
			// Pods that are not ready count as idle, but cannot turn growth into shrinking.
			ratio = max(ratio*float64(r.ready)/float64(n), 1)
		}
		if ratio > 1+upTolerance || ratio < 1-downTolerance {
			wish = ceil(float64(n) * ratio)
		}
		to := min(max(n, -lowest.add(r.now, -wish)), highest.add(r.now, wish))
		if to == n {
			return n
		}
		for len(changes) > 0 && changes[0].at <= r.now-policyPeriod {
			changes = changes[1:]
		}
		start := n
		if len(changes) > 0 {
			start = changes[0].value
		}
		maximum, minimum := max(ceil(float64(start)*(1+upShare)), start+upPods, n), min(
			int(math.Floor(float64(start)*(1-downShare))), n)
		if to = clampWorkers(min(max(to, minimum), maximum)); to != n {
			changes = append(changes, timedValue{r.now, n})
		}
		return to
	}
	return c
}

type timedValue struct{ at, value int }

// rollingMax is the largest value of the last so many seconds.
type rollingMax struct {
	seconds int
	falling []timedValue
}

func (m *rollingMax) add(now, value int) int {
	for len(m.falling) > 0 && m.falling[len(m.falling)-1].value <= value {
		m.falling = m.falling[:len(m.falling)-1]
	}
	m.falling = append(m.falling, timedValue{now, value})
	for len(m.falling) > 1 && m.falling[0].at <= now-m.seconds {
		m.falling = append(m.falling[:0], m.falling[1:]...)
	}
	return m.falling[0].value
}
