package job

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// Target is a job to read from. It is an entry of Mantis's "target" parameter.
type Target struct {
	// Cluster is the name of the job's cluster. If it is empty, the stream map selects the Source Job.
	Cluster string
	// Query is MQL. Its sample and where clauses select events. Each has the fields that any clause mentions, and the
	// select list's computed and aliased columns. The other clauses are left to the job's code.
	Query string
	// App and Instance, unless empty, select the publishers with those names.
	App, Instance string
	// ClientID divides the events among all jobs that use the same value. The default is unique to the job.
	ClientID string
	// Broadcast sends every event to every worker. Otherwise the workers divide the events.
	Broadcast bool
	// Sample, unless 0, keeps only the last event of each such interval, on each connection between two workers. The
	// minimum is 50 ms.
	Sample time.Duration
	// Filter keeps only the events whose JSON, after Query's projection, contains all these substrings.
	Filter []string

	acceptsPanes bool
}

// Query reads the events that match an MQL query. By default they come from all publishing applications. It declares
// the parameter "app", which selects one application, and "target", which names another job to read from: a cluster, or
// Mantis's {"targets": [...]}.
func Query(j *Job, query string) Source { return newQuerySource(j, query, false) }

func newQuerySource(j *Job, query string, acceptsPanes bool) Source {
	text := strings.TrimSpace(j.String("target", "",
		"the cluster to read from; by default the Source Job in the stream map"))
	app := strings.TrimSpace(j.String("app", "", "read only this application's events"))
	if !strings.HasPrefix(text, "{") {
		return Targets(j, Target{Cluster: text, App: app, Query: query, acceptsPanes: acceptsPanes})
	}
	var list struct {
		Targets []map[string]json.RawMessage `json:"targets"`
	}
	if err := json.Unmarshal([]byte(text), &list); err != nil {
		j.Errorf(`parameter target must be a cluster's name, or {"targets": [{"sourceJobName": …}]}: %v`, err)
	}
	var targets []Target
	for i, entry := range list.Targets {
		t, err := parseTarget(entry)
		if err != nil {
			j.Errorf("parameter target, entry %d: %w", i+1, err)
		}
		t.Query, t.App = cmp.Or(t.Query, query), cmp.Or(t.App, app)
		t.acceptsPanes = acceptsPanes && t.Query == query && t.Sample == 0 && len(t.Filter) == 0
		targets = append(targets, t)
	}
	return Targets(j, targets...)
}

// parseTarget reads an entry of Mantis's "targets", whose numbers and booleans
// may be in quotes. Keys that only tune an SSE connection, such as
// enableMetaMessages, have no effect, since jobs read each other without one.
func parseTarget(entry map[string]json.RawMessage) (t Target, err error) {
	get := func(key string) (text string) {
		raw := entry[key]
		if len(raw) > 0 && (raw[0] == '{' || raw[0] == '[') {
			err = fmt.Errorf("%s cannot be a list or an object", key)
		} else if json.Unmarshal(raw, &text) != nil {
			text = string(raw)
		}
		return text
	}
	t = Target{
		Cluster: get("sourceJobName"), Query: get("criterion"), App: get("targetApp"), Instance: get("targetInstance"),
		ClientID: get("clientId"),
	}
	if t.App == wire.AnyApp {
		t.App = ""
	}
	options, optionsErr := wire.ParseFilterOptions(get)
	broadcast, broadcastErr := wire.ParseBool(get, "isBroadcastMode", false)
	t.Sample, t.Filter, t.Broadcast = options.Sample, options.Filter, broadcast
	return t, cmp.Or(err, optionsErr, broadcastErr)
}

func (t Target) filterOptions() wire.FilterOptions {
	return wire.FilterOptions{Sample: t.Sample, Filter: t.Filter}
}

// Targets reads from other jobs. Every worker connects to all their sink
// workers, and follows them through resizes and new versions.
func Targets(j *Job, targets ...Target) Source {
	if len(targets) == 0 {
		j.Errorf("the job has no target")
	}
	queries := make([]*mql.Query, len(targets))
	for i, t := range targets {
		q, err := mql.Parse(t.Query)
		if err = cmp.Or(err, t.filterOptions().Validate()); err != nil {
			j.Errorf("%w", err)
			continue
		}
		queries[i] = q
		if t.Cluster != "" && t.Cluster == j.Cluster {
			j.Errorf("cluster %s cannot read from itself", t.Cluster)
		}
	}
	run := func(ctx context.Context, runtime *engine.SourceContext, addsColumns bool) error {
		return readTargets(ctx, runtime, targets, queries, addsColumns)
	}
	return newMQLSource(engine.ByWatermark, run)
}
