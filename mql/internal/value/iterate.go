package value

import (
	"encoding/binary"
	"math/bits"
)

// The functions of this file take valid JSON, and check nothing.

// Iterator visits the elements of a list or the members of an object.
type Iterator struct {
	parent Value
	offset int
	Key    Value // nil in a list
	Value  Value
}

// Children returns an iterator over v. It is empty unless v is a list or an object.
func (v Value) Children() Iterator {
	if v.Kind() < List {
		return Iterator{}
	}
	return Iterator{parent: v, offset: 1}
}

// Next advances to the next child, and reports whether there is one.
func (c *Iterator) Next() bool {
	b := c.parent
	i := SkipSpace(b, c.offset)
	if i >= len(b)-1 {
		return false
	}
	if b[0] == '{' {
		end := SkipString(b, i)
		c.Key = b[i:end]
		i = SkipSpace(b, SkipSpace(b, end)+1)
	}
	end := SkipValue(b, i)
	c.Value = b[i:end]
	if b[i] == 'n' {
		c.Value = nil
	}
	c.offset = SkipSpace(b, end) + 1
	return true
}

// SkipSpace returns the index of the first byte from i on that is not white space.
func SkipSpace(b []byte, i int) int {
	for i < len(b) && b[i] <= ' ' && IsSpace(b[i]) {
		i++
	}
	return i
}

// IsSpace reports whether c is white space in JSON.
func IsSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\n' || c == '\r' }

// SkipString returns the index after the string that opens at i.
func SkipString(b []byte, i int) int {
	i = FindStringStop(b, i+1)
	for b[i] == '\\' {
		i = FindStringStop(b, i+2)
	}
	return i + 1
}

// SkipValue returns the index after the value that begins at i, which must be inside a list or an object.
func SkipValue(b []byte, i int) int {
	for depth := 0; ; {
		switch b[i] {
		case '"':
			i = SkipString(b, i)
			if depth == 0 {
				return i
			}
			continue
		case '[', '{':
			depth++
		case ']', '}':
			if depth == 0 {
				return i
			}
			depth--
			if depth == 0 {
				return i + 1
			}
		case ',', ' ', '\t', '\n', '\r':
			if depth == 0 {
				return i
			}
		}
		i++
	}
}

// FindStringStop returns the index of the first quote or backslash from i on, inside a valid string.
func FindStringStop(b []byte, i int) int {
	for ; i+8 <= len(b); i += 8 {
		if stops := stringStops(binary.LittleEndian.Uint64(b[i:])); stops != 0 {
			return i + bits.TrailingZeros64(stops)>>3
		}
	}
	for b[i] != '"' && b[i] != '\\' {
		i++
	}
	return i
}

// IsDeeperThan reports whether v has more than maxDepth levels of lists and objects.
func (v Value) IsDeeperThan(maxDepth int) bool {
	for i, depth := 0, 0; i < len(v); i++ {
		switch v[i] {
		case '"':
			i = SkipString(v, i) - 1
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
		if depth > maxDepth {
			return true
		}
	}
	return false
}
