package output

import (
	"bytes"

	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/projection"
	"github.com/mantid-io/mantid/mql/internal/scan"
	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// EventFormatter builds the rows of a query that is not a summary.
type EventFormatter struct {
	selectList *projection.SelectList // nil for a lone select *
	// keepsEvent makes selectList add to the event.
	keepsEvent bool
	builder    projection.Builder
	// groupKey identifies the anomaly estimate of an event.
	groupKey               expr.GroupKey
	key, extended, flagged []byte
}

// NewEventFormatter compiles q's select list. The tree of c must be empty. Call Freeze once that is frozen.
func NewEventFormatter(c *expr.Compiler, q *plan.Query) *EventFormatter {
	f := &EventFormatter{keepsEvent: q.SelectsAll}
	if len(q.Items) > 0 {
		f.selectList = projection.NewSelectList(c, q.Items)
	}
	f.groupKey = c.CompileGroupKey(q.GroupBy)
	return f
}

// Freeze prepares f for the frozen tree t.
func (f *EventFormatter) Freeze(t *scan.Tree) { f.builder = projection.NewBuilder(t) }

// FormatRow returns the row of the current event, which is valid until the next call. It updates w's anomaly estimate.
func (f *EventFormatter) FormatRow(w *Writer, env *expr.Env) []byte {
	row := env.Data
	if f.selectList != nil {
		row = f.selectList.BuildRow(&f.builder, env)
		if f.keepsEvent {
			f.extended = f.selectList.AppendExtendedEvent(f.extended[:0], row, env)
			row = f.extended
		}
	}
	if w.anomalies == nil {
		return row
	}
	f.key = f.groupKey.Append(f.key[:0], env)
	flag := w.anomalies.detect(string(f.key), env, false)
	env.Columns = append(env.Columns[:0], flag)
	f.flagged = append(appendAnomalyFlag(value.AppendUnclosed(f.flagged[:0], row), flag), '}')
	return f.flagged
}

// renameReservedMembers prefixes "_" to the members of row that are named "@window" or "@partial", until their
// names are unique. It returns row itself if that has no such member.
func renameReservedMembers(row value.Value) []byte {
	if !bytes.Contains(row, []byte(`"@`)) && !bytes.Contains(row, []byte(`\u0040`)) {
		return row
	}
	var scratch []byte
	hasMember := map[string]bool{}
	for c := row.Children(); c.Next(); {
		if name := c.Key.Unquote(&scratch); bytes.IndexByte(name, '@') >= 0 {
			hasMember[string(name)] = true
		}
	}
	newKeys := map[string]value.Value{}
	for _, reserved := range []string{syntax.WindowKey, syntax.PartialKey} {
		name := reserved
		for hasMember[name] {
			name = "_" + name
		}
		if name != reserved {
			newKeys[reserved] = value.Quote(name)
		}
	}
	if len(newKeys) == 0 {
		return row
	}
	renamed := append(make([]byte, 0, len(row)+len(newKeys)), '{')
	for c := row.Children(); c.Next(); {
		key, isRenamed := newKeys[string(c.Key.Unquote(&scratch))]
		if !isRenamed {
			key = c.Key
		}
		renamed = c.Value.AppendJSON(value.AppendKey(renamed, key))
	}
	return append(renamed, '}')
}
