package raftstore

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// listStoredFields adds to versions the JSON path of each field below t, with the format version that introduced it.
func listStoredFields(t reflect.Type, path string, version int, versions map[string]int) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return
	}
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		fieldVersion := max(version, getFieldFormat(field))
		switch {
		case field.Anonymous && name == "":
			listStoredFields(field.Type, path, fieldVersion, versions)
		case field.IsExported() && name != "-":
			fieldPath := path + "." + cmp.Or(name, field.Name)
			if fieldVersion > version && !strings.Contains(options, "omit") {
				fieldPath += " (lacks omitzero)"
				fieldVersion = 1
			}
			versions[fieldPath] = fieldVersion
			listStoredFields(field.Type, fieldPath, fieldVersion, versions)
		}
	}
}

// testdata/vN.fields lists the fields that format N added. Add the file once the format is in use, and never change it.
func TestFormat_EveryStoredFieldDeclaresItsVersion(t *testing.T) {
	const lastFrozenFormat = 2
	versions := map[string]int{}
	listStoredFields(reflect.TypeFor[Command](), "command", 1, versions)
	listStoredFields(reflect.TypeFor[State](), "state", 1, versions)
	for version := 1; version <= lastFrozenFormat; version++ {
		for _, path := range strings.Fields(string(readFixture(t, fmt.Sprintf("v%d.fields", version)))) {
			if versions[path] != version {
				t.Errorf("%s is stored by format %d, so it must stay readable", path, version)
			}
			delete(versions, path)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(versions)) {
		if versions[path] <= lastFrozenFormat || versions[path] > LatestFormat {
			t.Errorf(`%s is new, and needs the tag since:"%d" and that LatestFormat`, path, lastFrozenFormat+1)
		}
	}
}

func TestFormat_NewFieldIsRejectedUntilRaised(t *testing.T) {
	s := openSingleNode(t, "", true)
	defer s.Close()
	command := Command{SealedValues: []SealedValue{{Sealed: "x"}}}
	newerState := NewState()
	newerState.RaisedFormat = LatestFormat
	_, applyErr := s.Apply(t.Context(), command)
	restoreErr := s.Restore(t.Context(), newerState, "", false, time.Now())
	if !errors.Is(applyErr, ErrFormatNotEnabled) || !errors.Is(restoreErr, ErrFormatNotEnabled) {
		t.Fatalf("at format 1, the command gave %v and the restore %v", applyErr, restoreErr)
	}

	_, err := s.Apply(t.Context(), Command{RaiseFormat: LatestFormat})
	testcluster.Must(t, err)
	_, err = s.Apply(t.Context(), command)
	testcluster.Must(t, err)
	testcluster.Must(t, s.Restore(t.Context(), NewState(), "", false, time.Now()))
	s.View(func(state *State) {
		if snapshot, _ := state.Encode(); snapshot[0] != LatestFormat {
			t.Errorf("after the restore of an older snapshot, the state has format %d", snapshot[0])
		}
	})
}

func TestFindRequiredFormat_SearchesAtAnyDepth(t *testing.T) {
	state := NewState()
	state.Jobs["A-1"] = &Job{ID: "A-1"}
	if version := findRequiredFormat(reflect.ValueOf(state)); version != 1 {
		t.Errorf("with no new field set, the format is %d", version)
	}
	state.Jobs["A-1"].PlainParameters = []string{"webhook"}
	if version := findRequiredFormat(reflect.ValueOf(state)); version != 2 {
		t.Errorf("with a new field set, the format is %d", version)
	}
}
