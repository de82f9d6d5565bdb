package testcluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// LastRelease is the commit of the last release.
const LastRelease = "f86a96c"

// ReadFromLastRelease returns a file of [LastRelease], which the clone must have.
func ReadFromLastRelease(t testing.TB, path string) string {
	t.Helper()
	return runReleaseStep(t, Root(), "git", "show", LastRelease+":"+path)
}

// releaseBuildMu keeps parallel tests from building the same file.
var releaseBuildMu sync.Mutex

// LastReleaseBinary returns the path of a static mantid that is built from [LastRelease].
func LastReleaseBinary(t testing.TB) string {
	t.Helper()
	releaseBuildMu.Lock()
	defer releaseBuildMu.Unlock()
	path := filepath.Join(Root(), ".tools", "test", "mantid-"+LastRelease)
	if _, err := os.Stat(path); err == nil {
		return path
	}
	source := t.TempDir()
	archive := filepath.Join(source, "source.tar")
	runReleaseStep(t, Root(), "git", "archive", "--output", archive, LastRelease)
	runReleaseStep(t, source, "tar", "-xf", archive)
	runReleaseStep(t, source, "go", "build", "-trimpath", "-buildvcs=false", "-o", path+".partial", "./cmd/mantid")
	Must(t, os.Rename(path+".partial", path))
	return path
}

func runReleaseStep(t testing.TB, dir, program string, args ...string) (stdout string) {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "CGO_ENABLED=0"), &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("use release %s, which a shallow clone lacks: %v: %v\n%s", LastRelease, cmd, err, &stderr)
	}
	return string(output)
}
