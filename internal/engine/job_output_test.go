package engine

import "testing"

func TestAppendRow_EscapesResultThatLooksLikeMarker(t *testing.T) {
	const expected = `{"_@partial":true}`
	if row := AppendRow(nil, &Record{Data: []byte(`{"@partial":true}`)}); string(row) != expected {
		t.Errorf("got %s, expected %s", row, expected)
	}
}
