package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// startServer returns the address of a server for h, or a dead one if h is nil.
func startServer(t *testing.T, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	if h == nil {
		server.Close()
	}
	return server.URL
}

func newTestClient(t *testing.T, addrs ...string) *Client {
	t.Helper()
	c, err := NewClient(ClientConfig{Addrs: addrs})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestClient_RetriesAWriteWithOneIdempotencyKey(t *testing.T) {
	var mu sync.Mutex
	var keys []string
	seen := func(r *http.Request) int {
		mu.Lock()
		defer mu.Unlock()
		keys = append(keys, r.Header.Get(IdempotencyHeader))
		return len(keys)
	}
	failing := startServer(t, func(_ http.ResponseWriter, r *http.Request) {
		seen(r)
		panic(http.ErrAbortHandler)
	})
	electing := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		if seen(r) < 4 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, `{"version": "7"}`)
	})
	c := newTestClient(t, startServer(t, nil), failing, electing)
	for range 2 {
		if job, err := c.Submit(t.Context(), SubmitRequest{}); err != nil || job.Version != "7" {
			t.Fatalf("got %+v, %v", job, err)
		}
	}
	// Two rounds for the first write; the second goes straight to who answered.
	if len(keys) != 5 || keys[0] == "" || len(slices.Compact(keys)) != 2 {
		t.Errorf("the keys sent were %q", keys)
	}
}

func TestClient_ReportsErrors(t *testing.T) {
	refusing := startServer(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error": "taken"}`, http.StatusConflict)
	})
	unasked := startServer(t, func(http.ResponseWriter, *http.Request) { t.Error("a refusal was retried") })
	if _, err := newTestClient(t, refusing, unasked).Submit(t.Context(),
		SubmitRequest{}); StatusOf(err) != http.StatusConflict || err.Error() != "taken" {
		t.Errorf("a refusal came back as %v", err)
	}

	err := newTestClient(t, startServer(t, nil)).Kill(t.Context(), "a-1", "", "")
	if err == nil || !strings.Contains(err.Error(), "no master answers") ||
		strings.Contains(err.Error(), "may have been made") {
		t.Errorf("with no master: %v", err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err = newTestClient(t, startServer(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})).Kill(ctx, "a-1", "", "")
	if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "may have been made") {
		t.Errorf("with no answer to a write: %v", err)
	}

	otherServer := startServer(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") })
	if _, _, err := newTestClient(t, otherServer).Workers(t.Context(), "a", 0); err == nil ||
		!strings.Contains(err.Error(), "Mantid master") {
		t.Errorf("with another program on the port: %v", err)
	}
}

func TestClient_ReportsAMasterWithoutTLS(t *testing.T) {
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	_, _, err := newTestClient(t, "https://"+plain.Listener.Addr().String()).StreamMap(t.Context(), 0)
	if err == nil || !strings.Contains(err.Error(), "write the address without https://") {
		t.Errorf("got %v", err)
	}
}

func TestClient_ReadsTheEnvironment(t *testing.T) {
	master := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, `{"nodeId": "`+r.Header.Get("Authorization")+`"}`)
	})
	t.Setenv("MANTID_ADDR", startServer(t, nil)+"/, "+strings.TrimPrefix(master, "http://"))
	t.Setenv("MANTID_TOKEN", "sesame")
	if status, err := newTestClient(t).Status(t.Context()); err != nil || status.NodeID != "Bearer sesame" {
		t.Errorf("got %+v, %v", status, err)
	}
	for _, addr := range []string{
		"", "ftp://127.0.0.1:1", "127.0.0.1:1/api", "127.0.0.1:port", "http://u:p@127.0.0.1:1", "http://${x}",
	} {
		if _, err := NewClient(ClientConfig{Addrs: []string{addr}}); err == nil {
			t.Errorf("%q passes for an address", addr)
		}
	}
}
