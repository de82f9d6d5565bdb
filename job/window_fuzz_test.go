package job

import (
	"maps"
	"testing"
)

// The entries that decode from a chunk of state are the same after they are encoded and decoded again.
func FuzzStateEntries(f *testing.F) {
	sums := &windowOperator[int, int64]{codec: stateCodec[int64](nil)}
	discard := func([]byte) {}
	seed := sums.appendEntry(nil, stateEntry[int64]{[2]int64{-1, 1 << 40}, "key", 7}, discard)
	f.Add(sums.appendEntry(seed, stateEntry[int64]{accumulator: -7}, discard))
	f.Fuzz(func(t *testing.T, chunk []byte) {
		var encoded []byte
		appendChunk := func(full []byte) { encoded = append(encoded, full...) }
		expected, actual := map[stateEntry[int64]]int{}, map[stateEntry[int64]]int{}
		_ = sums.decodeEntries(chunk, func(entry stateEntry[int64]) {
			expected[entry]++
			appendChunk(sums.appendEntry(nil, entry, appendChunk))
		})
		err := sums.decodeEntries(encoded, func(entry stateEntry[int64]) { actual[entry]++ })
		if err != nil || !maps.Equal(actual, expected) || len(encoded) > len(chunk) {
			t.Errorf("%v decoded to %v, %v", expected, actual, err)
		}
	})
}
