package deploy

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
)

// Change is one setting's difference. The values are JSON text, and empty where it is unset.
type Change struct {
	Field string `json:"field"`
	From  string `json:"from"`
	To    string `json:"to"`
}

// diff compares two values of package api's types. Fields are named by their paths in JSON.
func diff[T any](from, to T) (changes []Change) {
	old, next := fieldValues{}, fieldValues{}
	old.add("", reflect.ValueOf(from), false)
	next.add("", reflect.ValueOf(to), false)
	all := maps.Clone(old)
	maps.Copy(all, next)
	for _, field := range slices.Sorted(maps.Keys(all)) {
		if old[field] != next[field] {
			changes = append(changes, Change{strings.TrimPrefix(field, "."), old[field], next[field]})
		}
	}
	return changes
}

// formatFields lists the fields of the first few changes.
func formatFields(changes []Change) string {
	return formatFirstChanges(changes, func(c Change) string { return c.Field })
}

// formatChanges lists the new values of the first few changes, with removals first.
func formatChanges(changes []Change) string {
	changes = slices.SortedStableFunc(slices.Values(collapsePolicies(changes)), func(a, b Change) int {
		return min(len(a.To), 1) - min(len(b.To), 1)
	})
	return formatFirstChanges(changes, func(c Change) string {
		if c.To == "" {
			return "no " + c.Field
		} else if c.Field == "artifact" {
			return "another artifact"
		}
		return c.Field + " " + excerptDifference([]rune(c.To), []rune(c.From))
	})
}

// collapsePolicies leaves one change for each policy that is added or removed, in place of one for each of its fields.
// Every policy has a max, so that field tells whether there is one.
func collapsePolicies(changes []Change) []Change {
	collapsed := slices.Clone(changes)
	for _, change := range changes {
		policy := strings.TrimSuffix(change.Field, ".max")
		if !strings.HasPrefix(policy, "stages.") || !strings.HasSuffix(policy, ".scalingPolicy") ||
			change.From != "" && change.To != "" {
			continue
		}
		collapsed = slices.DeleteFunc(collapsed, func(c Change) bool {
			return c != change && strings.HasPrefix(c.Field, policy+".")
		})
		if change.To == "" {
			collapsed[slices.Index(collapsed, change)].Field = policy
		}
	}
	return collapsed
}

// excerptDifference shortens a long text to the part where it first differs from other, at word boundaries if possible.
func excerptDifference(text, other []rune) string {
	const width, context = 50, 20
	if len(text) <= width {
		return string(text)
	}
	at := 0
	for at < min(len(text), len(other)) && text[at] == other[at] {
		at++
	}
	from := min(max(at-context, 0), len(text)-width)
	to := from + width
	if i := slices.Index(text[from:max(at, from)], ' '); from > 0 && text[from-1] != ' ' && i >= 0 {
		from += i + 1
	}
	for end := to; end < len(text) && end > at; end-- {
		if text[end] == ' ' {
			to = end
			break
		}
	}
	return strings.Repeat("…", min(from, 1)) + string(text[from:to]) + strings.Repeat("…", min(len(text)-to, 1))
}

func formatFirstChanges(changes []Change, text func(Change) string) string {
	const maxChanges = 4
	var texts []string
	for _, c := range changes[:min(len(changes), maxChanges)] {
		texts = append(texts, text(c))
	}
	if len(changes) > maxChanges {
		texts = append(texts, fmt.Sprintf("and %d more", len(changes)-maxChanges))
	}
	return strings.Join(texts, ", ")
}

func isEqual[T any](a, b T) bool { return len(diff(a, b)) == 0 }

// fieldValues holds JSON values by field path.
type fieldValues map[string]string

// ignoredFields are filled in by the masters, and never set by a user.
var ignoredFields = []string{"numPorts", "stage", "ruleId", "jobClusterName"}

// add flattens v under path. It omits a zero value unless isExplicit is set, as it is for an element or a pointer's
// target.
func (s fieldValues) add(path string, v reflect.Value, isExplicit bool) {
	switch value := v.Interface().(type) {
	case []api.Pair:
		for _, p := range value {
			s.set(path+"."+p.Name, p.Value)
		}
		return
	case json.RawMessage:
		var tree any // which orders its keys
		if json.Unmarshal(value, &tree) == nil {
			s.set(path, tree)
		}
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			s.add(path, v.Elem(), true)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == "" {
				s.add(path, value, false)
			} else if !slices.Contains(ignoredFields, name) {
				s.add(path+"."+name, value, false)
			}
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			s.add(fmt.Sprint(path, ".", key), value, true)
		}
	case reflect.Slice:
		for i := range v.Len() {
			s.add(fmt.Sprintf("%s[%d]", path, i), v.Index(i), true)
		}
	default:
		if isExplicit || !v.IsZero() {
			s.set(path, v.Interface())
		}
	}
}

func (s fieldValues) set(path string, value any) {
	var text strings.Builder
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(value) // all came from JSON or HCL
	s[path] = strings.TrimSpace(text.String())
}
