package main

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
)

// parameterSpace turns a point in the unit cube into a baseline's settings, one coordinate for each.
type parameterSpace struct {
	point    point
	backlog  bool
	settings []string
}

type point [20]float64

func (k *parameterSpace) nextParameter(name string, value func(float64) float64) float64 {
	v := value(k.point[len(k.settings)])
	k.settings = append(k.settings, fmt.Sprintf("%s %.4g", name, v))
	return v
}

func (k *parameterSpace) linear(name string, lo, hi float64) float64 {
	return k.nextParameter(name, func(u float64) float64 { return lo + u*(hi-lo) })
}

func (k *parameterSpace) log(name string, lo, hi float64) float64 {
	return k.nextParameter(name, func(u float64) float64 { return lo * math.Pow(hi/lo, u) })
}

// integer is like log for integer numbers, from 0 up.
func (k *parameterSpace) integer(name string, lo, hi float64) int { return k.skewed(name, lo, hi, 1) }

// delay and limit are like whole, but try a short delay or a loose limit more
// often. Otherwise few random settings would let a baseline react at all.
func (k *parameterSpace) delay(name string, lo, hi float64) int { return k.skewed(name, lo, hi, 2) }
func (k *parameterSpace) limit(name string) int                 { return k.skewed(name, 1, maxWorkers, 0.5) }

func (k *parameterSpace) skewed(name string, lo, hi, skew float64) int {
	return int(k.nextParameter(name, func(u float64) float64 {
		return min(math.Floor((lo+1)*math.Pow((hi+2)/(lo+1), math.Pow(u, skew)))-1, hi)
	}))
}

func (k *parameterSpace) horizon() float64 {
	if !k.backlog {
		return 0
	}
	return k.log("backlog horizon", 0.5, 3600)
}

// target is the load to aim at. Only one that counts the backlog can be held above 1.
func (k *parameterSpace) target(name string) float64 {
	if k.backlog {
		return k.linear(name, 0.05, 1.5)
	}
	return k.linear(name, 0.05, 1)
}

// trial is a run that kept to the limit on resizes.
type trial struct {
	outcome
	point point
}

func byCost(a, b outcome) int { return cmp.Compare(a.cost(), b.cost()) }

// tune searches a baseline's settings, knowing nothing of Auto's result. A
// fifth of the trials are drawn at random. Of the rest, four in five vary one
// of the cheapest so far, and one in five a trial on the front. It returns the
// front, which is empty if no trial kept to the limit on resizes.
func tune(w *workload, b baseline) []outcome {
	random := rand.New(rand.NewPCG(w.seed, 1))
	var ranked, best []trial // all, and the front, cheapest first
	tried := map[string]bool{}
	// A draw that repeats earlier settings is no trial. A fixed count can run out of new ones.
	for draws := 0; len(tried) < w.trials && draws < 20*w.trials; draws++ {
		k, left := parameterSpace{backlog: b.backlog}, 1-float64(len(tried))/float64(w.trials)
		switch {
		case len(best) == 0 || left > 0.8:
			for i := range k.point {
				k.point[i] = min(max(1.2*random.Float64()-0.1, 0), 1) // the best is often at the end of a range
			}
		case random.IntN(5) == 0:
			k.point = mutatePoint(best[random.IntN(min(len(best), 20))].point, ranked, random)
		default:
			k.point = mutatePoint(ranked[random.IntN(min(len(ranked), 1+int(20*left*left)))].point, ranked, random)
		}
		c := b.build(&k)
		settings := strings.Join(k.settings, ", ")
		if tried[settings] {
			continue
		}
		tried[settings] = true
		o, ok := runBaseline(w, c)
		if !ok {
			continue
		}
		o.Settings = settings
		if at, same := slices.BinarySearchFunc(ranked, o,
			func(t trial, o outcome) int { return byCost(t.outcome, o) }); !same {
			ranked = slices.Insert(ranked, at, trial{o, k.point})
		}
		best = addToFront(best, trial{o, k.point})
	}
	front := make([]outcome, len(best))
	for i, t := range best {
		front[i] = t.outcome
	}
	return front
}

// mutatePoint either adds part of the difference between two good trials, which moves
// settings that must change together, or moves a few by anything from a hair to their whole range.
func mutatePoint(p point, ranked []trial, random *rand.Rand) point {
	good := ranked[:min(len(ranked), 30)]
	from, to := good[random.IntN(len(good))].point, good[random.IntN(len(good))].point
	together, part := random.IntN(3) == 0, random.Float64()
	for i := range p {
		if together {
			p[i] += part * (to[i] - from[i])
		} else if random.IntN(3) == 0 {
			p[i] += 0.01 * math.Pow(100, random.Float64()) * random.NormFloat64()
		}
		p[i] = min(max(p[i], 0), 1)
	}
	return p
}

// addToFront keeps the trials that no other matches in both worker time and drops, cheapest first.
func addToFront(front []trial, t trial) []trial {
	matches := func(a, b trial) bool { return a.WorkerSeconds <= b.WorkerSeconds && a.Dropped <= b.Dropped }
	if slices.ContainsFunc(front, func(f trial) bool { return matches(f, t) }) {
		return front
	}
	front = append(slices.DeleteFunc(front, func(f trial) bool { return matches(t, f) }), t)
	slices.SortStableFunc(front, func(a, b trial) int { return byCost(a.outcome, b.outcome) })
	return front
}
