package worker

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

var unresolvedItems = variableItems{Masters: "${secret.mantid.masters}", Credential: "${secret.mantid.credential}"}

func newJobVariable(t *testing.T) jobVariable {
	directory, err := os.MkdirTemp("", "secrets") // not t.TempDir: a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(directory) })
	return jobVariable{secretsDirectory: directory, token: "identity", path: "/v1/var/job"}
}

func expectItems(t *testing.T, variable jobVariable, fromEnvironment, expected variableItems) {
	t.Helper()
	actual, err := variable.resolveItems(t.Context(), fromEnvironment)
	if err != nil || actual != expected {
		t.Fatalf("resolveItems(%+v) = %+v, %v; expected %+v", fromEnvironment, actual, err, expected)
	}
}

func TestResolveItems_UsesTheCacheWithoutNomad(t *testing.T) {
	variable := newJobVariable(t)
	for _, credential := range []string{"first", "second"} {
		items := variableItems{Masters: "127.0.0.1:1", Credential: credential}
		expectItems(t, variable, items, items)
		expectItems(t, variable, unresolvedItems, items)
	}
	info, err := os.Stat(filepath.Join(variable.secretsDirectory, "mantid-variable.json"))
	if err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the cache file is %v, %v; expected mode 0600", info, err)
	}
}

func TestResolveItems_UsesTheTaskAPIWithoutACache(t *testing.T) {
	variable := newJobVariable(t)
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := variable.resolveItems(expired, unresolvedItems)
	if err == nil || !strings.Contains(err.Error(), "api.sock") {
		t.Fatalf("with no socket, the error is %v", err)
	}

	listener, err := net.Listen("unix", filepath.Join(variable.secretsDirectory, "api.sock"))
	if err != nil {
		t.Fatal(err)
	}
	var requestCount atomic.Int32
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requestCount.Add(1) == 1 || r.Header.Get("Authorization") != "Bearer identity" {
			http.Error(w, "No cluster leader", http.StatusInternalServerError)
			return
		}
		_, _ = io.WriteString(w, `{"Items": {"masters": "127.0.0.1:1", "credential": "stored"}}`)
	})}
	go server.Serve(listener) //nolint:errcheck // it returns when the server is closed
	defer server.Close()
	expected := variableItems{Masters: "127.0.0.1:1", Credential: "stored"}
	expectItems(t, variable, unresolvedItems, expected)
	expectItems(t, variable, unresolvedItems, expected)
	if count := requestCount.Load(); count != 2 {
		t.Errorf("%d requests, expected one that failed and one retry", count)
	}
}
