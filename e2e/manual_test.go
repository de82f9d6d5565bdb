//go:build integration

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// documentedCommand is a command of the manual, and what it must print.
type documentedCommand struct{ command, prints string }

// runDocumentedCommands runs the shell commands of a page in a directory, as written. expected has a pattern for the output
// of each, by how it begins. One whose comment mentions Ctrl-C does not end by itself, and runs on until the page is
// done.
func runDocumentedCommands(t *testing.T, page, dir, path string, expected []documentedCommand) {
	blocks := regexp.MustCompile("(?s)```(sh|console)\n(.*?)```").
		FindAllStringSubmatch(string(testcluster.Read(t, filepath.Join(testcluster.Root(), page))), -1)
	env := []string{"PATH=" + path, "TMPDIR=" + t.TempDir(), testcluster.Marker(t)}
	for _, block := range blocks {
		for line := range strings.Lines(block[2]) {
			line, prompted := strings.CutPrefix(strings.TrimSpace(line), "$ ")
			if block[1] == "console" && !prompted || strings.HasPrefix(line, "make test") {
				continue
			}
			if len(expected) == 0 || !strings.HasPrefix(line, expected[0].command) {
				t.Fatalf("%s has %q, where the test expects %v", page, line, expected)
			}
			prints := regexp.MustCompile(expected[0].prints)
			expected = expected[1:]
			shell := []string{"sh", "-c", `cd "$0" && ` + strings.TrimSuffix(line, "&"), dir}
			if strings.HasSuffix(line, "&") || strings.Contains(line, "Ctrl-C") {
				p := testcluster.Start(t, line, env, shell...)
				testcluster.WaitUntil(t, line,
					func() error { return testcluster.Expect(prints.MatchString(p.Output()), "%s", p.Output()) })
			} else if r := testcluster.Run(t, env, "", shell...); r.Code != 0 || !prints.MatchString(r.Stdout+r.Stderr) {
				t.Fatalf("%s exited with %d, and should print %s:\n%s%s", line, r.Code, prints, r.Stdout, r.Stderr)
			}
		}
	}
	if len(expected) > 0 {
		t.Errorf("%s lacks %v", page, expected)
	}
}

// The pages use the default port, so each has a network of its own.
func TestReadme_WorksAsWritten(t *testing.T) {
	t.Parallel()
	testcluster.Binary(t) // fills the build cache while there is a network
	testcluster.Isolate(t, func(*testcluster.Network) {
		runDocumentedCommands(t, "README.md", testcluster.Root(), os.Getenv("PATH"), []documentedCommand{
			{"make demo", `"requests":\d+`},
			{"bin/mantid query", `\{"status":5\d\d,"n":\d+,"@window"`},
			{"bin/mantid job run", `Errors-1`},
			{"bin/mantid job tail", `\{"path":"/`},
		})
	})
}

func TestGettingStarted_WorksFromAnArchive(t *testing.T) {
	t.Parallel()
	testcluster.Binary(t)
	testcluster.Isolate(t, func(*testcluster.Network) {
		dist := t.TempDir()
		runProgram(t, nil, "make", "-C", testcluster.Root(), "dist", "DIST="+dist,
			"PLATFORMS="+runtime.GOOS+"-"+runtime.GOARCH)
		sum, archive, _ := strings.Cut(strings.TrimSpace(string(testcluster.Read(t, filepath.Join(dist, "SHA256SUMS")))),
			"  ")
		if got := fmt.Sprintf("%x", sha256.Sum256(testcluster.Read(t, filepath.Join(dist, archive)))); got != sum {
			t.Fatalf("%s has the checksum %s, and is listed with %s", archive, got, sum)
		}
		runProgram(t, nil, "tar", "-xzf", filepath.Join(dist, archive), "-C", dist)
		dir := filepath.Join(dist, strings.TrimSuffix(archive, ".tar.gz"))
		version := strings.TrimPrefix(strings.TrimSuffix(filepath.Base(dir), "-"+runtime.GOOS+"-"+runtime.GOARCH), "mantid-")

		runDocumentedCommands(t, "docs/getting-started.md", dir, dir+"/bin:/usr/bin:/bin", []documentedCommand{
			{"mantid version", regexp.QuoteMeta(version)},
			{"mantid dev", `"requests":\d+`},
			{"mantid streams", `shop`},
			{"mantid fields", `latencyMs`},
			{"mantid query", `(\{"path":.*"status":5\d\d.*\n){3}`},
			{"mantid query", `\{"region":"us-east-1","n":\d+,"p99":`},
			{"mantid query", "there is `status`"},
			{"echo", ``},
			{"mantid query", `\{"order":17,"total":120,"password":"\*+"\}`},
			{"mantid plan", `ErrorRates`},
			{"mantid apply", `ErrorRates-1`},
			{"mantid job status", `Launched`},
			{"mantid job tail", `"errors":\d+`},
			{"mantid job explain", `2 +1/1 +autoscaled, 1 to 4`},
			{"sed", ``},
			{"mantid plan", `status >= 400`},
			{"mantid apply", `ErrorRates-2`},
			{"mantid cluster rollback", `ErrorRates-3`},
		})
	})
}

func runProgram(t *testing.T, env []string, args ...string) {
	t.Helper()
	if r := testcluster.Run(t, env, "", args...); r.Code != 0 {
		t.Fatalf("%v exited with %d:\n%s%s", args, r.Code, r.Stdout, r.Stderr)
	}
}
