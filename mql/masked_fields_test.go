package mql_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/mql"
)

func TestEvaluator_MaskedKeyMakesRowPartial(t *testing.T) {
	events := []string{
		`{"id":1,"l":[2,"x",{"k":null}],"sessionToken":"a","url":"/cb?token=a","user":{"password":"a"}}`,
		`{"id":2,"l":[2,"x",{"k":null}],"sessionToken":"b","url":"/cb?token=b","user":{"password":"b"}}`,
	}
	const sticky = ` sample {"strategy":"STICKY","keys":["sessionToken"],"threshold":9999}`
	for text, expectedFields := range map[string][]string{
		"select count(distinct sessionToken) window 1s":                        {"sessionToken"},
		"select list(distinct user.password) window 2s 1s":                     {"user.password"},
		"select count(*) window 1s group by id, l, absent, sessionToken":       {"sessionToken"},
		"select count(*) from stream join stream 1s on sessionToken window 1s": {"sessionToken"},
		"select count(*) from stream join stream 1s on id window 1s" + sticky:  {"sessionToken"},
		"select count(sessionToken), count(distinct id) window 1s":             nil,
		"select count(distinct url) window 1s":                                 {"url"},
		"select count(*) window 1s group by url, user":                         nil,
	} {
		q := mustParse(t, text)
		for _, usesPanes := range slices.Compact([]bool{false, q.CanPreAggregate()}) {
			var rows []string
			ev, err := mql.NewEvaluator(q, mql.Options{Live: true}, func(row []byte) error {
				rows = append(rows, string(row))
				return nil
			})
			if err != nil {
				t.Fatal(err)
			}
			ev.AdvanceWatermark(1)
			ev.EnableEmptyWindows()
			m := mql.NewIndex([]*mql.Query{q}).NewMatcher(newDefaultMask(t), nil)
			for _, event := range events {
				matched, _ := m.Match([]byte(event), 0)
				if !usesPanes {
					err = ev.Add(mql.DefaultStream, m.Project(matched), 1)
					continue
				}
				var pane mql.Pane
				m.Aggregate(0, &pane)
				pane.Take(func(chunk []byte) { err = ev.MergePane(chunk, 1) })
			}
			ev.AdvanceWatermark(1000)
			isPartial := len(rows) > 0 && strings.Contains(rows[0], `"@partial":true`)
			fields := ev.TakeMaskedFields()
			if err != nil || len(rows) == 0 || isPartial != (expectedFields != nil) || !slices.Equal(fields, expectedFields) {
				t.Errorf("%s, with usesPanes %v, returned %q for the fields %q: %v", text, usesPanes, rows, fields, err)
			}
		}
	}
}

func TestEvaluator_AsterisksInFileAreNotMasked(t *testing.T) {
	var rows []string
	ev, err := mql.NewEvaluator(mustParse(t, "select count(distinct a) as n group by a"), mql.Options{}, func(row []byte) error {
		rows = append(rows, string(row))
		return nil
	})
	if err != nil || ev.Add("", []byte(`{"a":"***"}`), 0) != nil || ev.Close() != nil {
		t.Fatal(err)
	}
	assertRows(t, "a file", rows, `{"n":1}`)
}
