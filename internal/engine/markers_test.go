package engine

import (
	"slices"
	"testing"

	"github.com/mantid-io/mantid/internal/wire"
)

type noopOperator struct{ Stateless }

func (noopOperator) Process(*Record) {}

func TestMarkerSelector_MarksAPartialWindowThatClosesWithoutAPartialRow(t *testing.T) {
	pipeline := &Pipeline{Windows: Windows{Size: 20, Slide: 10}}
	last := &task{
		run: &pipelineRun{pipeline: pipeline}, spec: OperatorSpec{Route: ByGroup, ClosesWindows: true},
		operator: noopOperator{}, aligner: newBarrierAligner(), losses: newLossTracker(pipeline, 105),
		watermark: NoTime,
	}
	selector := newMarkerSelector(pipeline)
	expectMarkers := func(watermark int64, expectedStarts ...int64) {
		t.Helper()
		last.advanceWatermark(watermark)
		var starts []int64
		for _, window := range selector.takeDueWindows(&last.losses.pending, watermark, false) {
			starts = append(starts, window.From)
		}
		if !slices.Equal(starts, expectedStarts) {
			t.Errorf("at %d the markers start at %v, expected %v", watermark, starts, expectedStarts)
		}
	}
	last.markIncomplete(105)
	expectMarkers(110, 90)
	expectMarkers(119)
	expectMarkers(200, 100)

	last.markIncomplete(210)
	selector.flaggedWindows[wire.Span{From: 200, To: 220}] = true
	expectMarkers(300, 190, 210)

	last.MarkWindow(wire.Span{From: 300, To: 320}) // as an earlier operator does
	expectMarkers(319)
	expectMarkers(320, 300)

	last.aligner.emittedBefore = 330
	last.markIncomplete(330)
	expectMarkers(400, 330)

	last.spec.Route = Single // another worker owns the only key group
	last.markIncomplete(410)
	expectMarkers(500)
	if pending := last.losses.pending.partialWindows; len(selector.flaggedWindows) > 0 || len(pending) > 0 {
		t.Errorf("closed windows are retained: %v and %v", selector.flaggedWindows, pending)
	}
}

func TestMarkerSelector_MarksMissingOutputOfCountWindowsAtIntervals(t *testing.T) {
	counted, stateless := newMarkerSelector(&Pipeline{HasCountWindows: true}), newMarkerSelector(&Pipeline{})
	for _, step := range []struct {
		missingUntil int64
		expected     []wire.Span
	}{{1000, []wire.Span{{}}}, {1100, nil}, {1000 + outageMarkerMillis, []wire.Span{{}}}} {
		missing := wire.Span{From: 1, To: step.missingUntil}
		if due := counted.takeDueWindows(&lossReport{missing: missing}, 0, false); !slices.Equal(due, step.expected) {
			t.Errorf("output missing until %d marks %v, expected %v", step.missingUntil, due, step.expected)
		}
		if due := stateless.takeDueWindows(&lossReport{missing: missing}, 0, false); len(due) > 0 {
			t.Errorf("a job without windows marks %v", due)
		}
	}
}

func TestMarkerSelector_DefersCountWindowMarkerWithinInterval(t *testing.T) {
	selector := newMarkerSelector(&Pipeline{HasCountWindows: true})
	for _, step := range []struct {
		missingUntil, watermark int64
		isDraining              bool
		expectedCount           int
	}{
		{1000, 1000, false, 1}, {2000, 2000, false, 0}, {0, 5999, false, 0}, {0, 6000, false, 1}, {0, 20_000, false, 0},
		{21_000, 21_000, false, 1}, {22_000, 22_000, false, 0}, {0, 22_100, true, 1},
	} {
		report := lossReport{missing: wire.Span{To: step.missingUntil}}
		if due := selector.takeDueWindows(&report, step.watermark, step.isDraining); len(due) != step.expectedCount {
			t.Errorf("at %d the markers are %v, expected %d", step.watermark, due, step.expectedCount)
		}
	}
}
