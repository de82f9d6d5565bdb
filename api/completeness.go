package api

import (
	"cmp"
	"maps"
	"slices"
)

// Completeness says what has become of the events on a subscription's streams
// since it began. Once traffic stops, and open windows have ended:
//
//	published = Evaluated + NotEvaluated
//	Matched = SampledOut + Empty + Dropped + Delivered
//
// After a gap, which is a loss of unknown size, the sums may fall short.
type Completeness struct {
	// Reached is how many of the Known publishers that it targets have its
	// stream and are heard from. Both are 0 for a job's output.
	Reached int `json:"publishersReached"`
	Known   int `json:"publishersKnown"`
	// Polling of them use Mantis's Java library, which reports only the events that it sends.
	Polling int `json:"publishersPolling,omitempty"`

	Evaluated int64 `json:"evaluated"`
	// Matched events met the where clause.
	Matched    int64 `json:"matched"`
	SampledOut int64 `json:"sampledOut"`
	// Empty events had none of the fields that the query selects.
	Empty int64 `json:"empty"`
	// Aggregated is the part of Delivered that came as partial results.
	Delivered  int64 `json:"delivered"`
	Aggregated int64 `json:"aggregated"`
	// These count events, or for Gaps the reports of them, by reason.
	NotEvaluated map[string]int64 `json:"notEvaluated,omitempty"`
	Dropped      map[string]int64 `json:"dropped,omitempty"`
	Gaps         map[string]int64 `json:"gaps,omitempty"`
	// LeftOut counts delivered events that the query's windows could not take.
	LeftOut map[string]int64 `json:"leftOut,omitempty"`

	// Bytes and CPUSeconds are what the query has cost the publishers. What
	// they spend on all queries of a stream at once is shared out, and so estimated.
	Bytes      int64   `json:"bytes"`
	CPUSeconds float64 `json:"cpuSeconds"`

	Fields []FieldUse `json:"fields,omitempty"`
	// NoPublisherReason says why no publisher is known, if none is.
	NoPublisherReason string `json:"absence,omitempty"`
	// Summary and Notes are [Completeness.String] and [Completeness.Explain]'s, for clients in other languages.
	Summary string   `json:"summary,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

// FieldUse is what publishers have seen of a field that a query mentions.
type FieldUse struct {
	Name string `json:"name"`
	// Found has the field's types in events, and Compared those of the constants that it is tested against.
	// Found also has "numeric string" if the query computes with the field or sorts it, and some string of it was one.
	Found    []string `json:"found"`
	Compared []string `json:"compared,omitempty"`
	// Numeric is set if the query computes with it, and so needs a number. Masked is set if publishers hide its value.
	Numeric bool `json:"numeric,omitempty"`
	Masked  bool `json:"masked,omitempty"`
	// Sorted is set if "order by" sorts its values.
	Sorted bool `json:"sorted,omitempty"`
	// Pattern is a regular expression that the query matches against the field's whole text.
	Pattern string `json:"pattern,omitempty"`
	// Near is a similar name that events do have, or the subtraction that a name with hyphens may stand for.
	Near string `json:"near,omitempty"`
}

// Total adds up counts by reason.
func Total(counts map[string]int64) (total int64) {
	for _, n := range counts {
		total += n
	}
	return total
}

// Lost returns the events that the subscriber is known to have missed, or that might have been for it.
func (c Completeness) Lost() int64 {
	return Total(c.NotEvaluated) + Total(c.Dropped) + Total(c.LeftOut)
}

// Lose counts events that were lost before or after they matched, or a gap if count is 0.
func (c *Completeness) Lose(reason string, count int64, matched bool) {
	to := &c.NotEvaluated
	if count == 0 {
		to, count = &c.Gaps, 1
	} else if matched {
		to = &c.Dropped
	}
	*to = addCounts(*to, map[string]int64{reason: count})
}

// Pending returns the matched events that are on their way, or in a publisher's open window.
func (c Completeness) Pending() int64 {
	return max(c.Matched-c.SampledOut-c.Empty-Total(c.Dropped)-c.Delivered, 0)
}

func addCounts(a, b map[string]int64) map[string]int64 {
	if len(b) == 0 {
		return a
	}
	sum := maps.Clone(b)
	for reason, n := range a {
		sum[reason] += n
	}
	return sum
}

// Merge returns the sum with what another worker of the same cluster says, and
// changes neither. Every publisher connects to both, so those are not added.
func (c Completeness) Merge(o Completeness) Completeness {
	c.Reached = max(c.Reached, o.Reached)
	c.Known = max(c.Known, o.Known)
	c.Polling = max(c.Polling, o.Polling)
	c.NoPublisherReason = cmp.Or(c.NoPublisherReason, o.NoPublisherReason)
	c.Evaluated += o.Evaluated
	c.Matched += o.Matched
	c.SampledOut += o.SampledOut
	c.Empty += o.Empty
	c.Delivered += o.Delivered
	c.Aggregated += o.Aggregated
	c.Bytes += o.Bytes
	c.CPUSeconds += o.CPUSeconds
	c.NotEvaluated = addCounts(c.NotEvaluated, o.NotEvaluated)
	c.Dropped = addCounts(c.Dropped, o.Dropped)
	c.Gaps = addCounts(c.Gaps, o.Gaps)
	c.LeftOut, c.Fields, c.Notes = addCounts(c.LeftOut, o.LeftOut), slices.Clone(c.Fields), nil
	for _, f := range o.Fields {
		i := slices.IndexFunc(c.Fields, func(own FieldUse) bool { return own.Name == f.Name })
		if i < 0 {
			c.Fields = append(c.Fields, f)
			continue
		}
		own := &c.Fields[i]
		own.Masked = own.Masked || f.Masked
		own.Numeric = own.Numeric && f.Numeric
		own.Near = cmp.Or(own.Near, f.Near)
		own.Found = slices.Compact(slices.Sorted(slices.Values(slices.Concat(own.Found, f.Found))))
	}
	return c
}

// Plus is like Merge for another cluster, which has other publishers.
func (c Completeness) Plus(o Completeness) Completeness {
	sum := c.Merge(o)
	sum.Reached, sum.Known, sum.Polling = c.Reached+o.Reached, c.Known+o.Known, c.Polling+o.Polling
	return sum
}

// Counts returns c without what it says of publishers, for a connection that has ended.
func (c Completeness) Counts() Completeness {
	c.Reached, c.Known, c.Polling, c.NoPublisherReason = 0, 0, 0, ""
	return c
}
