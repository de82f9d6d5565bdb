package mask

import "unicode/utf8"

// A trigram is the last three letters of a text, ignoring case and every other byte, in five bits each.
const (
	letterBits   = 5
	trigramCount = 1 << (3 * letterBits)
)

// trigramSet holds the trigrams with which the names of secrets end. It rejects most other names in one pass, which
// costs far less than matching the rules.
type trigramSet [trigramCount]bool

func appendLetter(trigram uint, letter byte) uint {
	return (trigram<<letterBits | uint(letter)%(1<<letterBits)) % trigramCount
}

// addEnding adds every trigram with which a name that ends with ending can end.
func (s *trigramSet) addEnding(ending []byte) {
	trigram, stride := uint(0), uint(1)
	for _, c := range ending {
		if isLetter(c) {
			trigram, stride = appendLetter(trigram, c), min(stride<<letterBits, trigramCount)
		}
	}
	for ; trigram < trigramCount; trigram += stride {
		s[trigram] = true
	}
}

// mayContainEnding returns false only if name contains none of the endings.
func (s *trigramSet) mayContainEnding(name []byte) bool {
	trigram := uint(0)
	for _, c := range name {
		if isLetter(c) {
			trigram = appendLetter(trigram, c)
			if s[trigram] {
				return true
			}
		} else if c >= utf8.RuneSelf || c == '%' { // it may fold or decode to an ASCII letter
			return true
		}
	}
	return s[0] // set by an ending without letters
}
