package httpapi

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmem"
	"github.com/mantid-io/mantid/internal/testing/testpipe"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/master/artifacts"
	"github.com/mantid-io/mantid/master/audit"
	"github.com/mantid-io/mantid/master/internal/loop"
	"github.com/mantid-io/mantid/master/internal/peerapi"
	"github.com/mantid-io/mantid/raftstore"
)

// servePipedMaster serves the API of a master whose binary has 1 MiB. It has only the routes that need no leader.
func servePipedMaster(t *testing.T) (*artifacts.Replicator, *testpipe.Server) {
	binary, log := filepath.Join(t.TempDir(), "binary"), slog.New(slog.DiscardHandler)
	testcluster.Must(t, os.WriteFile(binary, make([]byte, 1<<20), 0o600))
	store, storeErr := raftstore.Open(raftstore.Config{NodeID: "m1", Log: log})
	local, artifactsErr := artifacts.Open(artifacts.Config{Dir: t.TempDir(), Binary: binary})
	testcluster.Must(t, errors.Join(storeErr, artifactsErr, store.Close()))
	replicator := artifacts.NewReplicator(local, store, nil, log)
	server := NewServer(Config{
		Store: store, Artifacts: replicator, Audit: audit.NewRecorder(audit.RecorderConfig{}),
		Metrics: prometheus.NewRegistry(), Log: log,
	})
	return replicator, testpipe.Serve(t, server.NewHandler())
}

func TestServer_DisconnectsStalledClient(t *testing.T) {
	const stream, jsonRoute = "Content-Length: 1000\r\n", "POST " + peerapi.HelloPath
	for _, c := range []struct {
		name, line, headers string
		reads               bool
		timeout             time.Duration
	}{
		{"in a body", jsonRoute, stream, true, auth.RequestTimeout},
		{"in a body that nobody reads", "GET /healthcheck", stream, true, auth.RequestTimeout},
		{"in an upload", "POST /api/v1/artifacts", stream, true, artifacts.StallTimeout},
		{"before a reply", "GET /api/v1/openapi.json", "", false, auth.ReplyTimeout},
		{"before the metrics", "GET /metrics", "", false, auth.ReplyTimeout},
		{"before an artifact", "GET " + api.ArtifactPath + "BUILTIN", "", false, artifacts.StallTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			replicator, s := servePipedMaster(t)
			conn := s.SendRequest(strings.Replace(c.line, "BUILTIN", replicator.Local.Builtin(), 1), c.headers, "")
			defer conn.Close()
			if c.reads {
				go func() { _, _ = io.Copy(io.Discard, conn) }()
			}
			select {
			case <-s.Closed:
			case <-time.After(c.timeout + time.Second):
				t.Errorf("a client that stalls %s is still connected after %v", c.name, c.timeout)
			}
			if n := replicator.TransferCount(); n != 0 {
				t.Errorf("a client that stalls %s has left %d transfers", c.name, n)
			}
		})
	}
}

func TestUpload_ContinuesSlowlyUntilTimeout(t *testing.T) {
	for bytesSent, expected := range map[int]string{20: "not a Go program", 100: "broke off"} {
		synctest.Test(t, func(t *testing.T) {
			_, s := servePipedMaster(t)
			startTime, conn := time.Now(),
				s.SendRequest("POST /api/v1/artifacts", fmt.Sprintf("Content-Length: %d\r\n", bytesSent), "")
			defer conn.Close()
			go func() {
				for range bytesSent {
					time.Sleep(artifacts.StallTimeout * 7 / 10)
					_, _ = conn.Write([]byte{0})
				}
			}()
			if _, body := testpipe.ReadResponse(t, conn); !strings.Contains(body, expected) ||
				time.Since(startTime) > api.ArtifactTimeout+time.Second {
				t.Errorf("%d slow bytes gave %s after %v", bytesSent, body, time.Since(startTime))
			}
		})
	}
}

func TestServer_LetsStreamsAndSlowHandlersOutlastDeadlines(t *testing.T) {
	for expected, h := range map[string]http.HandlerFunc{
		"data: late": func(w http.ResponseWriter, r *http.Request) {
			stream, _ := wire.StartSSE(w)
			loop.Sleep(r.Context(), 30*time.Minute, nil)
			if r.Context().Err() == nil {
				_ = stream.Write(wire.AppendData(nil, []byte("late")), false)
			}
		},
		`"true"`: func(w http.ResponseWriter, r *http.Request) {
			_, err := readBody(w, r)
			time.Sleep(api.ArtifactTimeout)
			writeJSON(w, http.StatusOK, fmt.Sprint(err == nil && r.Context().Err() == nil))
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			line, headers, body := "GET /", "", ""
			if expected == `"true"` {
				line, headers, body = "POST /", "Content-Length: 2\r\n", "{}"
			}
			conn := testpipe.Serve(t, h).SendRequest(line, headers, body)
			defer conn.Close()
			if _, got := testpipe.ReadResponse(t, conn); !strings.Contains(got, expected) {
				t.Errorf("got %q, expected %s", got, expected)
			}
		})
	}
}

func TestServer_RejectsOversizeRequestBeforeReadingIt(t *testing.T) {
	var compressed bytes.Buffer
	compressor := gzip.NewWriter(&compressed)
	_, err := compressor.Write(make([]byte, 1<<20))
	testcluster.Must(t, errors.Join(err, compressor.Close()))
	buildGzipHeaders := func(length int) string {
		return fmt.Sprintf("Content-Encoding: gzip\r\nContent-Length: %d\r\n", length)
	}
	synctest.Test(t, func(t *testing.T) {
		_, s := servePipedMaster(t)
		for _, c := range []struct {
			line, headers, body string
			expected            int
		}{
			{"POST " + peerapi.HelloPath, fmt.Sprintf("Content-Length: %d\r\n", maxBodyBytes+1), "",
				http.StatusRequestEntityTooLarge},
			{"POST " + peerapi.HelloPath, buildGzipHeaders(500 * compressed.Len()), strings.Repeat(compressed.String(), 500),
				http.StatusRequestEntityTooLarge},
			{"POST /api/v1/artifacts", fmt.Sprintf("Content-Length: %d\r\n", api.MaxArtifactBytes+1), "",
				http.StatusRequestEntityTooLarge},
			{"GET /healthcheck", "Long: " + strings.Repeat("x", 200<<10) + "\r\n", "", http.StatusRequestHeaderFieldsTooLarge},
		} {
			testmem.AtMost(t, 16<<20, c.line, func() {
				startTime, conn := time.Now(), s.SendRequest(c.line, c.headers, c.body)
				defer conn.Close()
				if status, body := testpipe.ReadResponse(t, conn); status != c.expected || time.Since(startTime) > time.Second {
					t.Errorf("%s with %.60q gave %d %s after %v", c.line, c.headers, status, body, time.Since(startTime))
				}
			})
		}
		before := testmem.Live()
		for range 20 {
			defer s.SendRequest("POST "+peerapi.HelloPath, buildGzipHeaders(compressed.Len()+1), compressed.String()).Close()
		}
		if held := testmem.Live() - before; held > 4<<20 {
			t.Errorf("20 clients that have sent %d bytes each hold %d", compressed.Len(), held)
		}
	})
}
