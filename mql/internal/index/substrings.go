package index

import "strings"

// substringSet finds which of many substrings, of two bytes or more, occur in
// a text. A bitmap of their first two bytes excludes most offsets, and a
// trie decides the rest.
type substringSet struct {
	starts *[64]uint64
	root   trieNode
	// hasAsterisk is set if a substring may occur in a masked text and not in the original.
	hasAsterisk bool
}

type trieNode struct {
	edges    string // the byte that leads to each child
	children []*trieNode
	postings []posting
}

func startBit(a, b byte) (word, bit uint) { return uint(a) % 64, uint(b) % 64 }

func (s *substringSet) add(substring string, entry posting) {
	if s.starts == nil {
		s.starts = new([64]uint64)
	}
	word, bit := startBit(substring[0], substring[1])
	s.starts[word] |= 1 << bit
	s.hasAsterisk = s.hasAsterisk || strings.Contains(substring, "*")
	n := &s.root
	for offset := range len(substring) {
		i := strings.IndexByte(n.edges, substring[offset])
		if i < 0 {
			i = len(n.edges)
			n.edges, n.children = n.edges+substring[offset:offset+1], append(n.children, &trieNode{})
		}
		n = n.children[i]
	}
	n.postings = append(n.postings, entry)
}

func (s *substringSet) find(searcher *Searcher, text []byte) {
	for offset := 1; offset < len(text); offset++ {
		if word, bit := startBit(text[offset-1], text[offset]); s.starts[word]>>bit&1 == 0 {
			continue
		}
		n := &s.root
		for _, c := range text[offset-1:] {
			edge := -1
			if len(n.edges) > 1 {
				edge = strings.IndexByte(n.edges, c)
			} else if len(n.edges) == 1 && n.edges[0] == c { // the common case needs no call
				edge = 0
			}
			if edge < 0 {
				break
			}
			n = n.children[edge]
			if len(n.postings) > 0 {
				searcher.countPostings(n.postings)
				searcher.hasSubstringHit = true
			}
		}
	}
}
