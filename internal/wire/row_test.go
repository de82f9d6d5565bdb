package wire

import (
	"encoding/json"
	"slices"
	"testing"
	"unicode/utf8"
)

func TestReadRowMetadata_ReadsOnlyTopLevelMembers(t *testing.T) {
	window := Span{From: 10, To: 20}
	for row, expected := range map[string]RowMetadata{
		`{"payload":{"@partial":true}}`:                              {},
		`{"text":"\"@partial\":true"}`:                               {},
		`{"row":{"@window":{"start":10,"end":20},"@partial":true}}`:  {},
		`{"@window":{"start":"x"},"@partial":1}`:                     {},
		`{"@partial":true}`:                                          MarkerMetadata(Span{}),
		`{"n":1,"@partial":true}`:                                    {Partial: true},
		`{"row":{"@partial":true},"@window":{"start":10,"end":20}}`:  {Window: window},
		`{"n":1,"@window":{"start":10,"end":20},"@partial":true}`:    {Window: window, Partial: true},
		`{"@window":{"start":10,"end":20},"@partial":true}`:          MarkerMetadata(window),
		`{"@window":{"start":10,"end":20},"@partial":true,"note":1}`: {Window: window, Partial: true},
	} {
		if actual := ReadRowMetadata([]byte(row)); actual != expected {
			t.Errorf("%s has %+v, expected %+v", row, actual, expected)
		}
	}
}

func TestAppendRow_WritesMetadataOnceAtTopLevel(t *testing.T) {
	const members = `"@window":{"start":10,"end":20},"@partial":true}`
	partial := RowMetadata{Window: Span{From: 10, To: 20}, Partial: true}
	for _, c := range []struct {
		object   string
		metadata RowMetadata
		expected string
	}{
		{`{}`, partial, `{` + members},
		{`{"row":{"n":1,` + members + `}`, partial, `{"row":{"n":1,` + members + `,` + members},
		{`{"@window":{"start":1,"end":2},"@partial":false,"n":1}`, partial, `{"n":1,` + members},
		{`{"n":1,` + members, partial, `{"n":1,` + members},
		{`{"@window":"own","@partial":0 }`, RowMetadata{}, `{"@window":"own","@partial":0}`},
		{`{"@partial":true,"n":1}`, RowMetadata{}, `{"@partial":true,"n":1}`},
		{"{\"c\":\"M\xfcnchen\"}", RowMetadata{}, "{\"c\":\"M\ufffdnchen\"}"},
	} {
		if row := AppendRow(nil, []byte(c.object), c.metadata); string(row) != c.expected {
			t.Errorf("%s with %+v gave %s, expected %s", c.object, c.metadata, row, c.expected)
		}
	}
}

// Whatever an object holds, its row is valid JSON that has the metadata.
func FuzzAppendRow(f *testing.F) {
	f.Add([]byte(`{"a":1,"@window":{"start":-5,"end":10},"@partial":true}`), int64(0), false)
	f.Add([]byte(`{"@window":{"start":{"a":1}}}`), int64(5), true)
	f.Add([]byte(`{"a":{"@window":{"start":"}"}} }`), int64(-5), false)
	f.Fuzz(func(t *testing.T, object []byte, windowEnd int64, partial bool) {
		ReadRowMetadata(object)
		if !json.Valid(object) || object[0] != '{' || object[len(object)-1] != '}' || slices.Contains(object, '\n') ||
			slices.Contains(object, '\r') {
			return
		}
		row := AppendRow(nil, object, RowMetadata{Window: Span{To: windowEnd}, Partial: partial})
		read := ReadRowMetadata(row)
		if !json.Valid(row) || !utf8.Valid(row) {
			t.Errorf("%s gave %s", object, row)
		}
		if partial && !read.Partial || windowEnd != 0 && read.Window.To != windowEnd {
			t.Errorf("%s lacks its metadata", row)
		}
	})
}

func TestRowTags_RoundTripThroughBatch(t *testing.T) {
	expected := []RowMetadata{{}, {Partial: true}, {Window: Span{From: -20, To: 0}}, MarkerMetadata(Span{From: 1, To: 2})}
	var batch BatchWriter
	batch.Reset("s")
	for _, metadata := range expected {
		batch.AddRow(metadata, []byte(`{"@partial":true}`))
	}
	var actual []RowMetadata
	err := new(BatchReader).Read(batch.Frame(0, 0)[headerBytes:], func(tags []Handle, _ []byte) {
		actual = append(actual, DecodeRowTags(tags))
	})
	if err != nil || !slices.Equal(actual, expected) {
		t.Errorf("got %+v and %v, expected %+v", actual, err, expected)
	}
}

func TestLosses_KeepsGapSeparateFromCountedLoss(t *testing.T) {
	var losses Losses
	for _, count := range []int64{5, 0, 2, 0} {
		losses.Add(Loss{Reason: WorkerSlow, Count: count})
	}
	if expected := (Losses{{Reason: WorkerSlow, Count: 7}, {Reason: WorkerSlow}}); !slices.Equal(losses, expected) {
		t.Errorf("got %+v, expected %+v", losses, expected)
	}
}

func TestWindowSet_CoversEveryWindowWithinLimit(t *testing.T) {
	var set WindowSet
	for start := range int64(2 * MaxMarkers) {
		set.Add(Span{})
		set.AddAll([]Span{{start, start + 1}, {0, 1}})
	}
	if len(set) != MaxMarkers || set[MaxMarkers-1] != (Span{MaxMarkers - 1, 2 * MaxMarkers}) {
		t.Errorf("the set has %d windows, and ends with %+v", len(set), set[len(set)-1])
	}
	set.AddMarker(Span{})
	set.Add(Span{2 * MaxMarkers, 2*MaxMarkers + 1})
	if !slices.Contains(set, Span{}) || len(set) != MaxMarkers+1 {
		t.Errorf("a full set has %d windows after AddMarker, expected %d with the zero Span", len(set), MaxMarkers+1)
	}
}
