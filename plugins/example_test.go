package plugins_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/plugins"
)

// perWorker gives a stage one worker for each so many events a second.
type perWorker struct {
	Events float64 `json:"events"`
}

func (p perWorker) Decide(_ context.Context, o *api.Observation) (plugins.Wish, error) {
	return plugins.Wish{Workers: int(math.Ceil(o.Demand / p.Events)), Reason: fmt.Sprintf("%.0f events/s", o.Demand)}, nil
}

// A whole plugin, for a policy with {"reason": "Plugin", "config": {"events": 5000}}.
func ExampleServe() {
	plugins.Serve(func(config json.RawMessage) (plugins.Strategy, error) {
		var p perWorker
		if err := json.Unmarshal(config, &p); err != nil || p.Events < 1 {
			return nil, fmt.Errorf(`the config is %q; give {"events": N}, with N at least 1`, config)
		}
		return p, nil
	})
}

// A strategy is tested by calling it.
func ExampleStrategy() {
	var strategy plugins.Strategy = perWorker{Events: 5000}
	wish, err := strategy.Decide(context.Background(), &api.Observation{Demand: 12000})
	fmt.Println(wish.Workers, wish.Reason, err)
	// Output: 3 12000 events/s <nil>
}
