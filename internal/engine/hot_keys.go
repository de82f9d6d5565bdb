package engine

import (
	"bytes"
	"fmt"
	"math"

	"github.com/mantid-io/mantid/internal/wire"
)

// keySkew describes the distribution of a keyed worker's events.
type keySkew struct {
	// activeGroupCount is the key groups that have had an event in about the last minute.
	activeGroupCount int
	// hotShare is the fraction of events in the busiest key group, or 0 while events are too few to estimate it.
	hotShare float64
	// hotName names that group's most frequent key.
	hotName string
}

// hotKeyDetector finds a keyed worker's busiest key group by decaying counts, and that group's most frequent key by a
// Boyer-Moore majority vote.
type hotKeyDetector struct {
	eventCounts   [KeyGroups]float64
	lastDecayTime int64
	hotGroup      int
	candidateKey  []byte
	voteCount     int
}

func (d *hotKeyDetector) add(record *Record) {
	const maxVoteCount = 1000
	d.eventCounts[record.Group]++
	if record.Group != d.hotGroup {
		return
	}
	switch {
	case bytes.Equal(record.Key, d.candidateKey):
		d.voteCount = min(d.voteCount+1, maxVoteCount)
	case d.voteCount == 0:
		d.candidateKey = append(d.candidateKey[:0], record.Key...)
	default:
		d.voteCount--
	}
}

func (d *hotKeyDetector) isDecayDue(now int64) bool {
	return now-d.lastDecayTime >= wire.HeartbeatInterval.Milliseconds()/2
}

// decay reduces the counts by a tenth for each second since its last call, and returns the skew of the owned groups.
func (d *hotKeyDetector) decay(now int64, owns func(group int) bool) (skew keySkew) {
	const minGroupCount, minTotalCount = 0.002, 15
	factor := math.Pow(0.9, float64(min(now-d.lastDecayTime, 1000))/1000)
	d.lastDecayTime = now
	totalCount, hotGroup := 0.0, d.hotGroup
	for group := range d.eventCounts {
		d.eventCounts[group] *= factor
		if d.eventCounts[group] < minGroupCount || !owns(group) {
			d.eventCounts[group] = 0
			continue
		}
		skew.activeGroupCount++
		totalCount += d.eventCounts[group]
		if d.eventCounts[group] > d.eventCounts[hotGroup] {
			hotGroup = group
		}
	}
	if hotGroup != d.hotGroup {
		d.hotGroup, d.candidateKey, d.voteCount = hotGroup, d.candidateKey[:0], 0
	}
	if totalCount < minTotalCount {
		return skew
	}
	skew.hotShare, skew.hotName = d.eventCounts[hotGroup]/totalCount, fmt.Sprintf("key %.60q", d.candidateKey)
	if len(d.candidateKey) == 0 {
		skew.hotName = fmt.Sprint("key group ", hotGroup)
	}
	return skew
}
