// Package cookbook holds what the tests and the benchmarks of docs/cookbook.md share: its queries, their equivalents in
// DuckDB, and events for them.
package cookbook

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

//go:embed duckdb.sql
var duckDBQueries string

// Recipe is one question of the cookbook.
type Recipe struct {
	Question, Query string
	sql             string
}

var recipePattern = regexp.MustCompile("(?s)### ([^\n]+)\n\n```sql\n(.*?)\n```")

// Load returns the recipes of the repository at root.
func Load(root string) (recipes []Recipe, err error) {
	page, err := os.ReadFile(filepath.Join(root, "docs", "cookbook.md"))
	if err != nil {
		return nil, err
	}
	for _, match := range recipePattern.FindAllStringSubmatch(string(page), -1) {
		_, rest, found := strings.Cut(duckDBQueries, "-- "+match[1]+"\n")
		if !found {
			return nil, fmt.Errorf("duckdb.sql has no query for %q: add one", match[1])
		}
		sql, _, _ := strings.Cut(rest, ";\n")
		recipes = append(recipes, Recipe{match[1], match[2], sql})
	}
	if headingCount := strings.Count(string(page), "\n### "); len(recipes) != headingCount || headingCount == 0 {
		return nil, fmt.Errorf("the cookbook has %d questions and %d queries", headingCount, len(recipes))
	}
	return recipes, nil
}

// IsJoin reports whether the query joins streams, which the field "service" names.
func (r Recipe) IsJoin() bool { return strings.Contains(r.Query, " join ") }

// BuildMantidArgs returns the arguments with which mantid runs the query on the file at path.
func (r Recipe) BuildMantidArgs(path string) []string {
	args := []string{"query", "--file", path, "--time-field", "ts"}
	if r.IsJoin() {
		args = append(args, "--stream-field", "service")
	}
	return append(args, r.Query)
}

// BuildDuckDBArgs is BuildMantidArgs for duckdb, which is given the columns so that it need not detect them.
func (r Recipe) BuildDuckDBArgs(path string) []string {
	const view = `create view events as select *, ts // 60000 as minute
from read_json('%s', format = 'newline_delimited', columns = {
  ts: 'bigint', service: 'text', traceId: 'text', userId: 'text', version: 'text', region: 'text', host: 'text',
  clientIp: 'text', route: 'text', url: 'text', status: 'int', latencyMs: 'double', queueMs: 'int', bytesOut: 'int',
  message: 'text', body: 'text'});`
	return append(DuckDBFlags(), "-c", fmt.Sprintf(view, strings.ReplaceAll(path, "'", "''"))+
		"copy ("+r.sql+") to '/dev/stdout' (format json, use_tmp_file false);")
}

// DuckDBFlags returns flags that make duckdb stop at an error, and read no settings and download no extension.
func DuckDBFlags() []string {
	return []string{"-bail", "-init", os.DevNull, "-cmd", "set autoinstall_known_extensions = false"}
}
