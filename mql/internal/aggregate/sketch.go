package aggregate

import (
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/mantid-io/mantid/internal/varint"
	"github.com/mantid-io/mantid/mql/internal/state"
)

// sketch counts values in bins whose width grows with their size, as DDSketch
// does, so any rank's value is known to within 1%. Libraries for this add
// megabytes to an application, and write several times the bytes.
//
// Bins are numbered in the order of their values, with 0 for zero.
type sketch map[int32]int64

const (
	// A bin's middle is within 0.9% of every value in it, so it may be rounded to four digits.
	binRatio = 1.009 / 0.991
	// binOffset makes the bin of the least float64 positive. maxBin is that of the greatest.
	binOffset, maxBin = 41_400, 41_400 + 39_440
	// The memory charged for a sketch with any bin, and for each bin.
	sketchBytes, binBytes = 224, 40
)

var logBinRatio = math.Log(binRatio)

func findBin(f float64) int32 {
	if f == 0 {
		return 0
	}
	fraction, exponent := math.Frexp(min(math.Abs(f), math.MaxFloat64)) // Log is wrong for the least values
	return int32(math.Copysign(math.Ceil((math.Log(fraction)+float64(exponent)*math.Ln2)/logBinRatio)+binOffset, f))
}

func estimateBinValue(bin int32) float64 {
	if bin == 0 {
		return 0
	}
	power := float64(max(bin, -bin) - binOffset)
	return math.Copysign(min(math.Exp(power*logBinRatio+math.Log(2/(1+binRatio))), math.MaxFloat64), float64(bin))
}

// add adds n to the count of bin, and reports whether the memory was available.
func (s sketch) add(account *state.Account, bin int32, n int64) bool {
	binCount, size := len(s), binBytes
	if binCount == 0 {
		size += sketchBytes
	}
	s[bin] += n
	if len(s) > binCount && !account.ReserveOrRefuse(size) {
		delete(s, bin)
		return false
	}
	return true
}

// estimateRank returns the value at rank, which counts from 0 in ascending order.
func (s sketch) estimateRank(rank int64) float64 {
	var bin int32
	for _, bin = range slices.Sorted(maps.Keys(s)) {
		rank -= s[bin]
		if rank < 0 {
			break
		}
	}
	return estimateBinValue(bin)
}

// appendState writes the number of bins, and then each one's distance from the last
// and its count in Elias's gamma code. Most bins take half a byte.
func (s sketch) appendState(dst []byte) []byte {
	var w bitWriter
	last := int32(-maxBin - 1)
	for _, bin := range slices.Sorted(maps.Keys(s)) {
		w.writeGamma(uint64(bin - last))
		w.writeGamma(uint64(s[bin]))
		last = bin
	}
	return varint.AppendBytes(varint.AppendCount(dst, len(s)), w.bytes)
}

// decodeSketch visits the bins that appendState wrote.
func decodeSketch(d *varint.Decoder, visit func(bin int32, n int64)) {
	bins, bin := d.ReadCount(), int64(-maxBin-1)
	for r := (bitReader{bytes: d.ReadBytes()}); bins > 0; bins-- {
		step, n := r.readGamma(), r.readGamma()
		bin += int64(step)
		if step == 0 || n == 0 || bin > maxBin {
			d.Fail()
			return
		}
		visit(int32(bin), int64(n))
	}
}

type bitWriter struct {
	bytes    []byte
	bitCount int
}

// writeGamma writes n, which is positive, after one zero for each of its bits but the first.
func (w *bitWriter) writeGamma(n uint64) {
	for i := 2*bits.Len64(n) - 2; i >= 0; i, w.bitCount = i-1, w.bitCount+1 {
		if w.bitCount%8 == 0 {
			w.bytes = append(w.bytes, 0)
		}
		w.bytes[w.bitCount/8] |= byte(n>>i&1) << (w.bitCount % 8)
	}
}

type bitReader struct {
	bytes    []byte
	bitCount int
}

// readGamma returns 0 past the end, or for a number too large to be a count.
func (r *bitReader) readGamma() (n uint64) {
	for remainingBits := 1; remainingBits > 0; r.bitCount++ {
		if r.bitCount >= 8*len(r.bytes) || remainingBits > 48 {
			return 0
		}
		n = n<<1 | uint64(r.bytes[r.bitCount/8]>>(r.bitCount%8)&1)
		if n == 0 {
			remainingBits++
		} else {
			remainingBits--
		}
	}
	return n
}
