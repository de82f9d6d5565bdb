// Package plugins defines the interface of a scaling strategy, whether it is built in or a plugin.
//
// A plugin is a program whose main function calls [Serve]. Put it in the
// master's --plugin-dir, and name its file in a policy:
//
//	"strategies": {"NAME": {"reason": "Plugin", "config": {...}}}
//
// The directory example holds a complete plugin.
package plugins

import (
	"context"
	"encoding/json"

	"github.com/mantid-io/mantid/api"
)

// Strategy recommends a worker count for one stage of one job. It is called each second while workers report, never
// concurrently, and may keep state. That state is lost when the policy or the leader changes, or the plugin restarts.
type Strategy interface {
	// Decide must not keep or change o. After an error the stage does not shrink.
	Decide(ctx context.Context, o *api.Observation) (Wish, error)
}

// Factory creates a strategy from a policy's "config", which is nil if there is none. It is also called to validate a
// policy, and an error then rejects the policy.
type Factory func(config json.RawMessage) (Strategy, error)

// Wish is a strategy's recommendation. The largest among a stage's strategies wins, so recommending the current count
// prevents the others from scaling the stage down.
type Wish struct {
	// Workers is clamped to the policy's range.
	Workers int `json:"workers"`
	// Reason is a sentence for `mantid job explain`.
	Reason string `json:"reason,omitempty"`
	// Urgent growth waits neither for the cooldown nor for a change in progress.
	Urgent bool `json:"urgent,omitempty"`
	// Abstain leaves the count to the other strategies.
	Abstain bool `json:"abstain,omitempty"`
}
