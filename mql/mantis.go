package mql

import "github.com/mantid-io/mantid/mql/internal/mantis"

// MantisKeys returns the top-level keys that Mantis's publisher sets on each event after matching it. They overwrite
// the application's own.
func MantisKeys() []string { return mantis.OverwrittenKeys() }

// MantisPlan divides a query's sample and where clauses between Mantis's Java publisher and the worker that it
// posts to.
type MantisPlan struct {
	// Texts holds a query in Mantis's dialect for each stream. It accepts every event that the original does, and sends
	// the fields that the original references.
	Texts map[string]string
	// Residual completes the matching, on the masked event without its [MantisKeys]. It samples only if Texts do not.
	Residual *Query
	// Warning, unless it is empty, says why the result will be incomplete.
	Warning string
}

// PlanForMantis plans q for Mantis's publisher, so that no value that mask covers decides which events are sent.
func (q *Query) PlanForMantis(mask *Mask) MantisPlan {
	p := mantis.NewPlan(q.plan, mask.rules())
	return MantisPlan{p.Texts, &Query{p.Residual, q.fields}, p.Warning}
}
