//go:build integration

package e2e

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// buildOutsideModule builds files, by path, as another module that requires this one. It returns the directory of the
// programs, each named after its own directory.
func buildOutsideModule(t *testing.T, files map[string]string) (binDir string) {
	testcluster.Binary(t) // fills the build cache
	dir, root := t.TempDir(), testcluster.Root()
	// With every requirement listed, Go needs no module that building Mantid has not fetched.
	_, requirements, _ := strings.Cut(string(testcluster.Read(t, filepath.Join(root, "go.mod"))), "\n")
	files["go.mod"] = fmt.Sprintf("module example.com/outside\n%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n",
		requirements, "github.com/mantid-io/mantid", root)
	files["go.sum"] = string(testcluster.Read(t, filepath.Join(root, "go.sum")))
	for name, text := range files {
		testcluster.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		testcluster.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	env := []string{"CGO_ENABLED=0", "GOPROXY=off"}
	runProgram(t, env, "go", "build", "-C", dir, "-trimpath", "-buildvcs=false", "-o", "bin/", "./...")
	runProgram(t, env, "go", "test", "-C", dir, "-trimpath", "-vet=off", "./...")
	return filepath.Join(dir, "bin")
}

// wrapPublishingDocs returns a program that runs the Go snippets of docs/publishing.md.
func wrapPublishingDocs(page string) string {
	var body strings.Builder
	for _, snippet := range regexp.MustCompile("(?s)```go\n(?:import [^\n]*\n)?(.*?)```").FindAllStringSubmatch(page, -1) {
		body.WriteString(snippet[1])
	}
	return `package main
import ("context"; "log/slog"; "net/http"; "os"; "github.com/mantid-io/mantid/publish")
type Item struct{ SKU string }
func run(ctx context.Context, mux *http.ServeMux, handler http.Handler) error {
` + body.String() + `
	logger.Info("done", "handler", handler != nil)
	return nil
}
func main() {
	if err := run(context.Background(), http.NewServeMux(), http.NotFoundHandler()); err != nil { panic(err) }
}`
}

func TestLastRelease_ProgramsCompileAndRunUnchanged(t *testing.T) {
	t.Parallel()
	binDir := buildOutsideModule(t, map[string]string{
		"wordcount/main.go":      testcluster.ReadFromLastRelease(t, "examples/wordcount/main.go"),
		"wordcount/main_test.go": testcluster.ReadFromLastRelease(t, "examples/wordcount/main_test.go"),
		"alert/main.go":          testcluster.ReadFromLastRelease(t, "examples/alert/main.go"),
		"plugin/main.go":         testcluster.ReadFromLastRelease(t, "plugins/example/main.go"),
		"app/main.go":            wrapPublishingDocs(testcluster.ReadFromLastRelease(t, "docs/publishing.md")),
	})
	pluginDir := t.TempDir()
	testcluster.Must(t, os.Rename(filepath.Join(binDir, "plugin"), filepath.Join(pluginDir, "headroom")))
	in := testcluster.StartDev(t, "--plugin-dir", pluginDir).Installation
	runProgram(t, append(in.Env, "SUBSCRIBER_TOKEN=token"), filepath.Join(binDir, "app"))

	publishLoad(t, in)
	words := in.RunJob(filepath.Join(binDir, "wordcount"), "--name", "Words", "-p", "window=1s")
	collectJobRows(t, in, words).waitForRow("a count", func(r row) bool { return r.Key == idleKey && r.Value > 0 })
	// The master stores this policy only once the running plugin has accepted its config.
	policy := `{"max": 9, "strategies": {"headroom": {"reason": "Plugin", "config": {"target": 0.5}}}}`
	mustRun(t, in, policy, "job", "autoscale", words.Metadata.JobID, "--stage", "1", "-f", "-")
	_, webhookURL := startWebhook(t, nil)
	in.RunJob(filepath.Join(binDir, "alert"), "--name", "Alert", "-p", "webhook="+webhookURL)

	app, err := buildinfo.ReadFile(filepath.Join(binDir, "app"))
	testcluster.Must(t, err)
	for _, module := range app.Deps {
		if regexp.MustCompile(`raft|nomad|grpc|franz-go`).MatchString(module.Path) {
			t.Errorf("an application that publishes links %s", module.Path)
		}
	}
}
