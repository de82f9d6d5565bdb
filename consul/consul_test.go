package consul

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func TestBlockingQuery_EndsBeforeTheAgentsWriteTimeout(t *testing.T) {
	const writeTimeout = 30 * time.Second // of Consul 1.22.4
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		wait, err := time.ParseDuration(r.URL.Query().Get("wait"))
		if maxJitter := wait / 16; err != nil || wait+maxJitter >= writeTimeout {
			t.Errorf("%s may block until the write timeout (%v)", r.URL, err)
		}
		w.Header().Set("X-Consul-Index", "2")
		w.Header().Set("X-Consul-LastContact", "0")
		_, _ = io.WriteString(w, `[{"Node": {}, "Service": {}, "Value": "e30="}]`)
	}))
	defer agent.Close()
	c, err := New(Config{Addr: agent.URL})
	testcluster.Must(t, err)
	_, _, err = c.Workers(t.Context(), "Shop", 1)
	testcluster.Must(t, err)
	_, _, err = c.StreamMap(t.Context(), 1)
	testcluster.Must(t, err)
}
