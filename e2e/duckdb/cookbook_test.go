//go:build integration

// Package duckdb tests MQL against DuckDB.
package duckdb

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/testing/cookbook"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// runCommand returns the lines that a program prints. It must succeed, and print nothing to its standard error.
func runCommand(t *testing.T, stdin, program string, args ...string) []string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		testcluster.Skip(t, "needs "+program)
	}
	result := testcluster.Run(t, nil, stdin, append([]string{program}, args...)...)
	if result.Code != 0 || result.Stderr != "" {
		t.Fatalf("%s exited with %d: %s", program, result.Code, result.Stderr)
	}
	return slices.Collect(strings.Lines(result.Stdout))
}

func writeEvents(t *testing.T, events [][]byte) (path string) {
	path = filepath.Join(t.TempDir(), "events.jsonl")
	testcluster.Must(t, os.WriteFile(path, bytes.Join(events, []byte("\n")), 0o600))
	return path
}

func TestCookbook_AgreesWithDuckDB(t *testing.T) {
	recipes, err := cookbook.Load(testcluster.Root())
	testcluster.Must(t, err)
	path := writeEvents(t, slices.Collect(cookbook.GenerateEvents(1, 9000, 20*time.Millisecond)))
	for _, recipe := range recipes {
		t.Run(recipe.Question, func(t *testing.T) {
			expected := runCommand(t, "", "duckdb", recipe.BuildDuckDBArgs(path)...)
			actual := runCommand(t, "", testcluster.Binary(t), recipe.BuildMantidArgs(path)...)
			if err := cookbook.CompareRows(actual, expected); err != nil || len(expected) < 3 {
				t.Errorf("%d rows, error %v", len(expected), err)
			}
		})
	}
}
