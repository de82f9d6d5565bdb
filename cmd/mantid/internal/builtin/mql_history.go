package builtin

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/mantid-io/mantid/mql"
)

// historyState says what a [windowOperator] with the Single route has of the query's history: the count of rows against
// its limit, and its anomaly estimates.
type historyState byte

const (
	// historyAbsent is the state of a worker that does not own the query, or waits for the previous owner.
	historyAbsent historyState = iota
	historyComplete
	// historyTruncated begins at a failure.
	historyTruncated
)

// historyTag is the first byte of a state chunk that holds history. No partial aggregate starts with it. The second
// byte is estimatesKind, or rowCountKind in the last chunk, where the sender's historyState follows.
const (
	historyTag                  = 0
	estimatesKind, rowCountKind = 0, 1
)

// ObserveFailure implements [engine.FailureObserver].
func (o *windowOperator) ObserveFailure() { o.hasSeenFailure = true }

// startHistory is called once this worker owns the query. If no history has arrived, the job is new or has lost it.
func (o *windowOperator) startHistory(ev *mql.Evaluator) {
	switch {
	case o.history != historyAbsent:
	case o.hasSeenFailure:
		o.history = historyTruncated
		ev.MarkHistoryLost()
	default:
		o.history = historyComplete
	}
}

func (o *windowOperator) extractHistory(ev *mql.Evaluator, emit func([]byte)) {
	ev.TakeEstimates(func(chunk []byte) {
		if o.history != historyAbsent { // otherwise they would replace those of the owner
			emit(slices.Concat([]byte{historyTag, estimatesKind}, chunk))
		}
	})
	emit(binary.AppendVarint([]byte{historyTag, rowCountKind, byte(o.history)}, ev.RowsEmitted()))
	o.history = historyAbsent
}

// mergeHistory takes a chunk of extractHistory, without its tag.
func (o *windowOperator) mergeHistory(ev *mql.Evaluator, chunk []byte) error {
	if len(chunk) < 3 {
		return errors.New("decode the query's history: the chunk is truncated")
	}
	if chunk[0] == estimatesKind {
		return ev.MergeEstimates(chunk[1:])
	}
	o.history = max(o.history, historyState(chunk[1]))
	if o.history == historyTruncated {
		ev.MarkHistoryLost()
	}
	rowCount, _ := binary.Varint(chunk[2:])
	ev.AddRowsEmitted(rowCount)
	return nil
}
