package raftstore

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"time"
)

// Restore replaces the whole state. As one log entry, it cannot be half applied.
type Restore struct {
	// State is [State.Encode]'s output, gzipped.
	State []byte `json:"state"`
	// Replace allows the restore even if there are clusters.
	Replace bool `json:"replace,omitempty"`
}

// Restore makes state, which [State.Resume] has brought up to date, that of all
// the masters. key is a [Command.Key]. Unless replace is set, it returns [ErrConflict] if
// there are clusters.
func (s *Store) Restore(ctx context.Context, state *State, key string, replace bool, now time.Time) error {
	if state.Format() > s.Format() {
		return ErrFormatNotEnabled
	}
	var compressed bytes.Buffer
	compressor := gzip.NewWriter(&compressed)
	if err := errors.Join(state.encodeTo(compressor), compressor.Close()); err != nil {
		return err
	}
	_, err := s.Apply(ctx, Command{
		At: now.UnixMilli(), Key: key, Restore: &Restore{State: compressed.Bytes(), Replace: replace},
	})
	return err
}

// applyRestore returns the state after a Restore command at a log index. That is s if the command is a repeat or is
// rejected. A rejection satisfies [IsRejection].
func (s *State) applyRestore(index uint64, c Command) (*State, error) {
	if s.HasApplied(c.Key) {
		return s, nil
	}
	if len(s.Clusters) > 0 && !c.Restore.Replace {
		return s, rejectf(ErrConflict,
			"these masters have clusters, which a restore would discard; save a snapshot of them first, and then pass --replace")
	}
	decompressor, err := gzip.NewReader(bytes.NewReader(c.Restore.State))
	if err != nil {
		return s, err
	}
	data, err := io.ReadAll(decompressor)
	if err != nil {
		return s, err
	}
	next, err := DecodeState(data)
	if err != nil {
		return s, err
	}
	// A state that was lost may have had much higher indexes than the snapshot, even through its own restores. The time
	// in microseconds exceeds them all, since no log grows by an entry each microsecond. The result is still exact as a
	// JSON number.
	next.Generation = max(uint64(c.At)*1000, s.Index, next.Index)
	next.Index = next.Generation + index
	for _, j := range next.Jobs {
		j.Epoch = next.Index
	}
	for name, cluster := range next.Clusters {
		cluster.EndpointsIndex = next.Index
		if old := s.Clusters[name]; old != nil {
			next.skipJobNumbers(cluster, old.LastJobCount)
		}
	}
	next.keepRevocations(s)
	next.RaisedFormat = s.RaisedFormat
	next.StreamMapIndex = next.Index
	// Mantis's publishers discard a map whose timestamp went back.
	if latest := max(s.StreamMap.Timestamp, next.StreamMap.Timestamp); latest != 0 {
		next.StreamMap.Timestamp = max(c.At, latest+1)
	}
	if c.Key != "" {
		next.addIdempotencyRecord(IdempotencyRecord{Key: c.Key, At: c.At})
	}
	return next, nil
}
