package scalar

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"

	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// jsonPathStep matches .key, ."key", [0], [-1] or [#-1].
var jsonPathStep = regexp.MustCompile(`^(?:\.([^."\[*]+)|\."([^"]+)"|\[#?(-?\d{1,9})\])`)

func bindJSONExtract(constants []value.Value) (Binding, *ArgumentError) {
	path := getConstantText(constants[1])
	steps, ok := parseJSONPath(path)
	if !ok {
		return Binding{}, newArgumentError(1, `expected a path such as "$.a.b[0]", found %.40q`, path)
	}
	return Binding{Evaluate: func(c *Context, args []Arg) value.Value { return c.extractJSON(args[0].Value, steps) }}, nil
}

func parseJSONPath(path string) (steps []fieldpath.Step, ok bool) {
	if path == "" || path[0] != '$' {
		return nil, false
	}
	for rest := path[1:]; rest != ""; {
		match := jsonPathStep.FindStringSubmatch(rest)
		if match == nil || len(steps) == value.MaxDepth {
			return nil, false
		}
		step := fieldpath.Step{Key: match[1] + match[2]}
		if index, err := strconv.Atoi(match[3]); err == nil {
			step = fieldpath.Step{Kind: fieldpath.IndexStep, Key: match[3], Index: index}
		}
		steps, rest = append(steps, step), rest[len(match[0]):]
	}
	return steps, true
}

// extractJSON follows steps in the JSON that the string v holds, or in v itself if it is a list or an object.
func (c *Context) extractJSON(v value.Value, steps []fieldpath.Step) value.Value {
	if v.Kind() != value.String {
		if v.Kind() < value.List {
			return nil
		}
		return fieldpath.Follow(v, steps, &c.scratch)
	}
	document := bytes.TrimSpace(c.Unquote(v))
	if !json.Valid(document) || document[0] == 'n' {
		return nil
	}
	found := fieldpath.Follow(document, steps, &c.scratch)
	if found.Kind() >= value.List {
		if found.IsDeeperThan(value.MaxDepth - 1) {
			return c.failOverLimit()
		}
		compact := bytes.NewBuffer(c.arena)
		_ = json.Compact(compact, found) // it is valid
		found = c.commit(compact.Bytes())
	}
	if !value.HasValidUnicode(found) {
		return c.commit(append(c.arena, value.ReplaceInvalidUnicode(found)...))
	}
	return found
}
