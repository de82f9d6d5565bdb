// Command example is a scaling plugin that keeps a stage's workers at a share
// of what they can do, with a floor during office hours.
//
//	go build -o PLUGIN_DIR/headroom ./plugins/example
//
//	"strategies": {"headroom": {"reason": "Plugin", "config": {"target": 0.5, "daytimeFloor": 4}}}
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/plugins"
)

type headroom struct {
	Target       float64 `json:"target"`
	DaytimeFloor int     `json:"daytimeFloor"`
}

func (h *headroom) Decide(_ context.Context, o *api.Observation) (plugins.Wish, error) {
	need := 0
	if o.Capacity > 0 {
		need = int(min(math.Ceil(o.Demand/o.Capacity/h.Target), api.MaxStageWorkers))
	}
	if hour := time.UnixMilli(o.Time).Hour(); hour >= 8 && hour < 18 && need < h.DaytimeFloor {
		return plugins.Wish{Workers: h.DaytimeFloor, Reason: "It is daytime"}, nil
	}
	return plugins.Wish{
		Workers: need, Urgent: o.Signals.Shed > 0,
		Reason: fmt.Sprintf("%.0f events/s keep %d workers %.0f%% busy", o.Demand, need, 100*h.Target),
	}, nil
}

func main() {
	plugins.Serve(func(config json.RawMessage) (plugins.Strategy, error) {
		h := &headroom{Target: 0.7}
		if config != nil {
			in := json.NewDecoder(bytes.NewReader(config))
			in.DisallowUnknownFields()
			if err := in.Decode(h); err != nil {
				return nil, err
			}
		}
		if h.Target <= 0 || h.Target > 1 {
			return nil, errors.New("target must be above 0 and at most 1")
		}
		return h, nil
	})
}
