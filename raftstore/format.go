package raftstore

import (
	"bytes"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"slices"
)

// encode writes a log entry or a snapshot: one byte of format version, and then JSON. See [LatestFormat].
func encode[T Command | State](w io.Writer, version int, v *T) error {
	if _, err := w.Write([]byte{byte(version)}); err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(v)
}

// decode refuses an unknown field, since a master that ignored one would diverge from the others.
func decode[T Command | State](data []byte, v *T) error {
	if len(data) == 0 {
		return io.ErrUnexpectedEOF
	}
	if data[0] < 1 || data[0] > LatestFormat {
		return fmt.Errorf("it has format version %d and this binary reads up to version %d; "+
			"run the version of mantid that wrote it, or a newer one", data[0], LatestFormat)
	}
	return jsonv2.Unmarshal(data[1:], v, json.DefaultOptionsV1(), jsonv2.RejectUnknownMembers(true))
}

func (s *State) encodeTo(w io.Writer) error { return encode(w, s.Format(), s) }

// Encode returns the state in the format of a Raft snapshot.
func (s *State) Encode() ([]byte, error) {
	var data bytes.Buffer
	err := s.encodeTo(&data)
	return data.Bytes(), err
}

// DecodeState is the inverse of [State.Encode].
func DecodeState(data []byte) (*State, error) {
	state := NewState()
	state.StreamMap.Mappings = nil // or the default's entries would be merged in
	if err := decode(data, state); err != nil {
		return nil, err
	}
	if err := state.checkReferences(); err != nil {
		return nil, err
	}
	for _, receipt := range state.IdempotencyRecords {
		state.jobIDsByKey[receipt.Key] = receipt.JobID
	}
	return state, nil
}

// checkReferences returns an error for a nil or dangling reference, which would make a reader of the state panic.
func (s *State) checkReferences() error {
	if s.Clusters == nil || s.Jobs == nil {
		return errors.New("it has no list of clusters or of jobs")
	}
	for id, j := range s.Jobs {
		if j == nil || j.ID != id ||
			j.State.Live() && (s.Clusters[j.Cluster] == nil || len(j.Counts) == 0 || j.Request.SchedulingInfo == nil) {
			return fmt.Errorf("job %.200q is incomplete", id)
		}
	}
	for name, c := range s.Clusters {
		if c == nil || c.Name != name || len(c.Versions) == 0 ||
			slices.ContainsFunc(slices.Concat(c.LiveJobs, c.EndedJobs), func(id string) bool { return s.Jobs[id] == nil }) {
			return fmt.Errorf("cluster %.200q is incomplete", name)
		}
	}
	return nil
}
