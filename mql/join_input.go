package mql

import (
	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/join"
	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/projection"
)

// joinInput reduces what a joiner buffers: it leaves out events that cannot meet the where clause, and fields that the
// query does not reference.
type joinInput struct {
	leftFilter join.LeftFilter
	// projector is nil if the query needs whole events, or if publishers have projected them.
	projector *projection.Projector
	builder   projection.Builder
	// event is a copy, since each joined event overwrites the buffers of the environment.
	event []byte
}

// compile leaves the builder to the caller, who must freeze the tree first.
func (in *joinInput) compile(c *expr.Compiler, q *plan.Query, isLive bool) {
	// A rate sample counts the joined events that fail the where clause, and in a file they delimit the empty windows.
	hasEmptyWindows := !isLive && q.IsSummary && len(q.GroupBy) == 0 && q.HasWindow()
	if q.Sample == nil && !hasEmptyWindows {
		in.leftFilter = join.CompileLeftFilter(c, q.Where)
	}
	if !isLive && !q.Referenced.NeedsWholeEvent {
		in.projector = new(projection.Projector)
		in.projector.AddQuery(c.Tree, &q.Referenced)
		in.projector.Freeze()
	}
}

// add passes the current event of env to joiner. It filters nothing before the first pair, so that an empty result is
// not blamed on the join's key.
func (in *joinInput) add(joiner *join.Joiner, env *expr.Env, stream string, eventTime int64) error {
	skipsLeft := joiner.HasPaired() && in.leftFilter.Rejects(env)
	if skipsLeft && !joiner.ReadsOnRight(stream) {
		return nil
	}
	event := env.Data
	if in.projector != nil {
		event = in.projector.Project(&in.builder, env, []int32{0})
	}
	if event == nil {
		event = []byte("{}")
	}
	in.event = append(in.event[:0], event...)
	return joiner.Add(stream, in.event, eventTime, skipsLeft)
}
