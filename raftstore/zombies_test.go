package raftstore

import (
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/wire"
)

func TestZombieIntake_IsRecordedOnce(t *testing.T) {
	s := NewState()
	id := mustApply(t, s, newCreateCluster("Shop"), newSubmit(api.SubmitRequest{Name: "Shop"}))
	old := newRegister(id, 0, "a", "old", api.PhaseStarted)
	mustApply(t, s, old)
	report := func(at int64, span ...wire.Span) (hasChange bool) {
		reg := *old.Register
		reg.IntakeSpans = span
		intake := s.Jobs[id].FindZombieIntake(reg)
		if intake != nil {
			mustApply(t, s, Command{At: at, RecordZombieIntake: intake})
		}
		return intake != nil
	}
	if report(0, wire.Span{From: 1, To: 9}) {
		t.Error("a worker that holds its index is a zombie")
	}
	successor := newRegister(id, 0, "b", "new", api.PhaseStarted)
	successor.At = 100_000
	mustApply(t, s, successor)
	before, after := wire.Span{From: 1000, To: 90_000}, wire.Span{From: 500_000, To: 502_000}
	for i, step := range []struct {
		at        int64
		spans     []wire.Span
		hasChange bool
		expected  wire.Span
	}{
		{501_000, []wire.Span{before}, false, wire.Span{}},
		{501_500, []wire.Span{before, after}, true, after},
		{502_500, []wire.Span{before, after}, false, after},
		{503_000, []wire.Span{{From: 500_000, To: 503_000}}, true, wire.Span{From: 500_000, To: 503_000}},
		{900_000, []wire.Span{after, {From: 899_000, To: 900_000}}, true, wire.Span{From: 899_000, To: 900_000}},
	} {
		if hasChange := report(step.at, step.spans...); hasChange != step.hasChange ||
			s.Jobs[id].ZombieSpan != step.expected {
			t.Errorf("step %d: hasChange is %v, and the job has %v; expected %v and %v",
				i, hasChange, s.Jobs[id].ZombieSpan, step.hasChange, step.expected)
		}
	}
}
