package expr

import (
	"strings"

	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/scan"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// CompilePath adds p, which must not have a star, to t and returns its getter.
func CompilePath(t *scan.Tree, p fieldpath.Path) Getter {
	if p.Segments == nil {
		return compileSteps(t, p.Steps)
	}
	choices := t.CompileDotted(p)
	if len(p.Segments) > 2 {
		return func(env *Env) value.Value {
			v, _ := env.ResolveDotted(choices)
			return v
		}
	}
	// The common name of two segments needs no search.
	flat, nested := scan.Flatten(choices)
	return func(env *Env) value.Value {
		if v := env.Get(flat); v != nil {
			return v
		}
		return env.Get(nested)
	}
}

func compileSteps(t *scan.Tree, steps []fieldpath.Step) Getter {
	n := t.AddPath(steps)
	for i, s := range steps {
		// ["0"] shares its node with [0], but selects nothing in a list.
		if s.Kind == fieldpath.KeyStep && i > 0 && strings.Trim(s.Key, "-0123456789") == "" {
			parent, rest := t.AddPath(steps[:i]), steps[i:]
			return func(env *Env) value.Value { return fieldpath.Follow(env.Get(parent), rest, &env.Key) }
		}
	}
	return func(env *Env) value.Value { return env.Get(n) }
}
