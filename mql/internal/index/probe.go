package index

import (
	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/scalar"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// posting identifies the term that an atom belongs to.
type posting struct {
	term, query uint32
	atomCount   uint64 // of the term
}

// probe finds the atoms that the value at one path satisfies.
type probe struct {
	rest           []fieldpath.Step // from the probe's node to the value
	isFedByScanner bool
	texts          map[string][]posting
	ranges         rangeSet
	// foldedSubstrings are looked for in lower case.
	substrings, foldedSubstrings substringSet
	// isEvent is set if the value is the whole event.
	isEvent bool
}

func (p *probe) hasSubstrings() bool {
	return p.substrings.starts != nil || p.foldedSubstrings.starts != nil
}

func (p *probe) add(atom plan.Atom, entry posting) {
	for _, text := range atom.Texts {
		if p.texts == nil {
			p.texts = map[string][]posting{}
		}
		p.texts[text] = append(p.texts[text], entry)
	}
	for _, r := range atom.Ranges {
		p.ranges.pending = append(p.ranges.pending, postedRange{r, entry})
	}
	switch {
	case atom.FoldsCase:
		p.foldedSubstrings.add(atom.Substring, entry)
	case atom.Substring != "":
		p.substrings.add(atom.Substring, entry)
	}
}

// lookUp counts the atoms that v satisfies.
func (p *probe) lookUp(s *Searcher, v value.Value) {
	switch k := v.Kind(); {
	case k == value.Null:
		return
	case k == value.Number && len(p.ranges.bounds) > 0:
		p.ranges.find(s, v.Float())
	case (k == value.String || k == value.Bool) && p.texts != nil:
		s.countPostings(p.texts[string(v.Text(&s.env.Left))])
	}
	if v[0] == '"' && len(p.ranges.bounds) > 0 {
		if number := v.UnquoteNumber(&s.env.Left); number != nil {
			p.ranges.find(s, number.Float())
		}
	}
	if p.substrings.starts != nil {
		p.substrings.find(s, v.Text(&s.env.Left))
	}
	if p.foldedSubstrings.starts != nil {
		p.lookUpFolded(s, v)
	}
}

func (p *probe) lookUpFolded(s *Searcher, v value.Value) {
	env := s.env
	if p.isEvent {
		env.Right = scalar.AppendFoldedStrings(env.Right[:0], v, &env.Left)
	} else {
		env.Right = value.AppendLower(env.Right[:0], v.Text(&env.Left))
	}
	p.foldedSubstrings.find(s, env.Right)
}
