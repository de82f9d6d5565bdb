package output

import (
	"errors"

	"github.com/mantid-io/mantid/internal/varint"
	"github.com/mantid-io/mantid/mql/internal/summary"
	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// A writer's history is the state that outlasts its windows: the count of rows against a limit on the whole output, and
// the anomaly estimates.

// RowsEmitted returns the number of rows that count against a limit on the whole output.
func (w *Writer) RowsEmitted() int64 { return w.rowsEmitted }

// AddRowsEmitted counts rows that another writer has emitted.
func (w *Writer) AddRowsEmitted(rowCount int64) {
	w.rowsEmitted += rowCount
	w.isDone = w.isDone || w.hasTotalLimit() && w.rowsEmitted >= w.query.Limit
}

func (w *Writer) hasTotalLimit() bool { return !w.isPerWindow && w.query.Limit != syntax.NoLimit }

// MarkHistoryLost flags the rows that another writer's history might have changed.
func (w *Writer) MarkHistoryLost() {
	w.mayExceedLimit = w.hasTotalLimit()
	if w.anomalies != nil {
		w.anomalies.isHistoryLost = true
	}
}

// TakeEstimates removes the anomaly estimates, and passes them to emit in chunks for [Writer.MergeEstimates].
func (w *Writer) TakeEstimates(emit func(chunk []byte)) {
	if w.anomalies == nil {
		return
	}
	var chunk []byte
	for group, e := range w.anomalies.estimates {
		chunk = varint.AppendBytes(chunk, []byte(group))
		chunk = varint.AppendFloat(varint.AppendFloat(chunk, e.value), e.lowerBound)
		if e.isProvisional {
			chunk = varint.AppendCount(chunk, 1)
		} else {
			chunk = varint.AppendCount(chunk, 0)
		}
		w.pool.UsedBytes -= getEstimateBytes(group)
		if len(chunk) >= summary.ChunkBytes {
			emit(chunk)
			chunk = chunk[:0]
		}
	}
	if len(chunk) > 0 {
		emit(chunk)
	}
	clear(w.anomalies.estimates)
}

// MergeEstimates adds the estimates in chunk, each in place of any that its group has.
func (w *Writer) MergeEstimates(chunk []byte) error {
	for decoder := varint.NewDecoder(chunk); decoder.Len() > 0; {
		group := string(decoder.ReadBytes())
		e := estimate{value: decoder.ReadFloat(), lowerBound: decoder.ReadFloat(), isProvisional: decoder.ReadCount() != 0}
		if decoder.Failed() || w.anomalies == nil {
			return errors.New("decode anomaly estimates: the chunk is truncated, or of another query")
		}
		if _, found := w.anomalies.estimates[group]; !found {
			w.pool.UsedBytes += getEstimateBytes(group) // they were within the same limit at their source
		}
		w.anomalies.estimates[group] = e
	}
	return nil
}
