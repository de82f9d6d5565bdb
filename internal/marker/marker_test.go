package marker_test

import (
	"encoding/json"
	"testing"

	"github.com/mantid-io/mantid/internal/marker"
	"github.com/mantid-io/mantid/internal/wire"
)

var escapedRows = map[string]string{
	`{"@partial":true}`:                                `{"_@partial":true}`,
	`{ "\u0040partial" : true }`:                       `{"_@partial":true}`,
	`{"@id":"a","@partial":true}`:                      `{"_@id":"a","_@partial":true}`,
	`{"@window":{"start":0,"end":10},"@partial":true}`: `{"_@window":{"start":0,"end":10},"_@partial":true}`,
}

var unchangedRows = []string{
	`{}`, `{"@partial":false}`, `{"@window":1}`, `{"@partial":true,"n":1}`, `{"n":{"@partial":true}}`,
	`{"@timestamp":1}`, `["@partial"]`, `{"@partial":true`, `{"`,
}

func TestEscape_RenamesOnlyRowsThatLookLikeMarkers(t *testing.T) {
	for row, expected := range escapedRows {
		if actual := string(marker.Escape([]byte(row))); actual != expected {
			t.Errorf("%s gave %s, expected %s", row, actual, expected)
		}
	}
	for _, row := range unchangedRows {
		if actual := string(marker.Escape([]byte(row))); actual != row {
			t.Errorf("%s gave %s, expected no change", row, actual)
		}
	}
}

func FuzzEscape(f *testing.F) {
	for row := range escapedRows {
		f.Add([]byte(row))
	}
	for _, row := range unchangedRows {
		f.Add([]byte(row))
	}
	f.Fuzz(func(t *testing.T, row []byte) {
		escaped := marker.Escape(row)
		if json.Valid(row) && (!json.Valid(escaped) || wire.ReadRowMetadata(escaped).Marker) {
			t.Errorf("%s gave %s", row, escaped)
		}
	})
}
