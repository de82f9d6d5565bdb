package api

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func answerQuery(w http.ResponseWriter) {
	w.Header().Set(IndexHeader, "2")
	_, _ = io.WriteString(w, "[]")
}

// newInMemoryClient returns a client of the masters "first" and "second", which works under testing/synctest.
func newInMemoryClient(t *testing.T, first, second http.HandlerFunc) *Client {
	mux := http.NewServeMux()
	mux.Handle("first/", first)
	mux.Handle("second/", second)
	return &Client{baseURLs: []string{"http://first", "http://second"}, http: httptest.NewTestServer(t, mux).Client()}
}

func TestClient_FailsOverFromAHungBlockingQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hang := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
		c := newInMemoryClient(t, hang, func(w http.ResponseWriter, _ *http.Request) { answerQuery(w) })
		startTime := time.Now()
		_, index, err := c.Workers(t.Context(), "a", 1)
		if elapsed := time.Since(startTime); err != nil || index != 2 || elapsed != queryProbeDelay+probeTimeout {
			t.Errorf("got the index %d after %v, %v", index, elapsed, err)
		}
	})
}

func TestClient_KeepsAHealthyBlockingQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		probed := make(chan struct{})
		hold := func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/healthcheck" {
				probed <- struct{}{}
				return
			}
			<-probed
			<-probed
			answerQuery(w)
		}
		c := newInMemoryClient(t, hold, func(http.ResponseWriter, *http.Request) { t.Error("the query moved") })
		if _, _, err := c.Workers(t.Context(), "a", 1); err != nil {
			t.Error(err)
		}
	})
}

// A worker's reports get one try, with the preferred master.
func TestClient_PrefersTheMasterThatHoldsItsQuery(t *testing.T) {
	var c *Client
	var preferred atomic.Int64
	c = newTestClient(t, startServer(t, nil), startServer(t, func(w http.ResponseWriter, _ *http.Request) {
		preferred.Store(c.preferred.Load())
		answerQuery(w)
	}))
	if _, _, err := c.Workers(t.Context(), "a", 1); err != nil || preferred.Load() != 1 {
		t.Errorf("during the query it preferred master %d (%v)", preferred.Load(), err)
	}
}

func TestClient_WarnsOfAWriteWithUnknownOutcome(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			answerQuery(w)
			return
		}
		server.Listener.Close()
		panic(http.ErrAbortHandler)
	})
	server.Start()
	defer server.Close()
	c := newTestClient(t, server.URL)
	if _, _, err := c.Workers(t.Context(), "a", 0); err != nil { // which leaves a connection open
		t.Fatal(err)
	}
	if err := c.Kill(t.Context(), "a-1", "", ""); err == nil || !strings.Contains(err.Error(), "may have been made") {
		t.Errorf("got %v", err)
	}
}

func TestClient_FailsOverWhenAQueryEndsEarlyUnchanged(t *testing.T) {
	at := func(index string) string {
		return startServer(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(IndexHeader, index)
			_, _ = io.WriteString(w, "[]")
		})
	}
	c := newTestClient(t, at("1"), at("2"))
	for _, expected := range []uint64{1, 2, 2} {
		if _, index, err := c.Workers(t.Context(), "a", 1); err != nil || index != expected {
			t.Fatalf("got the index %d (%v), expected %d", index, err, expected)
		}
	}
}
