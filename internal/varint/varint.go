// Package varint reads and writes the fields of Mantid's binary formats: varints as [encoding/binary] defines them,
// length-prefixed byte strings and floats. Wire frames, partial aggregates and transferred state all use it.
package varint

import (
	"encoding/binary"
	"math"
)

// AppendCount appends n, which must not be negative, as an unsigned varint.
func AppendCount[T int | int64](dst []byte, n T) []byte { return binary.AppendUvarint(dst, uint64(n)) }

// AppendBytes appends the length of b as an unsigned varint, and then b.
func AppendBytes(dst, b []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// AppendFloat appends the eight bytes of f in little-endian order.
func AppendFloat(dst []byte, f float64) []byte {
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f))
}

// Cut splits b after the unsigned varint that it begins with. On failure rest is nil, so every later cut fails too and
// the caller needs to check only the last one.
func Cut(b []byte) (n uint64, rest []byte, ok bool) {
	if len(b) > 0 && b[0] < 0x80 {
		return uint64(b[0]), b[1:], true
	}
	n, size := binary.Uvarint(b)
	if size <= 0 {
		return 0, nil, false
	}
	return n, b[size:], true
}

// CutBytes is [Cut] for a field that [AppendBytes] wrote. The field is part of b.
func CutBytes(b []byte) (field, rest []byte, ok bool) {
	length, rest, ok := Cut(b)
	if !ok || length > uint64(len(rest)) {
		return nil, nil, false
	}
	return rest[:length], rest[length:], true
}
