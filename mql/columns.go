package mql

import (
	"errors"

	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/projection"
	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// ColumnAdder adds a query's computed and aliased columns to the events that publishers send for it, as "select *, …"
// would. It is for a consumer that runs its own code in place of an [Evaluator], and belongs to one goroutine.
type ColumnAdder struct {
	env        *expr.Env
	selectList *projection.SelectList
	builder    projection.Builder
	extended   []byte
}

// NewColumnAdder returns nil if q has no column that one event determines, other than its plain fields.
func NewColumnAdder(q *Query) *ColumnAdder {
	var items []syntax.Item
	for _, item := range q.plan.Items {
		isSent := item.Op == syntax.OpPrefix || item.IsPlainField() && item.Alias == ""
		if !isSent && !item.HasAggregate() {
			item.Alias = item.OutputName()
			items = append(items, item)
		}
	}
	if len(items) == 0 || q.Joins() {
		return nil
	}
	compiler := expr.NewCompiler()
	selectList := projection.NewSelectList(compiler, items)
	compiler.Tree.Freeze()
	return &ColumnAdder{
		env: expr.NewEnv(compiler.Tree, nil), selectList: selectList, builder: projection.NewBuilder(compiler.Tree),
	}
}

var errColumnTooLarge = errors.New("a computed column is over the limit on a result")

// AddColumns returns event with the columns. The result is valid until the next call. now is the value of now().
func (a *ColumnAdder) AddColumns(event []byte, now int64) ([]byte, error) {
	if err := a.env.Load(event); err != nil {
		return nil, err
	}
	a.env.Now = now
	row := a.selectList.BuildRow(&a.builder, a.env)
	if a.env.IsOverLimit || len(row) > projection.MaxBytes {
		return nil, errColumnTooLarge
	}
	a.extended = a.selectList.AppendExtendedEvent(a.extended[:0], row, a.env)
	return a.extended, nil
}
