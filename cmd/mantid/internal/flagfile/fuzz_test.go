package flagfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/mantid-io/mantid/internal/testing/testmem"
)

func TestLoad_RejectsOversizedFile(t *testing.T) {
	testmem.AtMost(t, 8<<20, "an endless file", func() {
		_, err := Load(pflag.NewFlagSet("", pflag.ContinueOnError), "/dev/zero")
		if !strings.Contains(fmt.Sprint(err),
			"over the limit") {
			t.Errorf("got %v", err)
		}
	})
}

// An error names the file, and no file overrides the command line.
func FuzzFlagFile(f *testing.F) {
	f.Add("node-id = \"m${1}\"\ncount = 1 + 2\njoin = [\"a\", 1.5]\nwait = <<E\n90s\nE\non = true ? null : false\n")
	f.Fuzz(func(t *testing.T, text string) {
		testmem.AtMost(t, 32<<20+2000*len(text), "the file", func() {
			got, err := loadFlags(t, text, "--node-id", "given")
			if !strings.HasPrefix(got, "given ") ||
				err != nil && !strings.Contains(err.Error(), "m.hcl:") {
				t.Errorf("got %s, %v", got, err)
			}
		})
	})
}
