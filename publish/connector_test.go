package publish_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/authority"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/publish"
)

func TestPublisher_RefusesWorkerOfAnotherArtifact(t *testing.T) {
	directory, log := t.TempDir(), slog.New(slog.DiscardHandler)
	_, err := authority.Init(directory, authority.Options{}, time.Now())
	testcluster.Must(t, err)
	getMaterial, err := authority.Open(filepath.Join(directory, authority.MasterDir), log)
	testcluster.Must(t, err)
	identity := auth.Caller{Role: auth.Worker, Name: "J-1", Builtin: api.MQLArtifact}
	chain, key, err := getMaterial().Issuer.IssueWorker(identity, time.Now())
	testcluster.Must(t, err)
	certificates, err := auth.ParseCertificates(getMaterial().CA, append(chain, key...))
	testcluster.Must(t, err)
	credentials := auth.Config{Certificates: func() *auth.Certificates { return certificates }}
	listener, err := credentials.Listen("127.0.0.1:0")
	testcluster.Must(t, err)
	server := credentials.Server(http.NotFoundHandler())
	var wg sync.WaitGroup
	wg.Go(func() { _ = server.Serve(listener) })
	defer wg.Wait()
	defer server.Close()

	d := testplane.NewDirectory()
	d.List(api.Endpoint{Addr: listener.Addr().String(), Cluster: api.DefaultSourceCluster, JobID: identity.Name})
	caPath := filepath.Join(directory, authority.CAFile)
	p, err := publish.New(publish.Config{App: "shop", Discovery: d, CACert: caPath, Log: log})
	testcluster.Must(t, err)
	defer closePublisher(t, p)
	err = p.WaitReady(testplane.Context(t))
	if !strings.Contains(fmt.Sprint(err), "not trusted as a Source Job") {
		t.Errorf("got %v", err)
	}
}
