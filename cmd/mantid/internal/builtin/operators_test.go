package builtin

import (
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/jobbridge"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/job"
)

// recordingEmitter keeps an operator's output.
type recordingEmitter struct {
	rows   []string
	losses []wire.Loss
}

func (e *recordingEmitter) Emit(r *engine.Record)  { e.rows = append(e.rows, string(r.Data)) }
func (e *recordingEmitter) RecordLoss(l wire.Loss) { e.losses = append(e.losses, l) }
func (e *recordingEmitter) CountLoss(l wire.Loss)  { e.RecordLoss(l) }
func (*recordingEmitter) MarkWindow(wire.Span)     {}

func (*recordingEmitter) MarkOutputIncomplete(int64) {}

// compileBuiltin takes parameters as NAME=VALUE.
func compileBuiltin(t *testing.T, artifact string, stageCount int, parameters ...string) *engine.Pipeline {
	t.Helper()
	assignment := workerapi.Assignment{NumStages: stageCount}
	for _, parameter := range parameters {
		name, value, _ := strings.Cut(parameter, "=")
		assignment.Parameters = append(assignment.Parameters, api.Pair{Name: name, Value: value})
	}
	declare := func(j *job.Job) { declarations[artifact](j) }
	pipeline, _, err := jobbridge.Compile(declare, assignment, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return pipeline
}

func TestKafkaSource_EmitsObjectsOnOneLineAndCountsTheRest(t *testing.T) {
	pipeline := compileBuiltin(t, api.KafkaSourceArtifact, 1, "kafka.brokers=127.0.0.1:1", "kafka.topic=events")
	var out recordingEmitter
	operator := pipeline.Operators[0].Open(&out)
	for _, value := range []string{"{\"a\":\n1}", "[1]", `{"a":`, "text"} {
		operator.Process(&engine.Record{Data: []byte(value)})
	}
	if len(out.rows) != 1 || strings.Contains(out.rows[0], "\n") || !json.Valid([]byte(out.rows[0])) {
		t.Errorf("the rows are %q, expected one object on one line", out.rows)
	}
	if len(out.losses) != 3 || out.losses[0].Reason != wire.InvalidEvent {
		t.Errorf("the losses are %v, expected three invalid events", out.losses)
	}
	if pipeline.Mask == nil {
		t.Error("the pipeline has no mask")
	}
}

func TestDelayOperator_TakesConfiguredTimePerEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipeline := compileBuiltin(t, api.SyntheticArtifact, 3, "waitMs=0,2.5")
		for i, expected := range []time.Duration{0, 250 * time.Millisecond, 0} {
			var out recordingEmitter
			operator, startTime := pipeline.Operators[i].Open(&out), time.Now()
			for range 100 {
				operator.Process(&engine.Record{})
			}
			if elapsed := time.Since(startTime); elapsed != expected || len(out.rows) != 100 {
				t.Errorf("stage %d took %v for %d events, expected %v for 100", i+1, elapsed, len(out.rows), expected)
			}
		}
	})
}

func TestMQLPlan_RoutesByQueryShape(t *testing.T) {
	for query, expected := range map[string][]engine.Route{
		"select a where a > 1":                                    {engine.Spread},
		"select count(*) window 1s":                               {engine.Single},
		"select k, count(*) window 1s group by k":                 {engine.ByGroup},
		"select k, count(*) as n window 1s group by k order by n": {engine.ByGroup, engine.Single},
		"select a window 1s order by a limit 3":                   {engine.Single},
		"select a limit 3":                                        {engine.Single},
		"select k, count(*) window |10| group by k":               {engine.Single},
		"select * from a join b 1s on k":                          {engine.Single},
	} {
		var routes []engine.Route
		for _, operator := range compileBuiltin(t, api.MQLArtifact, 2, "query="+query).Operators[1:] {
			routes = append(routes, operator.Route)
			if operator.Stage != 2 {
				t.Errorf("%s: an operator after the first is in stage %d, expected 2", query, operator.Stage)
			}
		}
		if !slices.Equal(routes, expected) {
			t.Errorf("%s: the routes are %v, expected %v", query, routes, expected)
		}
	}
}

func TestMQL_SetsMemoryLimitAboveWindowLimit(t *testing.T) {
	for parameter, expectedMiB := range map[string]int64{"maxMemoryMB=16": 80, "maxMemoryMB=1000": 1500} {
		if limit := compileBuiltin(t, api.MQLArtifact, 2, "query=select *", parameter).MemoryLimit; limit != expectedMiB<<20 {
			t.Errorf("%s gives a limit of %d MiB, expected %d", parameter, limit>>20, expectedMiB)
		}
	}
}

func TestReaderOperator_CountsEventsOfCorruptPane(t *testing.T) {
	var out recordingEmitter
	operator := compileBuiltin(t, api.MQLArtifact, 2, "query=select count(*) window 1s").Operators[0].Open(&out)
	operator.Process(&engine.Record{Time: 500, Pane: &wire.Pane{Time: 500, Events: 7, Chunk: []byte{0xff, 0xff}}})
	if len(out.losses) != 1 || out.losses[0].Reason != wire.InvalidEvent || out.losses[0].Count != 7 {
		t.Errorf("the losses are %v, expected 7 invalid events", out.losses)
	}
}
