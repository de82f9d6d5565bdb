package testmaster

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/master"
	"github.com/mantid-io/mantid/master/audit"
	"github.com/mantid-io/mantid/master/security"
	"github.com/mantid-io/mantid/raftstore"
)

// SecureCluster is three masters with TLS and tokens, the leader first.
type SecureCluster struct {
	*testcluster.Security
	t       *testing.T
	Masters []*Master
}

// StartSecureCluster returns once the masters have a leader.
func StartSecureCluster(t *testing.T) *SecureCluster {
	s := &SecureCluster{Security: testcluster.NewSecurity(t), t: t}
	var join []string
	for _, id := range []string{"m1", "m2", "m3"} {
		log := audit.Open(t.TempDir())
		t.Cleanup(func() { log.Close() })
		m := Start(t, id, master.Config{BootstrapExpect: 3, Join: join, Material: s.Material(), Auth: s.AsMaster(),
			Audit: log, Scheduler: emptyLogScheduler{}})
		m.Client, s.Masters, join = s.NewClient(s.As(s.Admin), m), append(s.Masters, m), []string{m.Addr}
	}
	testcluster.WaitUntil(t, "a leader", func() error {
		s.Masters = append(s.Masters[1:], s.Masters[0])
		return s.Masters[0].Store.Confirm(t.Context())
	})
	return s
}

// emptyLogScheduler is unreachable, except that every log is empty.
type emptyLogScheduler struct{ UnreachableScheduler }

func (emptyLogScheduler) Logs(context.Context, api.LogRequest, io.Writer) error { return nil }

// NewClient returns a client of m, with the credentials as.
func (s *SecureCluster) NewClient(as auth.Config, m *Master) *api.Client {
	client, err := api.NewClientAs(as, m.Addr)
	testcluster.Must(s.t, err)
	s.t.Cleanup(client.Close)
	return client
}

// CreateToken returns the credentials of a new token.
func (s *SecureCluster) CreateToken(name string, role api.Role, limits api.Limits) auth.Config {
	s.t.Helper()
	secret, _, err := s.Masters[0].CreateToken(s.t.Context(), api.TokenRequest{Name: name, Role: role, Limits: limits})
	testcluster.Must(s.t, err)
	return s.As(secret)
}

// SubmitJob starts a job of a new cluster, and returns its workers' credentials.
func (s *SecureCluster) SubmitJob(as auth.Config, cluster string, parameters ...api.Pair) (*raftstore.Job,
	auth.Config) {
	s.t.Helper()
	def := testcluster.SourceDefinition(s.t, cluster, 1, nil)
	def.JobDefinition.SLAMin, def.JobDefinition.Parameters = 0, parameters
	client := s.NewClient(as, s.Masters[1])
	_, err := client.CreateCluster(s.t.Context(), def)
	testcluster.Must(s.t, err)
	submitted, err := client.Submit(s.t.Context(), api.SubmitRequest{Name: cluster})
	testcluster.Must(s.t, err)
	var job *raftstore.Job
	s.Masters[0].Store.View(func(state *raftstore.State) { job = state.Jobs[submitted.Metadata.JobID] })
	return job, s.AsWorker(security.GetWorkerIdentity(job))
}

// MustSend is Send, and fails the test on an error.
func (s *SecureCluster) MustSend(client *http.Client, m *Master, method, path, body string) (int, string) {
	status, reply, err := s.Send(client, m, method, path, body)
	testcluster.Must(s.t, err)
	return status, reply
}

// Send returns the status and, unless it is a stream, the body of the response to a request with a JSON body.
func (s *SecureCluster) Send(client *http.Client, m *Master, method, path, body string) (int, string, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), 20*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "https://"+m.Addr+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	if resp.Header.Get("Content-Type") == "text/event-stream" {
		return resp.StatusCode, "", nil
	}
	reply, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(reply), nil
}
