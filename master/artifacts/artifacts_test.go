package artifacts

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func computeSHA256(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func TestStore_KeepsEarlierBinariesAndRejectsWrongHash(t *testing.T) {
	dir, binary := filepath.Join(t.TempDir(), "artifacts"), filepath.Join(t.TempDir(), "mantid")
	var s *Store
	for _, version := range []string{"old", "new"} {
		err := os.WriteFile(binary, []byte(version), 0o600)
		if err == nil {
			s, err = Open(Config{Dir: dir, Binary: binary})
		}
		if err != nil || s.Builtin() != computeSHA256(version) {
			t.Fatalf("opening with the %s binary: %v", version, err)
		}
	}
	if err := s.Add(computeSHA256("whole"), strings.NewReader("who")); err == nil {
		t.Error("a truncated artifact was stored")
	}
	for sum, expected := range map[string]bool{computeSHA256("old"): true, computeSHA256("new"): true,
		computeSHA256("whole"): false, "../artifacts/" + computeSHA256("old"): false} {
		if s.Has(sum) != expected {
			t.Errorf("Has(%s) is not %v", sum, expected)
		}
	}
	if files, _ := os.ReadDir(dir); len(files) != 2 {
		t.Errorf("the directory holds %v", files)
	}
}
