package mql

// TakePartials removes the open windows of a mergeable query, and passes their state to emit in chunks for
// [Evaluator.MergePartial]. A chunk is valid during the call. It holds groups of one window or pane whose keys hash to
// bucket, which is less than bucketCount. windowEnd is the end of the first window that needs it.
func (ev *Evaluator) TakePartials(bucketCount int, emit func(bucket int, windowEnd int64, chunk []byte)) error {
	return ev.windows.TakePartials(bucketCount, emit)
}

// MergePartial adds a chunk from another evaluator of the same query, as if its events had been added here. If its
// groups are corrupt, it returns an error and the chunk's window is partial.
func (ev *Evaluator) MergePartial(chunk []byte) error { return ev.windows.MergePartial(chunk) }

// MergePane adds a chunk from [Pane.Take], as if its events had been added at paneTime, which is inside the pane.
func (ev *Evaluator) MergePane(chunk []byte, paneTime int64) error {
	return ev.windows.MergePane(chunk, paneTime)
}

// Flush emits what the open windows hold, and lets later input open them again. It is for [Options.Candidates].
func (ev *Evaluator) Flush() { ev.windows.Flush() }

// GroupCount returns the greatest number of groups in an open window. For sliding windows it is an estimate, from the
// open panes and the last window that closed.
func (ev *Evaluator) GroupCount() int { return ev.windows.GroupCount() }

// UsedBytes returns what this evaluator, and those that share its limits, have charged against MaxBytes.
func (ev *Evaluator) UsedBytes() int { return ev.pool.UsedBytes - ev.pool.ExternalBytes }

// SetExternalBytes charges state that is held elsewhere against MaxBytes. It replaces the amount of the previous call.
func (ev *Evaluator) SetExternalBytes(byteCount int) {
	ev.pool.UsedBytes += byteCount - ev.pool.ExternalBytes
	ev.pool.ExternalBytes = byteCount
}

// RowsEmitted returns the number of rows that count against a limit on the whole output.
func (ev *Evaluator) RowsEmitted() int64 { return ev.writer.RowsEmitted() }

// AddRowsEmitted counts the rows that a previous evaluator of the query has emitted against that limit.
func (ev *Evaluator) AddRowsEmitted(rowCount int64) { ev.writer.AddRowsEmitted(rowCount) }

// TakeEstimates removes the estimates of an anomaly clause, and passes them to emit in chunks for
// [Evaluator.MergeEstimates]. A chunk is valid during the call.
func (ev *Evaluator) TakeEstimates(emit func(chunk []byte)) { ev.writer.TakeEstimates(emit) }

// MergeEstimates adds a chunk from a previous evaluator of the query.
func (ev *Evaluator) MergeEstimates(chunk []byte) error { return ev.writer.MergeEstimates(chunk) }

// MarkHistoryLost declares that the row count and the estimates of a previous evaluator are lost. Rows are then partial
// if they may exceed a limit on the whole output, or if their anomaly flag rests on an estimate that has not converged.
func (ev *Evaluator) MarkHistoryLost() { ev.writer.MarkHistoryLost() }
