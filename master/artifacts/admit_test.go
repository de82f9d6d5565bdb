//go:build integration

package artifacts

import (
	"bytes"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

type entry = testcluster.Entry

// buildEmptyProgram returns an empty Go program, built with env.
func buildEmptyProgram(t *testing.T, env ...string) []byte {
	t.Helper()
	dir := t.TempDir()
	testcluster.Must(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte("package main\nfunc main() {}\n"), 0o600))
	cmd := exec.Command("go", "build", "-o", "tiny", "main.go")
	cmd.Dir, cmd.Env = dir, append(append(os.Environ(), "CGO_ENABLED=0"), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return testcluster.Read(t, filepath.Join(dir, "tiny"))
}

func TestAdmit_AcceptsOnlyRunnablePrograms(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "artifacts")
	s, err := Open(Config{Dir: dir, Binary: os.Args[0], InPlace: true, StaticOnly: true})
	testcluster.Must(t, err)
	zipped := func(entries ...entry) []byte { return testcluster.Read(t, testcluster.Zip(t, entries...)) }
	otherArch := map[bool]string{true: "arm64", false: "amd64"}[runtime.GOARCH == "amd64"]
	program, foreign, dynamic := buildEmptyProgram(t), buildEmptyProgram(t, "GOARCH="+otherArch),
		buildEmptyProgram(t, "GOFLAGS=-buildmode=pie")
	job := entry{Name: "job", Mode: 0o755, Content: program}

	for _, c := range []struct {
		content  []byte
		expected string
	}{
		{nil, "not a Go program"},
		{[]byte("#!/bin/sh\necho hello\n"), "not a Go program"},
		{testcluster.Read(t, "/bin/sh"), "not a Go program"},
		{foreign, "built for linux/" + otherArch},
		{buildEmptyProgram(t, "GOOS=windows"), "not a Go program for linux/"},
		{dynamic, "build with CGO_ENABLED=0"},
		{zipped(job)[:len(program)/2], "the zip is damaged"},
		{zipped(job, entry{Name: "../out"}), `"../out" could escape`},
		{zipped(job, entry{Name: "/etc/out"}), "could escape"},
		{zipped(job, entry{Name: `..\out`}), "could escape"},
		{zipped(job, entry{Name: "link", Mode: fs.ModeSymlink, Content: []byte("job")}), "is a link"},
		{zipped(job, job), "repeated"},
		{zipped(job, entry{Name: "job/data"}), "both a file and a folder"},
		{buildZipWithWrongSize(t, api.MaxArtifactBytes+1, nil), "inflates past the limit"},
		{buildZipWithWrongSize(t, 1, []byte("more than one byte")), "cannot be read"},
		{zipped(entry{Name: "run.sh", Mode: 0o755, Content: []byte("#!/bin/sh")}), "holds no program"},
		{zipped(job, entry{Name: "other", Mode: 0o755, Content: program}), `several programs (["job" "other"])`},
		{zipped(entry{Name: "${job}", Content: program}), "rename it"},
		{zipped(entry{Name: "job", Content: foreign}), "the zip's program job is built for"},
	} {
		if _, err := s.Admit(bytes.NewReader(c.content)); api.StatusOf(err) != http.StatusBadRequest ||
			!strings.Contains(err.Error(), c.expected) {
			t.Errorf("got %v, expected a refusal with %q", err, c.expected)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("refusals left %v", left)
	}

	for executable, content := range map[string][]byte{
		"":        program,
		"bin/job": zipped(entry{Name: "./bin/job", Content: program}, entry{Name: "run.sh", Mode: 0o755}),
		"job":     zipped(entry{Name: "lib.so", Mode: 0o644, Content: foreign}, job),
	} {
		pin, err := s.Admit(bytes.NewReader(content))
		if err != nil || pin != (api.ArtifactRef{SHA256: computeSHA256(string(content)), Executable: executable}) {
			t.Fatalf("%q was admitted as %+v, %v", executable, pin, err)
		}
		path, _, err := s.Install(pin)
		testcluster.Must(t, err)
		testcluster.Must(t, exec.Command(path).Run())
	}
	s.cfg.StaticOnly = false
	if _, err := s.Admit(bytes.NewReader(dynamic)); err != nil {
		t.Errorf("where any program runs: %v", err)
	}
}
