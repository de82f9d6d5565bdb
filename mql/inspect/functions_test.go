package inspect_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/mql/inspect"
)

var update = flag.Bool("update", false, "rewrite the reference page")

const referencePage = "../../docs/mql-functions.md"

// formatTable returns the aggregates or the scalar functions as Markdown.
func formatTable(isAggregate bool) string {
	type row struct{ usages, description string }
	var rows []row
	for _, f := range inspect.ListFunctions() {
		switch {
		case f.IsAggregate != isAggregate:
		case f.Description == "":
			rows[len(rows)-1].usages += ", `" + f.Usage + "`"
		default:
			rows = append(rows, row{"`" + f.Usage + "`", f.Description})
		}
	}
	var table strings.Builder
	table.WriteString("| Function | Result |\n|---|---|\n")
	for _, r := range rows {
		fmt.Fprintf(&table, "| %s | %s |\n", r.usages, r.description)
	}
	return table.String()
}

func TestListFunctions_MatchesReferencePage(t *testing.T) {
	expected := "# MQL functions\n\n" +
		"[MQL](mql.md#expressions) gives the rules for null and for types, " +
		"and the [cookbook](cookbook.md) has examples.\n\n" +
		"## Aggregates\n\n" + formatTable(true) + "\n## Scalar functions\n\n" + formatTable(false)
	if *update {
		if err := os.WriteFile(referencePage, []byte(expected), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if actual, err := os.ReadFile(referencePage); err != nil || string(actual) != expected {
		t.Errorf("%s differs from the tables of functions (%v): run this test with -update", referencePage, err)
	}
}
