package kafka

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
)

// However records are read, checkpointed and released, a commit never passes one at or after the acknowledged
// watermark.
func TestPartition_NeverCommitsUnacknowledgedRecord(t *testing.T) {
	for seed := range uint64(30) {
		r := rand.New(rand.NewPCG(seed, 0))
		p, _ := restorePartition(0, "run", 0, "", time.Time{})
		var times []int64
		ackedWatermark := int64(0)
		for step := range int64(3000) {
			times = append(times, step+r.Int64N(50))
			p.position, p.maxTime = int64(len(times)), max(p.maxTime, times[step])
			p.addCheckpoint()
			if r.IntN(100*int(seed)+1) > 0 {
				continue
			}
			ackedWatermark = max(ackedWatermark, step-r.Int64N(200))
			p.committed = p.takeCommittableOffset(ackedWatermark)
			if r.IntN(4) == 0 {
				var ok bool
				p, ok = restorePartition(0, "run", p.committed, p.encodeMetadata("run", true), time.Time{})
				if !ok || p.position != int64(len(times)) {
					t.Fatalf("seed %d: it resumed at %d of %d", seed, p.position, len(times))
				}
			}
			for offset, at := range times[:p.committed] {
				if at >= ackedWatermark {
					t.Fatalf("seed %d: record %d, of time %d, is committed at %d", seed, offset, at, ackedWatermark)
				}
			}
		}
		if got := p.takeCommittableOffset(1 << 40); got != 3000 {
			t.Errorf("seed %d: in the end %d are committed", seed, got)
		}
	}
}

func TestRestorePartition_ResumesAtReleasedPosition(t *testing.T) {
	old := &partition{position: 70, maxTime: 5}
	for name, c := range map[string]struct {
		runID, metadata string
		position        int64
		ok              bool
	}{
		"released by this run": {"a", old.encodeMetadata("a", true), 70, true},
		"taken from this run":  {"a", old.encodeMetadata("a", false), 40, false},
		"after a failure":      {"b", old.encodeMetadata("a", true), 40, true},
		"another program's":    {"a", "not json", 40, true},
	} {
		if p, ok := restorePartition(0, c.runID, 40, c.metadata, time.Time{}); p.position != c.position || ok != c.ok {
			t.Errorf("%s: at %d, %v", name, p.position, ok)
		}
	}
	between, _ := restorePartition(0, "b", 40, old.encodeMetadata("a", true), time.Time{})
	if back, ok := restorePartition(0, "a", 40, between.encodeMetadata("b", true), time.Time{}); !ok ||
		back.position != 70 {
		t.Errorf("back from another version, it is at %d", back.position)
	}
}

func TestPartition_AdvancesWatermark(t *testing.T) {
	const start, minute = 1_000_000, 60_000
	type step struct {
		// The partition reads recordTimes at now. Its leader gives end, unless that is unknownOffset.
		now, end    int64
		recordTimes []int64
		expected    int64
		isIdle      bool
	}
	for name, steps := range map[string][]step{
		"unread records hold windows": {
			{start + minute, 2, nil, engine.NoTime, false},
			{start + 2*minute, 2, []int64{7000}, 6000, false},
			{start + 3*minute, 2, nil, 6000, false},
		},
		"a quiet partition follows the clock": {
			{start, 1, []int64{7000}, 6000, false},
			{start + 3000, 1, nil, 6000, false},
			{start + 5000, 1, nil, 11_000, true},
		},
		"an unreachable partition is not quiet": {
			{start, 1, []int64{7000}, 6000, false},
			{start + minute, unknownOffset, nil, 6000, false},
			{start + 2*minute, 1, nil, 6000, false},
		},
		"an idle partition's time stops while it is unreachable": {
			{start, 1, []int64{7000}, 6000, false},
			{start + 3000, 1, nil, 6000, false},
			{start + 5000, 1, nil, 11_000, true},
			{start + minute, unknownOffset, nil, 11_000, true},
		},
		"a future record does not skip a backlog": {
			{start, 4, []int64{7000, start + minute}, 6000, false},
			{start + 2*minute, 4, []int64{8000, 9000}, 8000, false},
		},
		"a producer whose clock is ahead moves time with the worker's": {
			{start, 1, []int64{start + minute}, start - 1000, false},
			{start + 5000, 2, []int64{start + minute + 5000}, start + 4000, false},
		},
	} {
		p, _ := restorePartition(0, "run", 0, "", time.UnixMilli(start))
		for i, s := range steps {
			now := time.UnixMilli(s.now)
			for _, recordTime := range s.recordTimes {
				p.position, p.lastActiveTime = p.position+1, now
				p.observeTime(recordTime, s.now)
			}
			if s.end != unknownOffset {
				p.applyBounds(bounds{end: s.end, listedAt: now})
			}
			if got := p.advanceWatermark(now, time.Second, 5*time.Second); got.Watermark != s.expected || got.Idle != s.isIdle {
				t.Errorf("%s: step %d gave %+v, expected %+v", name, i, got, s)
			}
		}
	}
}

func TestPartition_PositionFollowsLogBounds(t *testing.T) {
	for name, c := range map[string]struct {
		committed                       int64
		startsAtEnd                     bool
		bounds                          bounds
		expectedOffset, expectedExpired int64
	}{
		"within the log":      {5, false, bounds{start: 2, end: 10}, 5, 0},
		"emptied":             {5, false, bounds{start: 10, end: 10}, 10, 5},
		"compacted":           {5, false, bounds{end: 10, gap: offsetRange{5, 10}}, 10, 0},
		"before a gap":        {4, false, bounds{end: 10, gap: offsetRange{5, 10}}, 4, 0},
		"no commit, earliest": {unknownOffset, false, bounds{start: 2, end: 10}, 2, 0},
		"no commit, latest":   {unknownOffset, true, bounds{start: 2, end: 10}, 10, 0},
	} {
		p, _ := restorePartition(0, "run", c.committed, "", time.Time{})
		p.startsAtEnd, c.bounds.listedAt = c.startsAtEnd, time.Unix(1, 0)
		expiredCount := p.applyBounds(c.bounds)
		offset := p.takeCommittableOffset(0)
		if p.position != c.expectedOffset || offset != p.position || expiredCount != c.expectedExpired {
			t.Errorf("%s: position %d, commit %d, %d expired", name, p.position, offset, expiredCount)
		}
	}
}

func TestPartition_DoesNotCommitPastTruncation(t *testing.T) {
	p, _ := restorePartition(0, "run", 50, "", time.Time{})
	p.position, p.maxTime = 70, 5
	p.addCheckpoint()
	p.rewind(20)
	if offset := p.takeCommittableOffset(6); offset != 20 {
		t.Errorf("offset %d may be committed, expected 20", offset)
	}
}

func TestPartition_DetectsRepeatByLeaderEpoch(t *testing.T) {
	p, _ := restorePartition(0, "run", 10, "", time.Time{})
	if p.isRepeat(0, 0, 0) {
		t.Error("a record is a repeat before any has been read")
	}
	p.recordRead(10, 3, 1000)
	for _, c := range []struct {
		offset, timestamp int64
		leaderEpoch       int32
		expected          bool
	}{{10, 1000, 3, true}, {4, 900, 2, true}, {11, 1000, 3, false}, {10, 1000, 4, false}, {0, 2000, 0, false}} {
		if p.isRepeat(c.offset, c.leaderEpoch, c.timestamp) != c.expected {
			t.Errorf("%+v gave the opposite", c)
		}
	}
}
