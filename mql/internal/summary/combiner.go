package summary

import (
	"github.com/mantid-io/mantid/mql/internal/aggregate"
	"github.com/mantid-io/mantid/mql/internal/state"
)

// Combiner computes the groups of sliding windows from the panes that they share, one group at a time. A group with the
// same events as in the previous window reuses that window's accumulators. The zero value is ready to use.
type Combiner struct {
	// cache is indexed by group key. cacheBytes is its share of [state.Pool.CachedBytes].
	cache      map[string]cachedGroup
	cacheBytes int
	// LastGroupCount is the number of groups in the last window.
	LastGroupCount int
}

// PaneTable is the table of one pane of a window.
type PaneTable struct {
	*Table
	// IsExpiring is set if the pane belongs to no later window.
	IsExpiring bool
}

// GroupSink receives the combined groups of a window.
type GroupSink interface {
	// Done reports whether further groups would be ignored.
	Done() bool
	// WriteGroup takes a table that has one group, and is valid during the call. isPartial is set if this group or an
	// earlier one may lack values, or the window has too many groups.
	WriteGroup(table *Table, isPartial bool)
}

// groupVersion identifies the input of a group. Panes leave a window oldest first and never lose events, so two windows
// with equal versions have the same input.
type groupVersion struct {
	oldestPane *Table
	eventCount int64
}

type cachedGroup struct {
	version groupVersion
	cells   []aggregate.Accumulator
	bytes   int
}

// ClearCache empties the cache, and releases its bytes in pool.
func (c *Combiner) ClearCache(pool *state.Pool) {
	pool.CachedBytes -= c.cacheBytes
	c.cache, c.cacheBytes = nil, 0
}

// cacheGroup caches group only if much memory is free, so that the cache never displaces events.
func (c *Combiner) cacheGroup(pool *state.Pool, key string, group cachedGroup) {
	if pool.CachedBytes+group.bytes > min(pool.MaxBytes/8, pool.MaxBytes-pool.UsedBytes) {
		return
	}
	if c.cache == nil {
		c.cache = map[string]cachedGroup{}
	}
	c.cache[key] = group
	c.cacheBytes += group.bytes
	pool.CachedBytes += group.bytes
}

// Combine writes the groups of one window to sink. There must be at least one pane, and they must be in order of time.
func (c *Combiner) Combine(panes []PaneTable, sink GroupSink) {
	pool := panes[0].Pool
	groups := indexGroups(panes, pool.MaxGroups, c.LastGroupCount)
	pool.RefusedCount += groups.refusedCount
	isPartial := groups.refusedCount > 0
	c.LastGroupCount = len(groups.groups)
	previous := c.cache
	c.ClearCache(pool)

	// One group's combined state is held in addition to the panes, under a limit of its own.
	scratch := &state.Pool{MaxBytes: max(pool.MaxBytes/4, 2*pool.MaxRowBytes), MaxRowBytes: pool.MaxRowBytes}
	combined := &Table{Summarizer: panes[0].Summarizer, Pool: scratch, keys: []string{""}, eventCounts: []int64{0}}
	for _, group := range groups.groups {
		if sink.Done() {
			break
		}
		head := groups.entries[group.head]
		oldest := panes[head.pane]
		key, version := oldest.keys[head.group], groupVersion{oldest.Table, group.eventCount}
		cached, isComplete := previous[key], true
		delete(previous, key)
		if cached.version != version {
			scratch.UsedBytes, combined.IsPartial = combined.GroupBytes, false
			cells := groups.combineCells(combined, group.head)
			cached, isComplete = cachedGroup{version, cells, scratch.UsedBytes}, !combined.IsPartial
		}
		isPartial = isPartial || !isComplete
		// A version must not retain a pane that is about to be freed, and a group of one pane is cheap to recompute.
		if isComplete && group.head != group.tail && !oldest.IsExpiring {
			c.cacheGroup(pool, key, cached)
		}
		combined.keys[0], combined.eventCounts[0], combined.cells = key, group.eventCount, cached.cells
		sink.WriteGroup(combined, isPartial)
	}
	pool.RefusedCount += scratch.RefusedCount
}
