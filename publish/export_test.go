package publish

import (
	"testing"

	"github.com/mantid-io/mantid/mql"
)

// ReplaceCompileQuery has publishers compile queries with compile, which gets the real function, until the test ends.
func ReplaceCompileQuery(t *testing.T, compile func(string, func(string) (*mql.Query, error)) (*mql.Query, error)) {
	original := compileQuery
	compileQuery = func(text string) (*mql.Query, error) { return compile(text, original) }
	t.Cleanup(func() { compileQuery = original })
}

// CorruptCurrentRoutes makes the drainer panic outside matching, at its next report.
func (p *Publisher) CorruptCurrentRoutes() {
	p.compiledTables <- &routingTable{refusals: []refusal{{}}}
}
