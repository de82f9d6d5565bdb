package raftstore

import (
	"errors"
	"reflect"
	"strconv"
)

// LatestFormat is the newest format version of log entries and snapshots that this binary reads and writes.
//
// An installation stays at its version until every master reads a later one, and the leader applies
// [Command.RaiseFormat]. So a field that is added to a command or to the state, at any depth, needs a tag such as
// since:"2" and must be omitted when zero. A command that is to do something new needs such a field too, or masters of
// different releases would apply it differently. Raise LatestFormat if testdata has its list of fields already.
const LatestFormat = 2

// ErrFormatNotEnabled means that a command needs a format version that the installation is not yet at.
var ErrFormatNotEnabled = errors.New("the command needs a newer format version than the masters have agreed on")

// Format returns the installation's format version.
func (s *State) Format() int { return max(s.RaisedFormat, 1) }

// Format returns the format version of this replica's state. It never falls.
func (s *Store) Format() (version int) {
	s.View(func(state *State) { version = state.Format() })
	return version
}

// findRequiredFormat returns the highest version among the since tags of the fields that are set in v.
func findRequiredFormat(v reflect.Value) int {
	version := 1
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			version = findRequiredFormat(v.Elem())
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if !value.IsZero() {
				version = max(version, getFieldFormat(field), findRequiredFormat(value))
			}
		}
	case reflect.Slice, reflect.Map:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			break
		}
		for _, element := range v.Seq2() {
			version = max(version, findRequiredFormat(element))
		}
	default:
	}
	return version
}

// getFieldFormat returns the format version that introduced field.
func getFieldFormat(field reflect.StructField) int {
	version, _ := strconv.Atoi(field.Tag.Get("since")) // most fields have no tag
	return max(version, 1)
}
