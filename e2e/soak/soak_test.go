//go:build integration

// Package soak has subscriptions, publishers, jobs and workers come and go on
// real Nomad and Consul, and checks that the processes that stay do not grow.
//
//	go test ./e2e/soak -v -timeout 30m -soak 20m
package soak

import (
	"context"
	"flag"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

var duration = flag.Duration("soak", 0, "how long things come and go; 0 is the least that can show a leak")

const roundLength = 2 * time.Minute

func TestSoak(t *testing.T) {
	r := startFixture(t)
	rounds := max(2, int(*duration/roundLength))
	// Pools and caches fill during the first quarter.
	warm := (rounds - 1) / 4
	visits := make([]int, len(visitors))
	baseline := make([]usage, len(r.watched))
	for round := range rounds {
		testcluster.Must(t, r.churn(t.Context(), *duration/time.Duration(rounds), visits))
		for i, g := range r.watched {
			var now usage
			testcluster.WaitUntil(t, "the use of the "+g.name+" to be flat", func() (err error) {
				if now, err = g.measureUsage(t.Context()); err != nil || round < rounds-1 {
					return err
				}
				return now.checkGrowthSince(baseline[i], len(g.members))
			})
			if round == warm {
				baseline[i] = now
			}
			t.Logf("round %2d of %d, %-21s %v", round+1, rounds, g.name+":", now)
		}
	}
	for i, v := range visitors {
		t.Logf("%d %s came and went", visits[i], v.name)
	}
}

// churn runs every kind of visitor side by side for a period, adds to their
// counts, and returns when the last has gone.
func (r *fixture) churn(ctx context.Context, period time.Duration, visits []int) error {
	end := time.Now().Add(period)
	group, ctx := errgroup.WithContext(ctx)
	for i, v := range visitors {
		group.Go(func() error {
			pace := time.NewTicker(v.spacing)
			defer pace.Stop()
			for done := 1; ; done++ {
				visits[i]++
				visit, cancel := context.WithTimeout(ctx, testcluster.WaitTimeout)
				err := v.visit(r, visit, visits[i])
				if cancel(); err != nil {
					return fmt.Errorf("%s, visit %d: %w", v.name, visits[i], err)
				}
				if done >= v.minimum && time.Until(end) < v.spacing {
					return nil
				}
				<-pace.C
			}
		})
	}
	return group.Wait()
}
