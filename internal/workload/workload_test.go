package workload

import (
	"crypto/sha256"
	"fmt"
	"testing"
)

// The figures for Mantis in docs/performance.md were measured on these bytes.
func TestWorkload_SeedOneIsTheReference(t *testing.T) {
	events, queries := sha256.New(), sha256.New()
	for _, e := range Events(1, 20_000) {
		fmt.Fprintf(events, "%s\n", e)
	}
	for i, q := range Queries(1, 1000) {
		fmt.Fprintf(queries, "{\"id\":\"sub-%04d\",\"query\":%q}\n", i, q)
	}
	if got := fmt.Sprintf("%x",
		events.Sum(nil)); got != "ce916b8bc1421e66590e4d0e36b556cce5ad698bcb6ed80bc0407bb95c78a64c" {
		t.Errorf("events hash to %s", got)
	}
	if got := fmt.Sprintf("%x",
		queries.Sum(nil)); got != "b859b1ec25750664ae2533ed4fbf6402ca0579e5b4c2cd2078881f6fc5f9104d" {
		t.Errorf("queries hash to %s", got)
	}
}
