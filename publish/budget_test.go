package publish

import (
	"math/rand/v2"
	"testing"
	"time"
)

// Whatever the expensive subscriptions demand, all stay within the caps, and one that demands less than an equal share
// is never refused.
func TestBudget_ThrottlesMostExpensiveSubscriptionsFirst(t *testing.T) {
	const total, each, seconds, step = 1e6, 4e5, 30, 5 * time.Millisecond
	for seed := range uint64(20) {
		random, now := rand.New(rand.NewPCG(seed, 1)), time.Unix(0, 0)
		demands := make([]float64, 2+random.IntN(40)) // bytes a second
		for i := range demands {
			demands[i] = random.Float64() * 2 * total
		}
		demands[0] = total / float64(len(demands)) / 4
		b := newBudgetPools(Budget{Unlimited, Unlimited, total, each}, now)
		buckets, spent, all := make([]tokenBucket, len(demands)), make([]float64, len(demands)), 0.0
		for range seconds * time.Second / step {
			now = now.Add(step)
			b.refill(now, 0)
			for i := range demands {
				a, size := &buckets[i], demands[i]*step.Seconds()
				b.grant(a, step.Seconds())
				if a.bytes > 0 {
					a.bytes, b.bytes.balance, spent[i], all = a.bytes-size, b.bytes.balance-size, spent[i]+size, all+size
				} else if i == 0 {
					t.Fatalf("seed %d: the cheap one of %d was refused after %v", seed, len(demands), now.Sub(time.Unix(0, 0)))
				}
			}
		}
		for i, bytes := range spent {
			if bytes > each*(seconds+burstSeconds) {
				t.Errorf("seed %d: subscription %d spent %.0f", seed, i, bytes)
			}
		}
		if all > total*(seconds+burstSeconds) || len(demands) > 10 && all < 0.9*total*seconds {
			t.Errorf("seed %d: %d subscriptions spent %.0f", seed, len(demands), all)
		}
	}
}
