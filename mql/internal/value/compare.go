package value

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/mantid-io/mantid/internal/varint"
)

// canonicalEnd terminates the canonical form of every kind but a string.
const canonicalEnd = 0xff

// AppendCanonical appends bytes that are identical for two values if and only if the values are equal. The form is
// self-delimiting, so that of a tuple is the concatenation.
func (v Value) AppendCanonical(dst []byte, buf *[]byte) []byte {
	dst = append(dst, byte(v.Kind()))
	switch v.Kind() {
	case String:
		return varint.AppendBytes(dst, v.Unquote(buf))
	case Bool:
		dst = append(dst, v[0])
	case Number:
		dst = v.appendExact(dst)
	case List:
		for c := v.Children(); c.Next(); {
			dst = c.Value.AppendCanonical(dst, buf)
		}
	case Object:
		members := map[string]Value{}
		for c := v.Children(); c.Next(); {
			members[string(c.Key.AppendCanonical(nil, buf))] = c.Value
		}
		for _, key := range slices.Sorted(maps.Keys(members)) {
			dst = members[key].AppendCanonical(append(dst, key...), buf)
		}
	}
	return append(dst, canonicalEnd)
}

// SkipCanonical returns what follows the canonical form at the start of b. b may be corrupt.
func SkipCanonical(b []byte) []byte {
	for depth := 0; len(b) > 0; {
		first := b[0]
		b = b[1:]
		switch {
		case first == canonicalEnd:
			depth--
		case Kind(first) == String:
			_, b, _ = varint.CutBytes(b)
		case Kind(first) >= List:
			depth++
		default:
			_, b, _ = bytes.Cut(b, []byte{canonicalEnd})
		}
		if depth <= 0 {
			break
		}
	}
	return b
}

// Comparer compares values without allocating. Callers may use its buffers as scratch space between calls.
type Comparer struct{ Left, Right, Key []byte }

// Equal reports whether a and b are the same value, however each is encoded.
func (c *Comparer) Equal(a, b Value) bool {
	if a.Kind() == String && b.Kind() == String {
		return bytes.Equal(a, b) || bytes.Equal(a.Unquote(&c.Left), b.Unquote(&c.Right))
	}
	return c.Compare(a, b) == 0
}

// Compare is the total order of "order by": by kind, and then within the kind.
func (c *Comparer) Compare(a, b Value) int {
	if a.Kind() != b.Kind() {
		return cmp.Compare(a.Kind(), b.Kind())
	}
	switch a.Kind() {
	case Number:
		return CompareNumbers(a, b)
	case String:
		return compareUTF16(a.Unquote(&c.Left), b.Unquote(&c.Right))
	}
	c.Left, c.Right = a.AppendCanonical(c.Left[:0], &c.Key), b.AppendCanonical(c.Right[:0], &c.Key)
	return bytes.Compare(c.Left, c.Right)
}

// compareUTF16 orders UTF-8 texts by UTF-16 unit. That is byte order, except
// that U+E000 to U+FFFF (first byte EE or EF) follow the characters above them.
func compareUTF16(a, b []byte) int {
	rank := func(c byte) int {
		if c == 0xee || c == 0xef {
			return int(c) + 0x100
		}
		return int(c)
	}
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return cmp.Compare(rank(a[i]), rank(b[i]))
		}
	}
	return cmp.Compare(len(a), len(b))
}
