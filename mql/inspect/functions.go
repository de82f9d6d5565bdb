package inspect

import (
	"strings"

	"github.com/mantid-io/mantid/mql/internal/aggregate"
	"github.com/mantid-io/mantid/mql/internal/scalar"
)

// Function describes one of MQL's functions.
type Function struct {
	// Name is in lower case. Description is Markdown, and empty if that of the previous function applies.
	Name, Usage, Description string
	IsAggregate              bool
}

// ListFunctions returns the aggregates and then the scalar functions, in the order of the reference page.
func ListFunctions() (functions []Function) {
	for _, f := range aggregate.Functions {
		functions = append(functions, Function{strings.ToLower(f.Name), f.Usage, f.Description, true})
	}
	for _, f := range scalar.Functions {
		functions = append(functions, Function{f.Name, f.Usage, f.Description, false})
	}
	return functions
}
