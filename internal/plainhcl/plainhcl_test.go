package plainhcl

import (
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/testing/testmem"
)

func TestParse_BoundsStackAndMemory(t *testing.T) {
	const digits = "[0,1,2,3,4,5,6,7,8,9]"
	for _, c := range []struct{ value, expected string }{
		{strings.Repeat(" ", MaxBytes), "over the limit of 1048576 bytes"},
		{strings.Repeat("(", 5000), "64 levels"},
		{strings.Repeat(`"${`, 2000), "64 levels"},
		{strings.Repeat("-", 5000) + "1", "1000 operators"},
		{`"` + strings.Repeat("%{if true}", 2000) + `"`, "1000 operators"},
		{strings.Repeat("[for x in "+digits+": ", 12) + "1" + strings.Repeat("]", 12), "no loop"},
		{`"%{for x in ` + digits + `}x%{endfor}"`, "no loop"},
		{`"x${1e99999999}"`, "out of range"},
		{`"1e99999999" + 1`, "out of range"},
		{"1e300 * 1e300", "out of range"},
		{strings.Repeat("9", 100_000), "400 digits"},
	} {
		text := []byte("a = " + c.value)
		testmem.AtMost(t, 16<<20, c.expected, func() {
			if _, diags := Parse(text, "f.hcl"); !diags.HasErrors() || !strings.Contains(diags.Error(), c.expected) ||
				!strings.HasPrefix(diags.Error(), "f.hcl:1") {
				t.Errorf("%.40s gave %.200v", c.value, diags)
			}
		})
	}
	if _, diags := Parse([]byte(`a = [2 * 1024, -0.5, "1e99999999", "${meta.rack}", "%%{for}"]`),
		"f.hcl"); diags.HasErrors() {
		t.Error(diags)
	}
}
