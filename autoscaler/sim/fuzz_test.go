package sim

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/testing/testmem"
)

func TestReadTrace_RejectsOversizedRow(t *testing.T) {
	testmem.AtMost(t, 16<<20, "an endless row", func() {
		if _, err := ReadTrace(testmem.Endless('1')); !strings.Contains(fmt.Sprint(err), "over the limit") {
			t.Errorf("got %v", err)
		}
	})
}

// A trace that is accepted has a bounded length, and finite rates.
func FuzzTrace(f *testing.F) {
	f.Add("# c\nx,Rate,seconds\n\"a\",5,0\n,1e3,0.5\n\n,0,3\n")
	f.Add("0,1\n1e-9,2\n")
	f.Fuzz(func(t *testing.T, text string) {
		trace, err := ReadTrace(strings.NewReader(text))
		if err != nil {
			return
		}
		if seconds := trace.Seconds(); seconds < 1 || seconds > 2*maxSeconds+1 {
			t.Fatalf("%v lasts %d s", trace, seconds)
		}
		seen := 0
		for rate := range trace.Rates(1, true) {
			if !(rate >= 0 && rate <= 2*maxRate) {
				t.Fatalf("%v has the rate %v", trace, rate)
			}
			seen++
			if seen == 100 {
				break
			}
		}
	})
}
