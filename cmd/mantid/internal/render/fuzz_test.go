package render

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmem"
	"github.com/mantid-io/mantid/mql"
)

func TestParseRecord_DoesNotCopyLongKeyForEachChild(t *testing.T) {
	row := []byte(`{"` + strings.Repeat("k", 100_000) + `":{` + strings.Repeat(`"a":1,`, 5000) + `"b":2}}`)
	testmem.AtMost(t, 4<<20, "the row", func() { parseRecord(row) })
}

// Any event gives a header and a row with equally many cells, and no terminal control character.
func FuzzCSV(f *testing.F) {
	f.Add([]byte(`{"a":"=1\n\u001b[2J","b":{"c":[1,null]},"b.c":"\"","@window":{"start":1e99}}`))
	query, err := mql.Parse("select *")
	testcluster.Must(f, err)
	f.Fuzz(func(t *testing.T, row []byte) {
		if !json.Valid(row) || row[0] != '{' {
			return
		}
		var out bytes.Buffer
		rows := NewCSV(&out, query, true)
		testcluster.Must(t, rows.Row(row))
		testcluster.Must(t, rows.Flush())
		text := out.String()
		if records, err := csv.NewReader(&out).ReadAll(); err != nil || len(records) != 2 ||
			!utf8.ValidString(text) || strings.ContainsAny(text, "\x1b\x07\r\u009b") {
			t.Errorf("%s gave %q, %v", row, text, err)
		}
	})
}
