package varint

import (
	"encoding/binary"
	"math"
)

// Decoder reads consecutive fields. After a failure every read returns the zero value, so the caller needs to check
// [Decoder.Failed] only at the end. A copy of a Decoder reads independently of the original.
type Decoder struct {
	data   []byte
	failed bool
}

// NewDecoder returns a decoder of data. The byte strings that it returns are part of data.
func NewDecoder(data []byte) Decoder { return Decoder{data: data} }

// Len returns the number of unread bytes, which is 0 after a failure.
func (d *Decoder) Len() int { return len(d.data) }

// Fail records that the input is invalid, and discards the rest of it.
func (d *Decoder) Fail() { d.data, d.failed = nil, true }

// Failed reports whether a read has failed, or Fail has been called.
func (d *Decoder) Failed() bool { return d.failed }

func (d *Decoder) readUnsigned() uint64 {
	n, rest, ok := Cut(d.data)
	d.data, d.failed = rest, d.failed || !ok
	return n
}

// ReadInt reads a signed varint, as [binary.AppendVarint] writes it.
func (d *Decoder) ReadInt() int64 {
	zigzag := d.readUnsigned()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// ReadCount reads what [AppendCount] wrote. A count over 2^62 is a failure.
func (d *Decoder) ReadCount() int64 {
	n := d.readUnsigned()
	if n > 1<<62 {
		d.Fail()
		return 0
	}
	return int64(n)
}

// ReadLength reads the count of the items that follow. Each takes a byte or more, so a count over Len is a failure.
func (d *Decoder) ReadLength() int {
	n := d.ReadCount()
	if n > int64(len(d.data)) {
		d.Fail()
		return 0
	}
	return int(n)
}

// ReadBytes reads what [AppendBytes] wrote.
func (d *Decoder) ReadBytes() []byte { return d.ReadRaw(d.ReadCount()) }

// ReadRaw reads the next length bytes.
func (d *Decoder) ReadRaw(length int64) []byte {
	if length < 0 || length > int64(len(d.data)) {
		d.Fail()
		return nil
	}
	field := d.data[:length]
	d.data = d.data[length:]
	return field
}

// ReadFloat reads what [AppendFloat] wrote.
func (d *Decoder) ReadFloat() float64 {
	field := d.ReadRaw(8)
	if d.failed {
		return 0
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(field))
}
