package filequery

import (
	"slices"
	"strings"

	"github.com/mantid-io/mantid/mql"
	"github.com/mantid-io/mantid/mql/inspect"
)

// timeFieldWarning warns once that a query depends on time and has no --time-field, and names the fields that hold
// timestamps. It does not wait for the end of the input, which a pipe may never reach.
type timeFieldWarning struct {
	isPending  bool
	notice     func(string)
	eventCount int
	candidates []string
	// effects has a clause for each part of the query that depends on time.
	effects []string
}

const rateSampleEffect = "the rate sample counts seconds of reading, not of the events' times"

func newTimeFieldWarning(q *mql.Query, timeField string, notice func(string)) *timeFieldWarning {
	w := &timeFieldWarning{notice: notice}
	uses := q.TimeUses()
	if uses.Join {
		w.effects = append(w.effects, "the join ignores its time bound and pairs events however far apart")
	}
	if uses.RateSample {
		w.effects = append(w.effects, rateSampleEffect)
	}
	if uses.Tick {
		w.effects = append(w.effects, "tick() is the time of reading")
	}
	if uses.Window {
		w.effects = append(w.effects, "all events are in one window")
	}
	w.isPending = timeField == "" && len(w.effects) > 0
	return w
}

func (w *timeFieldWarning) addEvent(event []byte) {
	const maxEvents, maxCandidates = 100, 8
	inspect.WalkFields(event, func(keys []string, _ mql.Kinds, value []byte) {
		if len(w.candidates) < maxCandidates && !slices.Contains(keys, "*") && inspect.IsTimestamp(value) {
			w.candidates = append(w.candidates, inspect.FormatPath(keys))
		}
	})
	w.eventCount++
	if len(w.candidates) > 0 || w.eventCount == maxEvents {
		w.flush()
	}
}

func (w *timeFieldWarning) flush() {
	if !w.isPending || w.eventCount == 0 {
		return
	}
	w.isPending = false
	advice := "no field of the first events looks like a time"
	if len(w.candidates) > 0 {
		advice = "these fields look like times: " + strings.Join(w.candidates, ", ")
	}
	w.notice("there is no --time-field, so " + strings.Join(w.effects, ", and ") + "; " + advice)
}
