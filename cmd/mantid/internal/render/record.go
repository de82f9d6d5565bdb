package render

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/mantid-io/mantid/mql"
	"github.com/mantid-io/mantid/mql/inspect"
)

// record holds a row's JSON values by dotted name, and its top-level keys in order. The last value of a repeated key
// wins.
type record struct {
	values map[string]string
	keys   []string
}

func parseRecord(row []byte) record {
	r := record{values: map[string]string{}}
	isTopLevel := map[string]bool{}
	inspect.WalkFields(row, func(keys []string, _ mql.Kinds, value []byte) {
		name := toValidUTF8(strings.Join(keys, "."))
		if len(keys) > 1 {
			if !isTopLevel[name] {
				r.values[name] = toValidUTF8(string(value))
			}
			return
		}
		isRepeated := isTopLevel[name]
		r.values[name], isTopLevel[name] = toValidUTF8(string(value)), true
		if !isRepeated && name != "@window" && name != "@partial" && name != "@approximate" {
			r.keys = append(r.keys, name)
		}
	})
	return r
}

func toValidUTF8(text string) string { return strings.ToValidUTF8(text, "\ufffd") }

// getText returns a string without its quotes, nothing for null, and any other value as JSON.
func (r record) getText(name string) (text string, isString bool) {
	value := r.values[name]
	if value == "null" {
		return "", false
	} else if strings.HasPrefix(value, `"`) && json.Unmarshal([]byte(value), &text) == nil {
		return text, true
	}
	return value, false
}

func (r record) getTime(name string) time.Time {
	millis, _ := strconv.ParseInt(r.values[name], 10, 64) // 0 for a row that has no window
	return time.UnixMilli(millis)
}

// encodeOtherFields returns a JSON object of the members whose keys are not in names, or "" if there are none.
func (r record) encodeOtherFields(names map[string]bool) string {
	var members []string
	for _, key := range r.keys {
		if !names[key] {
			name, _ := json.Marshal(key) // a string always encodes
			members = append(members, string(name)+":"+r.values[key])
		}
	}
	if len(members) == 0 {
		return ""
	}
	return "{" + strings.Join(members, ",") + "}"
}
