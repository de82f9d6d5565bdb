package mql

import (
	"slices"
	"time"

	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/scan"
	"github.com/mantid-io/mantid/mql/internal/value"
)

type unseenField struct {
	name string
	get  expr.Getter
}

func newUnseenField(t *scan.Tree, field plan.ExpectedField) unseenField {
	name, get := field.Path.Name(), expr.CompilePath(t, field.Path)
	if len(field.Alternative.Steps) == 0 {
		return unseenField{name, get}
	}
	getAlternative := expr.CompilePath(t, field.Alternative)
	return unseenField{name, func(env *expr.Env) value.Value {
		if v := getAlternative(env); v != nil {
			return v
		}
		return get(env)
	}}
}

// UnseenFields returns the fields that the query references and that no event has had, which indicates a misspelt name
// or a string without quotes. It returns nil for a live query, whose events have been filtered.
func (ev *Evaluator) UnseenFields() (names []string) {
	for _, f := range ev.unseenFields {
		if !slices.Contains(names, f.name) {
			names = append(names, f.name)
		}
	}
	return names
}

// TakeMaskedFields returns the masked fields that have made windows partial since the last call, in this evaluator and
// those that share its limits. Masked values are all equal, so they cannot be grouped, counted as distinct, joined or
// sampled by.
func (ev *Evaluator) TakeMaskedFields() []string {
	names := ev.pool.MaskedFields
	ev.pool.MaskedFields = nil
	return names
}

// ExplainEmptyJoin returns a sentence on why a join has paired no events. It returns "" if the query has no join, or
// if all its joins have paired some.
func (ev *Evaluator) ExplainEmptyJoin() string {
	if ev.joiner == nil {
		return ""
	}
	return ev.joiner.ExplainEmpty()
}

// ObserveInferredUnits passes to observe each number of [Options.TimeField] whose unit was inferred from its size, with
// that unit and the resulting Unix milliseconds. number is valid only during the call.
func (ev *Evaluator) ObserveInferredUnits(observe func(number []byte, unit time.Duration, millis int64)) {
	ev.timeParser.OnInferredUnit = observe
}

// Observation counts what an [Evaluator]'s where clause and sample have done, as a publisher does for a live query.
type Observation struct {
	// Matched events met the where clause. SampledOut is those of them that the sample rejected.
	// For a join, Evaluated counts the input events, and the others count joined events.
	Evaluated, Matched, SampledOut int64
	// Streams has the first 256 values of [Options.StreamField], and every one that the query reads.
	Streams map[string]bool
}

// Observe returns counts that are updated as events are added. It also passes to inspect the first few events, and each
// event in which a field of the query has a type for the first time. A [Matcher] that receives only those finds the
// types of the fields, so no other event is scanned twice.
//
// Both stop once there is nothing to explain: an event has been accepted, and every field has had a type that suits
// its use. Call Observe before the first Add. It observes nothing of a live query.
func (ev *Evaluator) Observe(inspect func(event []byte)) *Observation {
	observation := &Observation{Streams: map[string]bool{}}
	if ev.options.Live {
		return observation
	}
	const initialEventCount = 64
	fields, accept := ev.listObservedFields(), ev.accept
	ev.observation = observation
	ev.observeInput = func(env *expr.Env) {
		observation.Evaluated++
		isNovel := observation.Evaluated <= initialEventCount
		for i := range fields {
			f := &fields[i]
			if kinds := f.readKinds(env); kinds&^f.seen != 0 {
				f.seen |= kinds
				isNovel = true
			}
		}
		if isNovel {
			inspect(env.Data)
			fields = slices.DeleteFunc(fields, observedField.isSuitable)
		}
	}
	ev.accept = func(env *expr.Env) bool {
		env.IsSampledOut = false
		isAccepted := accept(env)
		switch {
		case isAccepted:
			observation.Matched++
			if len(fields) == 0 && observation.Evaluated >= initialEventCount {
				ev.accept, ev.observeInput = accept, nil
			}
		case env.IsSampledOut:
			observation.Matched++
			observation.SampledOut++
		}
		return isAccepted
	}
	return observation
}

// addStream does nothing on a nil receiver.
func (o *Observation) addStream(name string, isRead bool) {
	const maxStreams, maxNameBytes = 256, 256
	if o != nil && !o.Streams[name] && (isRead || len(o.Streams) < maxStreams && len(name) <= maxNameBytes) {
		o.Streams[name] = true
	}
}

type observedField struct {
	plan.Field
	get  expr.Getter
	seen Kinds
}

func (ev *Evaluator) listObservedFields() (fields []observedField) {
	watched := ev.query.WatchedFields
	for _, unseen := range ev.unseenFields {
		f := observedField{get: unseen.get}
		if i := slices.IndexFunc(watched, func(f plan.Field) bool { return f.Name == unseen.name }); i >= 0 {
			f.Field = watched[i]
		}
		fields = append(fields, f)
	}
	return fields
}

func (f *observedField) readKinds(env *expr.Env) value.KindSet {
	v := f.get(env)
	kinds := value.KindSet(1) << v.Kind()
	if kinds == 1<<value.String && f.DetectsNumericStrings() && v.UnquoteNumber(&env.Left) != nil {
		kinds |= value.NumericStrings
	}
	return kinds
}

func (f observedField) isSuitable() bool {
	seen := f.seen &^ (1 << value.Null)
	if seen&value.NumericStrings != 0 {
		seen |= 1 << value.Number
	}
	return seen != 0 && (f.Compared == 0 || seen&f.Compared != 0) && (!f.Numeric || seen&(1<<value.Number) != 0)
}
