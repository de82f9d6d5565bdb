package api

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/internal/humanize"
)

// Explained returns c with its Summary and Notes.
func (c Completeness) Explained() Completeness {
	c.Summary, c.Notes = c.String(), c.Explain()
	return c
}

// Explain returns sentences on why the query may give less than was expected.
func (c Completeness) Explain() (notes []string) {
	if c.Known == 0 && c.Evaluated == 0 && c.NoPublisherReason != "" {
		return []string{c.NoPublisherReason}
	}
	notes = c.ExplainFields()
	if c.Reached < c.Known {
		notes = append(notes, fmt.Sprintf("%d of %s cannot be reached. What is published there is in no row.",
			c.Known-c.Reached, humanize.Quantity(int64(c.Known), "publisher")))
	}
	switch {
	case len(notes) > 0 || c.Delivered > 0 || c.Lost() > 0:
	case c.Matched == 0 && c.Polling > 0:
		notes = append(notes, fmt.Sprintf(
			"Nothing has matched. What was tried is not known for the %s with Mantis's Java library.",
			humanize.Quantity(int64(c.Polling), "publisher")))
	case c.Evaluated == 0 && c.Known > 0:
		notes = append(notes, fmt.Sprintf("No event has been published on the stream, by its %s.",
			humanize.Quantity(int64(c.Known), "publisher")))
	case c.Evaluated > 0 && c.Matched == 0:
		notes = append(notes, c.describeEvaluated()+", and none met the where clause.")
		notes = append(notes, c.explainPatterns()...)
	case c.Matched > 0 && c.Matched == c.SampledOut:
		notes = append(notes, fmt.Sprintf("The sample has left out the %s that matched.",
			humanize.Quantity(c.Matched, "event")))
	case c.Empty > 0 && c.Pending() == 0:
		notes = append(notes, fmt.Sprintf("The %s that matched had no field that the query selects.",
			humanize.Quantity(c.Matched, "event")))
	}
	return notes
}

// explainPatterns shows how to search the fields whose whole text the query matches.
func (c Completeness) explainPatterns() (notes []string) {
	for _, f := range c.Fields {
		if f.Pattern == "" {
			continue
		}
		quoted := `"` + strings.ReplaceAll(f.Pattern, `"`, `\x22`) + `"`
		notes = append(notes, fmt.Sprintf(
			"`==~` must match the whole text of `%s`. To search in it, write `regexp_matches(%[1]s, %s)`.", f.Name, quoted))
	}
	return notes
}

func (c Completeness) describeEvaluated() string {
	events := humanize.Quantity(c.Evaluated, "event")
	if c.Reached > 0 {
		events += " from " + humanize.Quantity(int64(c.Reached), "publisher")
	}
	return events
}

// ExplainFields returns the sentences of [Completeness.Explain] on fields that are missing, masked or of another type.
func (c Completeness) ExplainFields() (notes []string) {
	events := c.describeEvaluated()
	for _, f := range c.Fields {
		found := slices.DeleteFunc(slices.Clone(f.Found), func(kind string) bool { return kind == "null" })
		if i := slices.Index(found, "numeric string"); i >= 0 {
			found[i] = "number" // the query reads it as one
		}
		switch {
		case c.Evaluated == 0:
		case len(f.Found) == 0 && strings.Contains(f.Near, " - "):
			notes = append(notes, fmt.Sprintf("%s, none with a field `%s`; to subtract, add spaces: `%s`.",
				events, f.Name, f.Near))
		case len(f.Found) == 0 && f.Near != "":
			notes = append(notes, fmt.Sprintf("%s, none with a field `%s`; there is `%s`.", events, f.Name, f.Near))
		case len(f.Found) == 0:
			notes = append(notes, fmt.Sprintf("%s, none with a field `%s`.", events, f.Name))
		case f.Masked && (f.Numeric || len(f.Compared) > 0):
			notes = append(notes, fmt.Sprintf("`%s` is masked in these events, so the query sees only \"***\".", f.Name))
		case f.Sorted && slices.Contains(f.Found, "numeric string"):
			notes = append(notes, fmt.Sprintf(
				"`%s` has numbers in strings, which sort as text. To sort by value, order by `cast(%[1]s as float)`.", f.Name))
		case f.Numeric && len(found) > 0 && !slices.Contains(found, "number"):
			notes = append(notes, fmt.Sprintf("`%s` is %s in these events, and the query needs a number.",
				f.Name, describeNonNumeric(found)))
		case len(found) > 0 && len(f.Compared) > 0 &&
			!slices.ContainsFunc(f.Compared, func(kind string) bool { return slices.Contains(found, kind) }):
			types := formatTypes(found)
			if slices.Contains(f.Compared, "number") {
				types = describeNonNumeric(found)
			}
			notes = append(notes, fmt.Sprintf("`%s` is %s in these events, and the query compares it with %s.",
				f.Name, types, formatTypes(f.Compared)))
		}
	}
	return notes
}

// describeNonNumeric is anyOf for a field that the query reads as a number, where a numeric string would have counted.
func describeNonNumeric(kinds []string) string {
	return strings.Replace(formatTypes(kinds), "string", "non-numeric string", 1)
}

func formatTypes(kinds []string) string {
	return strings.ReplaceAll("a "+strings.Join(kinds, " or a "), "a object", "an object")
}

// String gives the counts in a line, without those that are 0 and unremarkable.
func (c Completeness) String() string {
	// Events can outrun the counts of them, which a publisher that dies never sends.
	matched := max(c.Matched, c.SampledOut+c.Empty+Total(c.Dropped)+c.Delivered)
	parts := []string{humanize.Grouped(max(c.Evaluated, matched)) + " evaluated", humanize.Grouped(matched) + " matched"}
	if c.Known == 0 && c.NoPublisherReason != "" {
		parts = slices.Insert(parts, 0, "no publisher now")
	} else if c.Known > 0 {
		parts = slices.Insert(parts, 0, fmt.Sprintf("%d of %s", c.Reached, humanize.Quantity(int64(c.Known), "publisher")))
	}
	add := func(n int64, what string) {
		if n > 0 {
			parts = append(parts, humanize.Grouped(n)+" "+what)
		}
	}
	add(c.SampledOut, "sampled out")
	add(c.Empty, "empty")
	parts = append(parts, humanize.Grouped(c.Delivered)+" delivered")
	add(c.Pending(), "pending")
	for _, reason := range slices.Sorted(maps.Keys(c.Dropped)) {
		add(c.Dropped[reason], "dropped ("+reason+")")
	}
	for _, reason := range slices.Sorted(maps.Keys(c.NotEvaluated)) {
		add(c.NotEvaluated[reason], "not evaluated ("+reason+")")
	}
	for _, reason := range slices.Sorted(maps.Keys(c.LeftOut)) {
		add(c.LeftOut[reason], "left out of windows ("+reason+")")
	}
	if len(c.Gaps) > 0 {
		parts = append(parts, "more may be missing ("+strings.Join(slices.Sorted(maps.Keys(c.Gaps)), ", ")+")")
	}
	return strings.Join(parts, ", ")
}
