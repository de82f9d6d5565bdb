// Package inspect examines JSON events with MQL's own scanner and rules, outside any query. It serves Mantid's tools,
// which list fields, suggest a time field and take Mantis's envelopes apart.
//
// Unlike package mql, it is not an API for other programs, and may change in any release.
package inspect

import (
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/mantid-io/mantid/mql"
	"github.com/mantid-io/mantid/mql/internal/eventtime"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// WalkFields visits each value of a valid event, down to a depth of 8, with the keys that lead to it. A list's elements
// have the key "*". keys is valid during the call. It does not descend below a very long key, which a caller would copy
// for every value there.
func WalkFields(event []byte, visit func(keys []string, kind mql.Kinds, jsonValue []byte)) {
	const maxDepth, maxKeyBytes = 8, 256
	var buf []byte
	var walk func(v value.Value, keys []string)
	walk = func(v value.Value, keys []string) {
		if v == nil {
			visit(keys, 1<<v.Kind(), []byte("null"))
		} else if len(keys) > 0 {
			visit(keys, 1<<v.Kind(), v)
		}
		if v.Kind() < value.List || len(keys) == maxDepth || len(keys) > 0 && len(keys[len(keys)-1]) > maxKeyBytes {
			return
		}
		for c := v.Children(); c.Next(); {
			key := "*"
			if c.Key != nil {
				key = string(c.Key.Unquote(&buf))
			}
			walk(c.Value, append(keys, key))
		}
	}
	walk(event, nil)
}

// FormatPath returns keys from [WalkFields] as a path of MQL.
func FormatPath(keys []string) string {
	isSpecial := func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	needsQuotes := func(key string) bool { return key == "" || strings.ContainsFunc(key, isSpecial) }
	name := strings.Join(keys, ".")
	// A bare name that begins with a digit, or is one of these words, may be parsed as something else.
	isKeyword := slices.Contains([]string{"true", "false", "null", "not"}, strings.ToLower(name))
	if !slices.ContainsFunc(keys, needsQuotes) && !unicode.IsDigit(rune(name[0])) && !isKeyword {
		return name
	}
	text := "e"
	for _, key := range keys {
		if key != "*" {
			key = mql.Quote(key)
		}
		text += "[" + key + "]"
	}
	return text
}

// IsTimestamp reports whether a value from [WalkFields] looks like an event's time: a date, or a
// number that means one in the years 2001 to 2099.
func IsTimestamp(jsonValue []byte) bool {
	const minMillis, maxMillis = 1e12, 4_102_444_800_000
	millis, err := new(eventtime.Parser).Parse(jsonValue, new([]byte))
	if errors.Is(err, eventtime.ErrNoOffset) {
		return true
	}
	return err == nil && millis >= minMillis && millis < maxMillis
}
