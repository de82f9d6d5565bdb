package testcluster

import (
	"os"
	"path/filepath"
	"testing"
)

// PluginDir returns a new directory with package faulty under each of some
// names, and the example plugin as "headroom".
func PluginDir(t testing.TB, names ...string) string {
	t.Helper()
	dir := t.TempDir()
	Must(t, os.Symlink(Build(t, "./plugins/example"), filepath.Join(dir, "headroom")))
	for _, name := range names {
		Must(t, os.Symlink(Build(t, "./internal/testing/testcluster/faulty"), filepath.Join(dir, name)))
	}
	return dir
}

// SetFault makes a faulty plugin fail in some way, or with "" in none.
func SetFault(t testing.TB, dir, name, fault string) {
	t.Helper()
	Must(t, os.WriteFile(filepath.Join(dir, name+".fault"), []byte(fault), 0o600))
}
