package live_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/live"
	"github.com/mantid-io/mantid/internal/testing/testplane"
)

func TestListPublishers_ToleratesUnresponsiveWorker(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d := testplane.NewDirectory()
		d.Map(map[string]map[string]string{"a": {api.DefaultKey: "A"}, "b": {api.DefaultKey: "B"}})
		list := func(cluster string, h http.HandlerFunc) {
			d.List(api.Endpoint{Addr: testplane.Serve(t, h), Cluster: cluster, JobID: cluster + "-1"})
		}
		hang := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
		listPublishers := func() ([]api.Publisher, error) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			return live.ListPublishers(ctx, d, testplane.Credentials)
		}
		list("A", hang)
		list("A", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `[{"app":"a"}]`) })
		list("B", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `[{"app":"b"}]`) })
		if got, err := listPublishers(); err != nil || len(got) != 2 || got[0].App != "a" || got[1].App != "b" {
			t.Errorf("got %+v, %v", got, err)
		}

		d.Clear()
		list("B", http.NotFound)
		if _, err := listPublishers(); err == nil || !strings.Contains(err.Error(), "no worker of B answers") {
			t.Errorf("with no worker of B that answers, got %v", err)
		}
	})
}
