package worker

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/workerapi"
)

var testAssignment = workerapi.Assignment{
	Epoch: 7, JobID: "Shop-1", Stage: 1, StageWorkers: 3, Parameters: []api.Pair{{Name: "q", Value: "a < \"b\"\n"}},
}

// Whatever byte is changed, the cache gives what was stored or nothing.
func FuzzCache(f *testing.F) {
	original, err := json.Marshal(newCacheFile(testAssignment))
	testcluster.Must(f, err)
	for offset := range original {
		f.Add(uint(offset), byte(1))
	}
	f.Add(uint(0), byte(0))
	f.Fuzz(func(t *testing.T, offset uint, flippedBits byte) {
		data := slices.Clone(original)
		data[offset%uint(len(data))] ^= flippedBits
		if a, ok := decodeCache(data); ok && !reflect.DeepEqual(a, testAssignment) || !ok && flippedBits == 0 {
			t.Errorf("%s gave %+v, %v", data, a, ok)
		}
	})
}
