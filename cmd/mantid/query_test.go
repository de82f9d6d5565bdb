package main

import (
	"io"
	"path/filepath"
	"strings"
	"testing"
)

func TestQueryProxy_NamesInvalidSettingOnce(t *testing.T) {
	for _, c := range []struct {
		name, addr, caCert string
		mentions           int
	}{
		{"a malformed address", "http://127.0.0.1:1/path", "", 1},
		{"a missing CA file", "127.0.0.1:1", filepath.Join(t.TempDir(), "absent.pem"), 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("MANTID_ADDR", c.addr)
			t.Setenv("MANTID_CA_CERT", c.caCert)
			root := newRootCommand()
			root.SetArgs([]string{"query", "--proxy", "select *"})
			root.SetOut(io.Discard)
			root.SetErr(io.Discard)
			if err := root.ExecuteContext(t.Context()); err == nil || strings.Count(err.Error(), "MANTID_ADDR") != c.mentions {
				t.Errorf("got %v, expected an error that names MANTID_ADDR %d times", err, c.mentions)
			}
		})
	}
}
