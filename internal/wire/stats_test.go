package wire

import (
	"reflect"
	"slices"
	"testing"
)

// What is read from any bytes is within bounds, and reads the same once written again.
func FuzzStatsDeltasAndPanes(f *testing.F) {
	f.Add((&StatsDelta{Handle: 3, Evaluated: 500, Matched: 2, Bytes: 1 << 40, Found: []byte{4, 0}}).Append(nil))
	f.Add(Pane{Handle: 1, Time: 1_767_225_599_999, Events: 7, Chunk: []byte("piece")}.EncodeFrame()[headerBytes:])
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1})
	f.Fuzz(func(t *testing.T, payload []byte) {
		_ = ReadStatsDeltas(payload, func(first *StatsDelta) { // an error only ends the visits
			if slices.ContainsFunc(new(first.counts())[:], func(n *int64) bool { return *n < 0 }) {
				t.Fatalf("%+v has a negative count", first)
			}
			var again []StatsDelta
			err := ReadStatsDeltas(first.Append(nil), func(t *StatsDelta) { again = append(again, *t) })
			if err != nil || !reflect.DeepEqual(again, []StatsDelta{*first}) {
				t.Fatalf("%+v became %+v: %v", first, again, err)
			}
		})
		if first, err := ReadPane(payload); err == nil {
			if again, err := ReadPane(first.EncodeFrame()[headerBytes:]); err != nil || first.Events < 0 ||
				!reflect.DeepEqual(first, again) {
				t.Fatalf("%+v became %+v: %v", first, again, err)
			}
		}
	})
}
