package jobfile

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmem"
)

// A file is refused by name, or defines what its own JSON does.
func FuzzJobFile(f *testing.F) {
	paths, _ := filepath.Glob("../../jobspecs/*.[hj][cs]*") // the pattern is well formed
	for _, path := range paths {
		f.Add(testcluster.Read(f, path))
	}
	f.Add([]byte(`cluster "A" { parameters = { a = 1/0, (null) = null, b = [1][0], "c" = 5 % 0 } }`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var file *File
		var err error
		testmem.AtMost(t, 32<<20+2000*len(text), "the file", func() { file, err = Parse("/job", text) })
		if err != nil {
			if !strings.HasPrefix(err.Error(), "/job") {
				t.Errorf("the refusal is %v", err)
			}
			return
		}
		first, err := json.Marshal(file.Definition)
		testcluster.Must(t, err)
		again, err := Parse("/job", first)
		testcluster.Must(t, err)
		if second, _ := json.Marshal(again.Definition); string(first) != string(second) {
			t.Errorf("%s came back as %s", first, second)
		}
	})
}
