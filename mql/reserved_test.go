package mql_test

import (
	"slices"
	"testing"

	"github.com/mantid-io/mantid/mql"
)

func TestEvaluator_RenamesReservedMembers(t *testing.T) {
	const event = `{"@partial":true,"@window":"bay","_@window":null,"@id":7,"a":{"@partial":true}}`
	const window = `"@window":{"start":0,"end":1000}}`
	for _, c := range []struct{ query, event, expected string }{
		{`select * window 1s`, event,
			`{"_@partial":true,"__@window":"bay","_@window":null,"@id":7,"a":{"@partial":true},` + window},
		{`select * window 1s`, `{"\u0040partial":true}`, `{"_@partial":true,` + window},
		{`select * window |1|`, `{"@partial":true}`, `{"_@partial":true}`},
		{`select e["@partial"] window 1s`, event, `{"_@partial":true,` + window},
		{`select e["@window"], e["@id"], count(*) as n window 1s group by e["@window"], e["@id"] ` +
			`having e["@window"] == "bay"`, event, `{"_@window":"bay","_@id":7,"n":1,` + window},
		{`select e["@partial"], count(*) as "_@partial" window 1s group by e["@partial"]`, event,
			`{"__@partial":true,"_@partial":1,` + window},
		{`select *`, event, event},
	} {
		ev, rows := newEvaluator(t, c.query, mql.Options{Live: true})
		addEvents(t, ev, 0, c.event)
		ev.AdvanceWatermark(1000)
		if !slices.Equal(*rows, []string{c.expected}) {
			t.Errorf("%s\nreturned %s\nexpected %s", c.query, *rows, c.expected)
		}
	}
}
