// Package expr compiles the expressions and samples of queries to closures, which evaluate the current event
// without allocating.
package expr

import (
	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/mask"
	"github.com/mantid-io/mantid/mql/internal/scalar"
	"github.com/mantid-io/mantid/mql/internal/scan"
	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// Env is the environment in which compiled expressions are evaluated. It belongs to one goroutine.
type Env struct {
	scan.Event
	value.Comparer
	scalar.Context
	// EventTime orders the events of first() and last().
	EventTime int64
	// Columns holds the values of an output row while having and order by read them.
	Columns []value.Value
	// MayBeMasked is set if "***" denotes a masked secret, as it does everywhere but in a file.
	MayBeMasked bool

	// IsSampledOut is set when a sample rejects an event that met the condition. The caller clears it.
	IsSampledOut bool
	// MaskedSampleKey is set when a sticky sample rejects such an event because this key is masked. The caller clears it.
	MaskedSampleKey string

	rateLimiters map[*syntax.Query]*rateLimiter
	hashed       hashedKeys

	// memos holds the results of the calls, by the index that [Compiler] gives each. One is valid if its generation is the
	// current one.
	memos      []memo
	generation uint64
	// args is the stack of the calls' arguments.
	args []scalar.Arg
	// foldedStrings is [scalar.AppendFoldedStrings] of the event, if foldedGeneration is the current one.
	foldedStrings    []byte
	foldedGeneration uint64
}

// NewEnv returns an environment for expressions that were compiled against t, which must be frozen.
func NewEnv(t *scan.Tree, rules *mask.Rules) *Env {
	return &Env{Event: scan.NewEvent(t, rules), rateLimiters: map[*syntax.Query]*rateLimiter{}, generation: 1}
}

// Load makes data the current event; see [scan.Event.Load].
func (env *Env) Load(data []byte) error {
	env.ReleaseResults()
	return env.Event.Load(data)
}

// ReleaseResults invalidates the values that calls have returned.
func (env *Env) ReleaseResults() {
	env.generation++
	env.Release()
}

func (env *Env) getFoldedStrings() []byte {
	if env.foldedGeneration != env.generation {
		env.foldedStrings = scalar.AppendFoldedStrings(env.foldedStrings[:0], env.Whole(), &env.Left)
		env.foldedGeneration = env.generation
	}
	return env.foldedStrings
}

type (
	// Getter returns the value of an expression. The result is valid until the next event.
	Getter func(*Env) value.Value
	// Predicate returns the value of a condition.
	Predicate func(*Env) bool
	// ValueTest is a condition with its left side as a parameter.
	ValueTest func(*Env, value.Value) bool
	// numberGetter returns the value of an expression as a number, or null.
	numberGetter func(*Env) scalar.Number
)

// Any reports whether test holds for any value that steps lead to from v.
func (env *Env) Any(v value.Value, steps []fieldpath.Step, test ValueTest) bool {
	for i, s := range steps {
		if s.Kind != fieldpath.StarStep {
			v = fieldpath.Child(v, s, &env.Left)
			continue
		}
		for c := v.Children(); c.Next(); {
			if env.Any(c.Value, steps[i+1:], test) {
				return true
			}
		}
		return false
	}
	return test(env, v)
}
