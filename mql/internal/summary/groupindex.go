package summary

import (
	"slices"

	"github.com/mantid-io/mantid/mql/internal/aggregate"
)

// CombineBytes is the memory that [Combiner.Combine] needs for each group of each pane.
const CombineBytes = 112

// groupIndex links the groups of a window's panes by key.
type groupIndex struct {
	panes   []PaneTable
	entries []paneGroup
	groups  []windowGroup // in order of first arrival
	// refusedCount is the number of events in the groups beyond the limit.
	refusedCount int64
	sources      []aggregate.PaneCell // a buffer
}

// paneGroup is a group of one pane. next is the index of the entry for the same key in a later pane, or 0.
type paneGroup struct{ pane, group, next int32 }

// windowGroup is a group of the window. head and tail are the indexes of its first and last entries.
type windowGroup struct {
	head, tail int32
	eventCount int64
}

func indexGroups(panes []PaneTable, maxGroups, expectedGroups int) groupIndex {
	entryCount := 0
	for _, pane := range panes {
		entryCount += len(pane.keys)
	}
	ix := groupIndex{panes: panes, entries: make([]paneGroup, 0, entryCount)}
	indexByKey := make(map[string]int32, min(expectedGroups, entryCount))
	for paneIndex, pane := range panes {
		for groupInPane, key := range pane.keys {
			entry, eventCount := int32(len(ix.entries)), pane.eventCounts[groupInPane]
			switch i, found := indexByKey[key]; {
			case found:
				group := &ix.groups[i]
				ix.entries[group.tail].next = entry
				group.tail, group.eventCount = entry, group.eventCount+eventCount
			case len(ix.groups) < maxGroups:
				indexByKey[key] = int32(len(ix.groups))
				ix.groups = append(ix.groups, windowGroup{entry, entry, eventCount})
			default:
				ix.refusedCount += eventCount
				continue
			}
			ix.entries = append(ix.entries, paneGroup{pane: int32(paneIndex), group: int32(groupInPane)})
		}
	}
	return ix
}

// combineCells returns the accumulators of the group whose first entry is head, and charges them to target.
func (ix *groupIndex) combineCells(target *Table, head int32) []aggregate.Accumulator {
	cells := target.appendCells(make([]aggregate.Accumulator, 0, len(target.constructors)))
	for column, cell := range cells {
		sources := ix.sources[:0]
		for entry := ix.entries[head]; ; entry = ix.entries[entry.next] {
			table := ix.panes[entry.pane].Table
			source := aggregate.PaneCell{Accumulator: table.Cells(int(entry.group))[column], Account: &table.Account}
			sources = append(sources, source)
			if entry.next == 0 {
				break
			}
		}
		ix.sources = sources
		cell.CombinePanes(&target.Account, sources)
		// Compacting a pane's cell can also exceed the limit.
		target.IsPartial = target.IsPartial ||
			slices.ContainsFunc(sources, func(source aggregate.PaneCell) bool { return source.Account.IsPartial })
	}
	return cells
}
