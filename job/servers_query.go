package job

import (
	"time"

	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// serverQuery is a query as one connection to a server runs it.
type serverQuery struct {
	// text is what the server evaluates.
	text string
	// residual completes an [mql.LegacyPlan]. It is nil if text is the original query.
	residual *mql.Matcher
}

func newServerQuery(query *mql.Query, hasExpressions bool) serverQuery {
	if hasExpressions {
		return serverQuery{text: query.String()}
	}
	plan := query.PlanForLegacyPublisher()
	return serverQuery{plan.Text, mql.NewIndex([]*mql.Query{plan.Residual}).NewMatcher(nil, nil)}
}

// accepts reports whether an event from the server matches the query. It leaves an invalid one for the job to report.
func (q serverQuery) accepts(event []byte) bool {
	if q.residual == nil {
		return true
	}
	matches, err := q.residual.Match(event, time.Now().UnixMilli())
	return err != nil || len(matches) > 0
}

// takeLosses reports the events that accepts could not judge since the last call.
func (q serverQuery) takeLosses(report func(wire.Loss)) {
	if q.residual != nil {
		q.residual.TakeSkipped(func(_ int, field string, eventCount int64) { report(wire.SkippedLoss(field, eventCount)) })
	}
}
