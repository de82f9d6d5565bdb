package mql_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/mql"
)

func TestEvaluator_AnomalyEstimateRestartsAtFirstCompleteWindow(t *testing.T) {
	ev, rows := newEvaluator(t, "select sum(v) as s window 1s anomaly mad s 1 2", mql.Options{Live: true})
	ev.SetStartTime(900)
	for i, v := range []int{10, 100, 100, 300} {
		addEvents(t, ev, int64(i)*1000+950, fmt.Sprintf(`{"v":%d}`, v))
	}
	ev.AdvanceWatermark(4000)
	isAnomalous := func(row string) bool { return strings.Contains(row, `"anomalous":true`) }
	if index := slices.IndexFunc(*rows, isAnomalous); index != 3 {
		t.Errorf("the rows are %q; expected only the last to be anomalous", *rows)
	}
}

func TestEvaluator_EmitsMarkerWhenHavingRemovesUncertainAnomaly(t *testing.T) {
	const query = "select k, sum(v) as s window |1| group by k anomaly mad s 10 2 having anomalous == true"
	ev, rows := newEvaluator(t, query, mql.Options{Live: true, Markers: true})
	ev.MarkHistoryLost()
	addEvents(t, ev, 0, slices.Repeat([]string{`{"k":1,"v":100}`}, 20)...)
	// 100 is anomalous for the estimates 0, 10, 20, 30 and 40.
	if expected := slices.Repeat([]string{`{"@partial":true}`}, 5); !slices.Equal(*rows, expected) {
		t.Errorf("the rows are %q, expected %q", *rows, expected)
	}
}

func TestEvaluator_MergeEstimatesRefusesTruncatedChunk(t *testing.T) {
	const query = "select k, sum(v) as s window |1| group by k anomaly mad s 1 2"
	source, _ := newEvaluator(t, query, mql.Options{Live: true})
	addEvents(t, source, 0, `{"k":1,"v":100}`)
	var chunk []byte
	source.TakeEstimates(func(taken []byte) { chunk = slices.Clone(taken) })
	if len(chunk) == 0 || source.UsedBytes() != 0 {
		t.Fatalf("the chunk is %x, and %d bytes are still charged", chunk, source.UsedBytes())
	}
	for length := 1; length <= len(chunk); length++ {
		destination, _ := newEvaluator(t, query, mql.Options{Live: true})
		if err := destination.MergeEstimates(chunk[:length]); (err == nil) != (length == len(chunk)) {
			t.Errorf("%d of %d bytes gave the error %v", length, len(chunk), err)
		}
	}
}
