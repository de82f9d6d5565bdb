package index

import (
	"slices"
	"strings"

	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/mask"
	"github.com/mantid-io/mantid/mql/internal/scan"
)

// secretChecks lists the nodes that must be checked for secrets during a search. Other nodes are looked up unchecked,
// because the index only finds candidates. But a candidate takes CPU time, which its subscriber can observe, so no part
// of a secret may make a query a candidate.
type secretChecks struct {
	beforeLookup, afterSubstringHit []*scan.Node
}

func (ix *Index) findSecretChecks() (checks secretChecks) {
	for _, n := range ix.tree.Nodes {
		switch probes := ix.entries[n.ID].probes; {
		case mask.MayBeMaskedKey(n.Key):
			checks.beforeLookup = append(checks.beforeLookup, n.SecretScope)
		case len(probes) == 0:
		case n.SecretScope != n || slices.ContainsFunc(probes, (*probe).needsMaskedValue):
			checks.beforeLookup = append(checks.beforeLookup, n)
		case slices.ContainsFunc(probes, (*probe).hasSubstrings):
			checks.afterSubstringHit = append(checks.afterSubstringHit, n)
		}
	}
	return checks
}

// needsMaskedValue reports whether p searches for the text "***", or reads what may be the value of a pair.
func (p *probe) needsMaskedValue() bool {
	for text := range p.texts {
		if strings.Contains(text, "*") {
			return true
		}
	}
	isElement := len(p.rest) > 0 && p.rest[len(p.rest)-1].Kind != fieldpath.KeyStep
	return p.substrings.hasAsterisk || p.foldedSubstrings.hasAsterisk || isElement ||
		slices.ContainsFunc(p.rest, func(s fieldpath.Step) bool {
			return s.Kind == fieldpath.KeyStep && (mask.IsPairValueKey([]byte(s.Key)) || mask.MayBeMaskedKey(s.Key))
		})
}
