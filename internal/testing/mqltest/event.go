package mqltest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Generator makes events and queries from a seed.
type Generator struct {
	*rand.Rand
	// Secrets adds the key "token" to events and paths. The naive evaluation does not mask it.
	Secrets bool
}

// NewGenerator returns a generator whose output depends only on seed.
func NewGenerator(seed uint64) Generator { return Generator{Rand: rand.New(rand.NewPCG(seed, 1))} }

// Choose returns one of choices.
func (g Generator) Choose(choices ...string) string { return choices[g.IntN(len(choices))] }

// generateLiteral returns a scalar that is spelled the same in JSON and in MQL.
func (g Generator) generateLiteral() string {
	return g.Choose("null", "true", "false", "0", "1", "1.0", "2.5", "-3", "12", "12",
		"9007199254740992", "9007199254740993", "18446744073709551617", "-18446744073709551617",
		`""`, `"1"`, `"12"`, `"ab"`, `"abab"`, `"ba"`, `"true"`, `"é12"`)
}

// generateValue returns JSON. offset is the index in [segments] at which its keys continue a dotted name.
func (g Generator) generateValue(depth, offset int) string {
	switch kind := g.IntN(12); {
	case depth > 0 && kind == 0:
		var elements []string
		for range g.IntN(4) {
			elements = append(elements, g.generateValue(depth-1, offset))
		}
		return "[" + strings.Join(elements, g.Choose(",", " , ")) + "]"
	case depth > 0 && kind <= 4:
		return "{" + strings.Join(g.generateMembers(depth-1, offset), g.Choose(",", ", ")) + "}"
	case kind == 5:
		return g.Choose(`"\u0061b"`, `"a\"}"`, "120e-1", `"012"`, `"1 "`, `"+1"`, `"1."`, `"-"`, `"0x1"`, `"NaN"`)
	case kind <= 7:
		return g.Choose(`"0"`, `"-0"`, `"1.0"`, `"2.50"`, `"-3"`, `"\u00312"`, `"1\u0032"`, `"120e-1"`, `"7"`,
			`"9007199254740993"`, `"18446744073709551616"`)
	}
	return g.generateLiteral()
}

// segments spells the longest dotted name. Events split it into keys in every way.
var segments = strings.Split("a.b.c.a.b.c.a", ".")

func (g Generator) generateMembers(depth, offset int) (members []string) {
	keys := []string{"a", "b", "c", "0"}
	if g.Secrets {
		keys = append(keys, "token")
	}
	for end := offset + 2; end <= len(segments); end++ {
		if g.IntN(2) == 0 {
			keys = append(keys, strings.Join(segments[offset:end], "."))
		}
	}
	g.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	for _, key := range keys[:g.IntN(min(len(keys), 6)+1)] {
		value := g.generateValue(depth, min(offset+1+strings.Count(key, "."), len(segments)))
		key = strings.Replace(key, "b", g.Choose("b", `\u0062`), 1)
		members = append(members, `"`+key+`"`+g.Choose(":", ":", " : ")+value)
	}
	return members
}

// GenerateObject returns a JSON object with values of mixed types.
func (g Generator) GenerateObject() string {
	return "{" + strings.Join(g.generateMembers(3, 0), g.Choose(",", ", ")) + "}"
}

// Event is a generated event and its time in Unix milliseconds.
type Event struct {
	JSON string
	Time int64
}

// GenerateEvents returns an event for each of times. Each has its index under "id" and its time under "t".
func (g Generator) GenerateEvents(times []int64) (events []Event) {
	for id, time := range times {
		members := append(g.generateMembers(2, 0), fmt.Sprintf(`"id":%d,"t":%d`, id, time))
		events = append(events, Event{"{" + strings.Join(members, ",") + "}", time})
	}
	return events
}

// GenerateTimes returns count sorted times from start, and before start+span.
func (g Generator) GenerateTimes(count int, start, span int64) (times []int64) {
	for range count {
		times = append(times, start+g.Int64N(span))
	}
	slices.Sort(times)
	return times
}
