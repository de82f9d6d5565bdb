package windowing

import (
	"errors"
	"hash/fnv"

	"github.com/mantid-io/mantid/internal/varint"
	"github.com/mantid-io/mantid/internal/window"
	"github.com/mantid-io/mantid/mql/internal/summary"
)

var errNotMergeable = errors.New("only aggregates over time windows, or over all input, have partial results")

// TakePartials removes the open panes, and passes their state to emit in chunks. mql.Evaluator.TakePartials documents
// the parameters.
func (o *Operator) TakePartials(bucketCount int, emit func(bucket int, windowEnd int64, chunk []byte)) error {
	if !o.Query.IsMergeable() {
		return errNotMergeable
	}
	panes := o.set.TakePanes()
	o.combiner.ClearCache(o.Pool)
	for i, p := range panes {
		panes[i] = nil
		header := summary.Header{
			FirstStart: o.set.FirstOpenStart(p), LastStart: p.LastStart, PartialThrough: o.findPartialThrough(p),
		}
		windowEnd := header.FirstStart + o.set.Size
		drainTable(p.State.Table, header, bucketCount, func(bucket int, chunk []byte) { emit(bucket, windowEnd, chunk) })
		o.releasePane(p)
	}
	return nil
}

// drainTable encodes the groups of table in chunks, partitioned by the hash of their keys, and frees their accumulators.
func drainTable(table *summary.Table, header summary.Header, bucketCount int, emit func(bucket int, chunk []byte)) {
	chunks, hash := map[int][]byte{}, fnv.New32a()
	for group, key := range table.Keys() {
		hash.Reset()
		_, _ = hash.Write([]byte(key)) // a hash never returns an error
		bucket := int(hash.Sum32() % uint32(bucketCount))
		chunk := chunks[bucket]
		if len(chunk) == 0 {
			chunk = table.AppendHeader(chunk, header)
		}
		chunk = table.AppendGroup(chunk, group)
		clear(table.Cells(group)) // the chunks use their memory
		if len(chunk) >= summary.ChunkBytes {
			emit(bucket, chunk)
			chunk = nil
		}
		chunks[bucket] = chunk
	}
	for bucket, chunk := range chunks {
		if len(chunk) > 0 {
			emit(bucket, chunk)
		}
	}
}

// MergePartial adds a chunk to the windows that its header names.
func (o *Operator) MergePartial(chunk []byte) error {
	if !o.Query.IsMergeable() {
		return errNotMergeable
	}
	header, groups, err := o.Summarizer.DecodeHeader(chunk, o.set.Size)
	if err != nil {
		return err
	}
	return o.mergeGroups(header, groups)
}

// MergePane adds a chunk of a publisher's pane to the windows that contain paneTime.
func (o *Operator) MergePane(chunk []byte, paneTime int64) error {
	if !o.Query.IsMergeable() {
		return errNotMergeable
	}
	header, groups, err := o.Summarizer.DecodeHeader(chunk, o.set.Size)
	if err != nil || o.Writer.Done() {
		return err
	}
	if o.isTimed {
		header.Range = o.set.Assign(paneTime)
	}
	if header.FirstStart > header.LastStart {
		return nil // paneTime is in a gap between windows
	}
	if header.PartialThrough != window.NoTime {
		header.PartialThrough = header.LastStart
	}
	return o.mergeGroups(header, groups)
}

func (o *Operator) mergeGroups(header summary.Header, groups varint.Decoder) error {
	switch {
	case !o.isTimed:
		header = summary.NewWindowHeader(0, header.PartialThrough != window.NoTime)
	case o.set.LastStart(header.LastStart) != header.LastStart, o.set.LastStart(header.FirstStart) != header.FirstStart:
		return summary.ErrCorrupt
	case o.set.IsLate(header.Range):
		o.lateCount += o.Summarizer.CountEvents(groups)
		if o.set.IsClosed(header.LastStart) {
			return nil
		}
	}
	p := o.openPane(header.Range)
	if p == nil {
		o.Pool.RefusedCount += o.Summarizer.CountEvents(groups)
		return nil
	}
	err := p.State.Table.MergeGroups(groups)
	p.State.partialThrough = max(p.State.partialThrough, header.PartialThrough)
	p.State.IsPartial = p.State.IsPartial || err != nil
	return err
}
