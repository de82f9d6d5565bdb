package filequery

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/suggest"
	"github.com/mantid-io/mantid/mql"
	"github.com/mantid-io/mantid/mql/inspect"
)

// hintCollector gathers the input of [api.Completeness.Explain], which says why a query has few or no results.
type hintCollector struct {
	query       *mql.Query
	evaluator   *mql.Evaluator
	observation *mql.Observation
	matcher     *mql.Matcher
	// fieldNames are the dotted names in the inspected events, in the order of their first use.
	fieldNames  []string
	isFieldName map[string]bool
}

func newHintCollector(q *mql.Query, ev *mql.Evaluator) *hintCollector {
	h := &hintCollector{query: q, evaluator: ev, isFieldName: map[string]bool{}}
	h.matcher = mql.NewIndex([]*mql.Query{q}).NewMatcher(nil, nil)
	h.observation = ev.Observe(h.inspectEvent)
	return h
}

func (h *hintCollector) inspectEvent(event []byte) {
	const maxFieldNames = 1024
	_, _ = h.matcher.Match(event, 0) // the evaluator has validated it, and only the fields' types matter
	inspect.WalkFields(event, func(keys []string, _ mql.Kinds, _ []byte) {
		if len(h.fieldNames) == maxFieldNames || slices.Contains(keys, "*") {
			return
		}
		if name := strings.Join(keys, "."); !h.isFieldName[name] {
			h.isFieldName[name] = true
			h.fieldNames = append(h.fieldNames, name)
		}
	})
}

// explain is for a query that has seen all events.
func (h *hintCollector) explain() []string {
	o := h.observation
	notes := h.explainMissingStreams()
	// The fields of a missing stream are missing too, which needs no further hint.
	if o.Evaluated == 0 || len(notes) > 0 && h.query.Joins() {
		return notes
	}
	c := api.Completeness{
		Evaluated: o.Evaluated, Matched: o.Matched, SampledOut: o.SampledOut, Delivered: o.Matched - o.SampledOut,
	}
	unseen, found := h.evaluator.UnseenFields(), h.matcher.AppendFieldKinds(nil, 0)
	for i, f := range h.query.Fields() {
		use := api.FieldUse{
			Name: f.Name, Found: found[i].Names(), Compared: f.Compared.Names(),
			Numeric: f.NeedsNumber(found[i]), Sorted: f.IsSortKey, Pattern: f.WholeTextPattern,
		}
		if found[i] == 0 {
			use.Near = suggest.Field(f.Name, h.fieldNames)
		}
		if use.Near != "" {
			unseen = slices.DeleteFunc(unseen, func(name string) bool { return name == f.Name })
		}
		c.Fields = append(c.Fields, use)
	}
	if emptyJoin := h.evaluator.ExplainEmptyJoin(); emptyJoin != "" {
		notes = append(c.ExplainFields(), emptyJoin) // no event has reached the where clause
	} else {
		notes = append(notes, c.Explain()...)
	}
	if len(unseen) > 0 {
		const advice = "check the spelling, and put strings in quotes"
		notes = append(notes, fmt.Sprintf("no event has a value for %s: %s", strings.Join(unseen, ", "), advice))
	}
	return notes
}

// explainMissingStreams names the query's streams that no event's --stream-field has.
func (h *hintCollector) explainMissingStreams() (notes []string) {
	seen := h.observation.Streams
	if len(seen) == 0 {
		return nil
	}
	for _, stream := range h.query.Streams() {
		if seen[stream] {
			continue
		}
		note := fmt.Sprintf("No event's --stream-field names the stream `%s`", stream)
		if nearest := suggest.Nearest(stream, slices.Sorted(maps.Keys(seen))); nearest != "" {
			note += fmt.Sprintf("; there is `%s`", nearest)
		}
		notes = append(notes, note+".")
	}
	return notes
}
