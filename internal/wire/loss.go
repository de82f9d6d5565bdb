package wire

import (
	"fmt"
	"iter"
	"maps"
	"slices"
)

// Reason says why events were lost.
type Reason string

// The reasons. Events that were "not evaluated" might not have matched.
const (
	QueueFull     Reason = "publisher_queue_full"
	InvalidEvent  Reason = "invalid_event"
	InputGap      Reason = "input_gap"
	WorkerSlow    Reason = "worker_slow"
	QueryRefused  Reason = "query_refused"
	PublisherGone Reason = "publisher_gone"
	PublisherAway Reason = "publisher_away"
	PublisherSlow Reason = "publisher_slow"
	ConsumerSlow  Reason = "consumer_slow"
	WorkerGone    Reason = "worker_gone"
	WorkerStalled Reason = "worker_stalled"
	QueryCostly   Reason = "query_too_costly"
	OverBudget    Reason = "over_budget"
	ClockSkew     Reason = "clock_skew"
	MaskedField   Reason = "masked_field"
	StageGone     Reason = "stage_gone"
	Panic         Reason = "panic"
	Late          Reason = "late"
	OverLimit     Reason = "over_limit"
	SinkFailed    Reason = "sink_failed"
	JobSlow       Reason = "job_slow"
)

// Each explanation follows a count, so it must fit both one event and several.
var explanations = map[Reason]string{
	QueueFull:     "not evaluated, because an application published faster than it could match",
	InvalidEvent:  "not evaluated, because the JSON could not be read or was past a limit",
	InputGap:      "a publisher or a job could not read part of its input",
	WorkerSlow:    "dropped by an application, because no Source Job worker kept up",
	QueryRefused:  "an application cannot run the query",
	PublisherGone: "an application's connection broke, or it is out of reach",
	PublisherAway: "an application had no worker to send to",
	PublisherSlow: "an application has not confirmed the query, or has stalled",
	ConsumerSlow:  "dropped, because this consumer reads too slowly",
	WorkerGone:    "the connection to a worker broke",
	WorkerStalled: "a worker stalled",
	QueryCostly:   "not evaluated, because the query took too much of an application's time",
	OverBudget:    "left out by an application, to keep within its budget; narrow or sample the query",
	ClockSkew:     "another worker's clock is ahead, and an application follows it",
	MaskedField:   "the query groups, counts, joins or samples by a field whose values are masked, and so all alike",
	StageGone:     "lost between the job's workers",
	Panic:         "the job's code panicked",
	Late:          "came after the window had closed",
	OverLimit:     "left out, because a window passed the limit on groups or memory",
	SinkFailed:    "not taken by the sink",
	JobSlow:       "dropped, because the job did not keep up",
}

// MaskedFieldLoss reports that a query needs to tell the values of a masked field apart. eventCount is how many events
// were dropped for that, or 0 if they were counted as one value.
func MaskedFieldLoss(field string, eventCount int64) Loss {
	return Loss{Reason: MaskedField, Count: eventCount, Detail: field, Matched: true}
}

// SkippedLoss reports events that a matcher could not judge: their sticky sample's key maskedField is masked or, if that
// is empty, a result in their condition was too large.
func SkippedLoss(maskedField string, eventCount int64) Loss {
	if maskedField != "" {
		return MaskedFieldLoss(maskedField, eventCount)
	}
	return Loss{Reason: InvalidEvent, Count: eventCount, Detail: "a function's result is over the limit on an event"}
}

// IsOverload reports whether events lost for this reason were dropped because their consumer was too slow.
func (r Reason) IsOverload() bool { return r == JobSlow || r == ConsumerSlow || r == WorkerSlow }

// Reasons returns all the reasons that this version defines. Counters start with each at 0, or Prometheus would miss
// the first loss.
func Reasons() iter.Seq[Reason] { return maps.Keys(explanations) }

// IsKnown reports whether this version defines the reason.
func (r Reason) IsKnown() bool { return explanations[r] != "" }

// String says in one line what was lost and why.
func (l Loss) String() string {
	explanation := explanations[l.Reason]
	if explanation == "" {
		explanation = fmt.Sprintf("%.60q", string(l.Reason))
	}
	if l.Detail != "" {
		explanation += fmt.Sprintf(" (%.200q)", l.Detail)
	}
	if l.Count == 0 && l.Reason == MaskedField {
		return "rows are partial: " + explanation
	}
	if l.Count == 0 {
		return "events may be missing: " + explanation
	}
	if l.Count == 1 {
		return "1 event: " + explanation
	}
	return fmt.Sprintf("%d events: %s", l.Count, explanation)
}

// Losses holds losses until they can be reported, at most one count and one gap for each reason.
type Losses []Loss

// Add merges a loss into the one with its reason. A gap of unknown size never merges with a counted loss, which would
// be mistaken for its size.
func (ls *Losses) Add(l Loss) {
	i := slices.IndexFunc(*ls, func(existing Loss) bool {
		return existing.Reason == l.Reason && existing.Matched == l.Matched && (existing.Count == 0) == (l.Count == 0)
	})
	if i < 0 {
		*ls = append(*ls, l)
		return
	}
	existing := &(*ls)[i]
	existing.Count, existing.From, existing.To = existing.Count+l.Count, min(existing.From, l.From), max(existing.To, l.To)
}
