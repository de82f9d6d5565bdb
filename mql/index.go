package mql

import (
	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/index"
	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/projection"
	"github.com/mantid-io/mantid/mql/internal/scan"
	"github.com/mantid-io/mantid/mql/internal/summary"
	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// Index is a set of queries that are compiled to be matched together. An event is looked up by its values, so its cost
// depends on the tests that it satisfies, and not on the number of queries.
type Index struct {
	tree      *scan.Tree
	queries   []indexedQuery
	terms     *index.Index
	projector projection.Projector
}

type indexedQuery struct {
	*plan.Query
	accept expr.Predicate
	// summarizer is nil unless the query can be pre-aggregated.
	summarizer *summary.Summarizer
}

// NewIndex compiles queries. A [Matcher] identifies each by its index in queries.
func NewIndex(queries []*Query) *Index {
	compiler := expr.NewCompiler()
	tree := compiler.Tree
	ix := &Index{tree: tree, queries: make([]indexedQuery, len(queries)), terms: index.New(tree, len(queries))}
	for i, query := range queries {
		q, compiled := query.plan, &ix.queries[i]
		compiled.Query = q
		ix.projector.AddQuery(tree, &q.Referenced)
		ix.terms.WatchFields(i, q.WatchedFields)
		if q.CanPreAggregate() {
			compiled.summarizer = summary.NewSummarizer(compiler, q)
		}
		sample, terms := q.PublisherSample(), q.Terms
		if sample != nil && sample.Strategy == syntax.RateStrategy {
			terms = []plan.Term{nil} // the sample counts every event
		}
		compiled.accept = compiler.CompileFilter(&q.Query, q.PublisherWhere(), sample)
		ix.terms.AddTerms(i, terms)
	}
	ix.projector.Freeze()
	tree.Freeze()
	ix.terms.Freeze()
	return ix
}
