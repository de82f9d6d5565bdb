package mql

import "github.com/mantid-io/mantid/mql/internal/legacy"

// LegacyPlan divides a query's matching between a publisher whose MQL has no expressions, and the worker that it sends
// to. Such a publisher would evaluate the original by other rules.
type LegacyPlan struct {
	// Text is the publisher's query. It accepts every event that the original does, and sends the fields that the
	// original references. It is no summary. If the original has functions or operators that the publisher lacks, Text is
	// one that it refuses.
	Text string
	// Residual completes the matching. It samples only if Text does not.
	Residual *Query
}

// PlanForLegacyPublisher returns the [LegacyPlan] of q.
func (q *Query) PlanForLegacyPublisher() LegacyPlan {
	text, residual := legacy.Translate(q.plan)
	return LegacyPlan{text, &Query{residual, q.fields}}
}
