package mql

import (
	"cmp"
	"fmt"
	"time"

	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/projection"
	"github.com/mantid-io/mantid/mql/internal/scan"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// Defaults of [Options].
const (
	DefaultMaxGroups = 1_000_000
	DefaultMaxBytes  = 512 << 20
)

// Options describes the input and the limits of an [Evaluator]. The zero value suits a finite stream without times, all
// of which is in one time window.
type Options struct {
	// Live is for events that a [Matcher] has accepted, each added with its arrival time. Windows close only through
	// [Evaluator.AdvanceWatermark].
	Live bool

	// TimeField is the path, written as in a query, of the event time by which events are assigned to windows. Its
	// values are dates, such as RFC 3339 strings, or numbers since 1970.
	TimeField string
	// TimeUnit is the unit of those numbers. If it is 0, it is inferred from their magnitude, which is correct for dates
	// from 1973 on, and a number such as 20260304100001 is a date and time with no UTC offset.
	TimeUnit time.Duration
	// Lateness, if set, keeps the watermark this far behind the latest event time. Otherwise windows stay open, for
	// input in any order, until they hold 32 MiB. The watermark then follows a minute behind.
	Lateness time.Duration
	// StreamField is the path of each event's stream. If set, it overrides the argument of Add.
	StreamField string

	// MaxGroups bounds the groups of a window, and MaxBytes all state. Input that exceeds either is counted as refused,
	// and the rows of its window are flagged as partial.
	MaxGroups, MaxBytes int
	// MaxRowBytes bounds a row. A larger one is truncated, counted and flagged as partial. The default is a sixteenth of
	// MaxBytes, and at least twice MaxEventBytes.
	MaxRowBytes int
	// Share, if set, is an evaluator whose limits this one shares. The two belong to one goroutine, and the emit
	// function of one may call only [Evaluator.MergePartial] of the other.
	Share *Evaluator
	// Candidates makes this one of several evaluators that each see part of a window, for a query with order by or
	// limit. Instead of rows it emits the input of one final evaluator: for a summary, the state of each leading group,
	// for [Evaluator.MergePartial], and otherwise the leading events.
	Candidates bool
	// Markers emits a marker, which is a row of only "@window" and "@partial", for each partial window that has no
	// partial row. The marker of a count window has no "@window".
	Markers bool
}

// newPool returns the limits of an evaluator of q.
func (o Options) newPool(q *plan.Query) *state.Pool {
	if o.Share != nil {
		return o.Share.pool
	}
	pool := &state.Pool{
		MaxBytes: cmp.Or(o.MaxBytes, DefaultMaxBytes), MaxGroups: cmp.Or(o.MaxGroups, DefaultMaxGroups), MayBeMasked: o.Live,
	}
	pool.MaxRowBytes = cmp.Or(o.MaxRowBytes, max(pool.MaxBytes/16, 2*MaxEventBytes))
	if !q.IsSummary {
		pool.MaxRowBytes = min(pool.MaxRowBytes, projection.MaxBytes)
	}
	return pool
}

// compilesLike reports whether evaluators of one query with these options have identical trees.
func (o Options) compilesLike(other Options) bool {
	return o.Live == other.Live && o.TimeField == other.TimeField && o.StreamField == other.StreamField
}

// compileFieldOption adds the path field to t, and returns its getter, or nil if field is "". optionName is for errors.
func compileFieldOption(t *scan.Tree, optionName, field string) (expr.Getter, error) {
	if field == "" {
		return nil, nil
	}
	q, err := Parse("select " + field)
	if err != nil || len(q.plan.Items) != 1 || q.plan.Items[0].Op != syntax.OpField {
		return nil, fmt.Errorf(`%s %q is no path: write it as in a query, such as ts or e["event"]["time"]`,
			optionName, field)
	}
	return expr.CompilePath(t, q.plan.Items[0].Path), nil
}
