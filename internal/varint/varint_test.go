package varint_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"testing"

	"github.com/mantid-io/mantid/internal/varint"
)

// FuzzDecoder checks that fields decode to what was encoded, and that every truncation is a failure.
func FuzzDecoder(f *testing.F) {
	f.Add(int64(0), uint32(0), []byte(nil), 0.0)
	f.Add(int64(math.MinInt64), uint32(128), []byte("key"), math.Inf(-1))
	f.Add(int64(math.MaxInt64), uint32(math.MaxUint32), make([]byte, 200), 2.5)
	f.Fuzz(func(t *testing.T, signed int64, count uint32, field []byte, float float64) {
		encoded := varint.AppendCount(binary.AppendVarint(nil, signed), int64(count))
		encoded = varint.AppendFloat(varint.AppendBytes(encoded, field), float)
		for length := range len(encoded) + 1 {
			d := varint.NewDecoder(encoded[:length])
			actualSigned, actualCount, actualField, actualFloat := d.ReadInt(), d.ReadCount(), d.ReadBytes(), d.ReadFloat()
			if d.Failed() != (length < len(encoded)) || d.Len() != 0 {
				t.Fatalf("%d of %d bytes: Failed is %v, with %d unread", length, len(encoded), d.Failed(), d.Len())
			}
			isEqual := actualSigned == signed && actualCount == int64(count) && bytes.Equal(actualField, field) &&
				math.Float64bits(actualFloat) == math.Float64bits(float)
			if !d.Failed() && !isEqual {
				t.Fatalf("%x decoded to %d, %d, %q, %v", encoded, actualSigned, actualCount, actualField, actualFloat)
			}
		}
	})
}

func TestDecoder_RejectsOutOfRangeSizes(t *testing.T) {
	for name, read := range map[string]func(*varint.Decoder){
		"a count over 2^62":         func(d *varint.Decoder) { d.ReadRaw(1); d.ReadCount() },
		"a length beyond the input": func(d *varint.Decoder) { d.ReadLength() },
		"a negative length":         func(d *varint.Decoder) { d.ReadRaw(-1) },
	} {
		d := varint.NewDecoder(binary.AppendUvarint([]byte{100}, 1<<62+1))
		read(&d)
		if !d.Failed() {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestCutBytes_LeavesNothingAfterAFailure(t *testing.T) {
	field, rest, ok := varint.CutBytes([]byte("\x02ab\x05cd"))
	if string(field) != "ab" || !ok {
		t.Fatalf("the first field is %q, %v", field, ok)
	}
	if _, rest, ok = varint.CutBytes(rest); ok || rest != nil {
		t.Errorf("a truncated field returned %q, %v", rest, ok)
	}
}
