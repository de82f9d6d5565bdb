package api

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestClient_SuggestsConnectionCapWhenMasterClosesConnection(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		panic(http.ErrAbortHandler)
	}))
	defer server.Close()
	client, err := NewClient(ClientConfig{Addrs: []string{server.URL}})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	_, attemptErr := client.sendOnce(t.Context(), request{method: http.MethodGet, path: "/"}, nil)
	if err := explainClosedConnection(attemptErr); !strings.Contains(fmt.Sprint(err), "--max-connections") {
		t.Errorf("got %v, expected a mention of --max-connections", err)
	}
}
