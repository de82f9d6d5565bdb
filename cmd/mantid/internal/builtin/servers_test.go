package builtin_test

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/publish"
)

func TestServers_OutageOfAServerMarksOnlyItsOwnWindows(t *testing.T) {
	startTime := time.Now().UnixMilli()
	p, err := publish.New(publish.Config{App: "shop", NoDiscovery: true})
	testcluster.Must(t, err)
	defer p.Close(testplane.Context(t))
	stream := p.Stream(publish.DefaultStream)
	connections := make(chan net.Conn, 8)
	server := httptest.NewUnstartedServer(p.Handler("token"))
	server.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateHijacked {
			connections <- conn
		}
	}
	server.Start()
	defer server.Close()

	windows := make(chan wire.Span, 10_000)
	webhookAddr := testplane.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var rows []json.RawMessage
		if err := json.NewDecoder(r.Body).Decode(&rows); err != nil {
			return // the job has stopped
		}
		for _, row := range rows {
			windows <- wire.ReadRowMetadata(row).Window
		}
	}))
	host := &fakeHost{Directory: testplane.NewDirectory(), t: t}
	host.start("Counts", api.MQLArtifact, testplane.Serve(t, host),
		api.Pair{Name: "query", Value: "select count(*) window 100ms"},
		api.Pair{Name: "servers", Value: server.Listener.Addr().String()}, api.Pair{Name: "servers.token", Value: "token"},
		api.Pair{Name: "webhook", Value: "http://" + webhookAddr})
	testcluster.Must(t, stream.WaitActive(testplane.Context(t)))
	testcluster.Must(t, (<-connections).Close())
	<-connections
	for endTime := time.Now().UnixMilli() + 500; ; {
		window := <-windows
		if window.To < startTime-time.Minute.Milliseconds() {
			t.Fatalf("the window %v precedes the job, which started at %d", window, startTime)
		}
		if window.From > endTime {
			return
		}
	}
}
