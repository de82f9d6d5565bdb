package jsonl

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/mql"
)

func readWithGaps(t *testing.T, text string) (events []string, badCount int64, hasGap bool) {
	reader := Reader{Notice: func(string) {}, ReportGap: func(error) { hasGap = true }}
	counts, _ := reader.Read(t.Context(), strings.NewReader(text), func(event []byte) error {
		if !json.Valid(event) {
			return errors.New("invalid")
		}
		events = append(events, string(event))
		return nil
	})
	return events, counts.Bad, hasGap
}

func TestReader_InvalidTokenCostsOneObject(t *testing.T) {
	for _, invalid := range []string{
		`{"n":NaN}`, `{"n":1,}`, `{'n':1}`, `{"s":"\q},{\"","a":[{"b":1},{"b":-Infinity}]}`,
		`{"s":"` + strings.Repeat("x", 3*mql.MaxEventBytes) + `"}`,
	} {
		for _, layout := range []string{`[%s,{},{}]`, `[{}, %s, {}]`, `[{},{},%s]`, `{}%s{}`, "%s\r{}\r{}\r"} {
			events, badCount, hasGap := readWithGaps(t, fmt.Sprintf(layout, invalid))
			if !slices.Equal(events, []string{"{}", "{}"}) || badCount != 1 || hasGap {
				t.Errorf("%.50s in %q gave %.50q, %d bad, gap %v", invalid, layout, events, badCount, hasGap)
			}
		}
	}
}

func TestReader_ReportsGapOnlyIfSeveralEventsMayBeLost(t *testing.T) {
	for text, expected := range map[string]bool{
		`[{},{"n":"x},{"n":4}]`:       true,
		`[{},{"n":1,{"n":4}]`:         true,
		`[{},{"a":[1,{"n":4}]`:        true,
		`[{},x,{}]`:                   true,
		`[{},{"n":`:                   true,
		"[\n{},\n{},\n":               true,
		"[\n{},\n{\"n\":1,{},{}\n]":   true,
		"{}\r{\"n\":1\r{}\r{}":        true,
		"{}\n{},{},{}":                true,
		`[{}],[{},{},{}]`:             true,
		`[{}] x [{},{}]`:              true,
		"{}\n[null,{},{}]":            true,
		"{}\n[[1,{}],[2,{}]]":         true,
		"{}\nnull,{},{}":              true,
		"{}\n{} [{},{}]":              true,
		"{}\n{};{}":                   true,
		`[{},[null,{},{}],{}]`:        true,
		"[{},\n[{},{}]":               true,
		`[{},[1,"{},{}"],{}]`:         false,
		"{}\n[1,{\"a\":[{},{}]}]":     false,
		"{}\n[INFO] got [{},{}]":      false,
		"[\n{}\n[{},{}]":              false,
		`[{},{"n":"x}]`:               false,
		"[\n{},\n{\"n\":\"x},\n{}\n]": false,
		"[\n{}\n{}":                   false,
		"{}\n{\"a\":[{},{},{\"b\n{}":  false,
		"{}\n{\"s\":\"{a}{b}\n{}":     false,
		"{}\nINFO {} {}\n{}":          false,
	} {
		if _, badCount, hasGap := readWithGaps(t, text); hasGap != expected || badCount == 0 {
			t.Errorf("%q gave %d bad and gap %v, expected gap %v", text, badCount, hasGap, expected)
		}
	}
}

// After a one-byte edit of one element, every other element is read or a gap is reported, and no nested object
// becomes an event.
func TestReader_CorruptArrayElementNeverHidesOthers(t *testing.T) {
	const elementCount, punctuation = 5, `{}[]",:\x`
	random := rand.New(rand.NewPCG(3, 4))
	caseCount := 1000
	if testing.Short() {
		caseCount = 100
	}
	for range caseCount {
		var elements []string
		for n := range elementCount {
			elements = append(elements, fmt.Sprintf(`{"n":%d,"s":"a},{\"","a":[{"in":1},{"in":2}],"o":{"in":3}}`, n))
		}
		index := random.IntN(elementCount)
		offset := 1 + random.IntN(len(elements[index])-1)
		inserted := string(punctuation[random.IntN(len(punctuation))])[:random.IntN(2)]
		elements[index] = elements[index][:offset] + inserted + elements[index][offset+random.IntN(2):]
		events, _, hasGap := readWithGaps(t, "["+strings.Join(elements, ",")+"]")
		isMissing := func(element string) bool { return element != elements[index] && !slices.Contains(events, element) }
		isNested := func(event string) bool { return strings.HasPrefix(event, `{"in":`) }
		if !hasGap && (slices.ContainsFunc(elements, isMissing) || slices.ContainsFunc(events, isNested)) {
			t.Fatalf("element %d, %s, gave %q and no gap", index, elements[index], events)
		}
	}
}
