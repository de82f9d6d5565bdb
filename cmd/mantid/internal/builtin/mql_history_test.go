package builtin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/testing/enginesim"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// simulatedJob runs builtin:mql in two stages. It is its own sink, and keeps the rows that are no markers.
type simulatedJob struct {
	*enginesim.Cluster
	// value is the field v of the events, of which there is one every 50 ms.
	value int
	rows  []string
}

func (j *simulatedJob) Close() {}

func (j *simulatedJob) Send(_ context.Context, batch []engine.Output) error {
	for _, output := range batch {
		if !wire.IsMarker(output.JSON) {
			j.rows = append(j.rows, string(output.JSON))
		}
	}
	return nil
}

func (j *simulatedJob) newSource(w *enginesim.Worker) engine.Source {
	return engine.Source{Run: func(ctx context.Context, source *engine.SourceContext) error {
		source.MarkStarted()
		for ctx.Err() == nil && !w.HasExited {
			w.Sleep(50 * time.Millisecond)
			source.EmitBatch(func(emit func(*engine.Record)) {
				emit(&engine.Record{Data: fmt.Appendf(nil, `{"k":"a","v":%d}`, j.value)})
			})
		}
		return nil
	}}
}

// runWithReplacement returns the rows that follow the replacement of the last stage's worker, which either drains or
// crashes. At that time v rises from 100 to 300.
func runWithReplacement(t *testing.T, query string, isCrash bool) []string {
	j := &simulatedJob{value: 100}
	j.Cluster = enginesim.NewCluster(enginesim.Config{
		StageCount: 2,
		Build: func(w *enginesim.Worker, _ workerapi.Assignment) (*engine.Pipeline, error) {
			pipeline := compileBuiltin(t, api.MQLArtifact, 2, "query="+query)
			pipeline.Source, pipeline.Sink = j.newSource(w), j
			return pipeline, nil
		},
	})
	j.AddWorker(1)
	replaced := j.AddWorker(2)
	j.Run(3 * time.Second)
	j.AddWorker(2)
	j.Run(time.Second)
	if len(j.rows) == 0 || strings.Contains(j.rows[len(j.rows)-1], "@partial") {
		t.Errorf("%s: before the replacement the rows are %q; expected the last to be complete", query, j.rows)
	}
	j.rows, j.value = nil, 300
	if isCrash {
		replaced.Crash()
		replaced.Evict(0)
	} else {
		replaced.Drain()
	}
	j.Run(20 * time.Second)
	rows := j.rows
	if err := j.Stop(); err != nil {
		t.Error(err)
	}
	return rows
}

func isPartialRow(row string) bool { return strings.Contains(row, `"@partial":true`) }

func TestMQL_AnomalyIsExactOrPartialAfterWorkerIsReplaced(t *testing.T) {
	for _, query := range []string{
		"select v anomaly mad v 2 2",
		"select k, max(v) as v window 100ms group by k anomaly mad v 2 2",
	} {
		for _, isCrash := range []bool{false, true} {
			rows := slices.DeleteFunc(runWithReplacement(t, query, isCrash), func(row string) bool {
				return !strings.Contains(row, `"v":300`)
			})
			if len(rows) < 100 || isPartialRow(rows[len(rows)-1]) {
				t.Fatalf("%s, crash %t: got %q; expected 100 rows, and the last to be complete", query, isCrash, rows)
			}
			// In an uninterrupted run the estimate takes 25 rows from 100 to 150, and 300 is anomalous until then.
			for _, row := range rows[:20] {
				if isPartialRow(row) != isCrash || !isCrash && !strings.Contains(row, `"anomalous":true`) {
					t.Fatalf("%s, crash %t: got %s", query, isCrash, row)
				}
			}
		}
	}
}

func TestMQL_FlagsRowsThatMayExceedLimitAfterCrash(t *testing.T) {
	if rows := runWithReplacement(t, "select v limit 3", false); len(rows) > 0 {
		t.Errorf("after a drain got %q, expected no row", rows)
	}
	rows := runWithReplacement(t, "select v limit 3", true)
	if len(rows) != 3 || len(slices.DeleteFunc(slices.Clone(rows), isPartialRow)) > 0 {
		t.Errorf("after a crash got %q, expected 3 partial rows", rows)
	}
}
