//go:build integration

package host

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/plugins"
)

func startHost(t *testing.T, dir string) *Host {
	h, err := New(dir, slog.New(slog.DiscardHandler))
	testcluster.Must(t, err)
	t.Cleanup(h.Close)
	return h
}

func waitForResponse(t *testing.T, s plugins.Strategy, expected string) {
	t.Helper()
	testcluster.WaitUntil(t, expected, func() error {
		wish, err := s.Decide(t.Context(), &api.Observation{Time: 1, Demand: 1000, Capacity: 100})
		return testcluster.Expect(strings.Contains(fmt.Sprint(wish, err), expected), "the plugin gave %+v, %v", wish, err)
	})
}

func TestHost_ValidatesConfigAndKeepsStatePerStage(t *testing.T) {
	t.Setenv("NOMAD_TOKEN", "secret")
	dir := testcluster.PluginDir(t, "fixed")
	h := startHost(t, dir)
	waitForResponse(t, h.Strategy("headroom", []byte(`{"target": 0.5}`)), "{20 1000 events/s keep 20 workers 50% busy")
	for _, c := range []struct{ name, config, expected string }{
		{"headroom", `{"target": 2}`, "refuses its config: target must be above 0"},
		{"headroom", `{"traget": 1}`, `unknown field "traget"`},
		{"hedroom", `{}`, `no executable file named "hedroom"; it has ["fixed" "headroom"]`},
	} {
		err := h.Check(t.Context(), c.name, []byte(c.config))
		if api.StatusOf(err) != http.StatusBadRequest ||
			!strings.Contains(err.Error(), c.expected) {
			t.Errorf("%s with %s gave %v", c.name, c.config, err)
		}
	}
	testcluster.Must(t, h.Check(t.Context(), "headroom", nil))
	first := h.Strategy("fixed", []byte(`{"workers": 3}`))
	waitForResponse(t, first, `{3 Answer 2, with the token ""`)
	waitForResponse(t, h.Strategy("fixed", []byte(`{"workers": 5}`)), "{5 Answer 1,")
	testcluster.SetFault(t, dir, "fixed", "panic")
	waitForResponse(t, first, "panic: on request")
	testcluster.SetFault(t, dir, "fixed", "")
	waitForResponse(t, first, "{3 Answer 3,")
}

func TestHost_RunsPluginOnlyIfChecksumMatches(t *testing.T) {
	dir := testcluster.PluginDir(t, "fixed")
	path := filepath.Join(dir, "fixed")
	setSum := func(data []byte) {
		testcluster.Must(t, os.WriteFile(path+".sha256", fmt.Appendf(nil, "%X  fixed\r\n", sha256.Sum256(data)), 0o600))
	}
	setSum(nil)
	h := startHost(t, dir)
	s := h.Strategy("fixed", []byte(`{"workers": 3}`))
	waitForResponse(t, s, "its SHA-256 is not the one in its .sha256 file")
	if err := h.Check(t.Context(), "fixed", nil); api.StatusOf(err) != http.StatusFailedDependency {
		t.Errorf("a policy that names it gave %d: %v", api.StatusOf(err), err)
	}
	binary, err := os.ReadFile(path)
	testcluster.Must(t, err)
	setSum(binary)
	waitForResponse(t, s, "{3 Answer")
}
