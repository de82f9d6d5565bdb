package streams_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/master/streams"
	"github.com/mantid-io/mantid/publish"
)

// serve returns the URLs of a gateway's query and job streams.
func serve(t *testing.T, d *testplane.Directory) (query, job string) {
	g := streams.New(streams.Config{Discovery: d,
		WriteError: func(w http.ResponseWriter, _ *http.Request, status int, err error) {
			http.Error(w, err.Error(), status)
		}})
	mux := http.NewServeMux()
	mux.HandleFunc("/query", g.ServeQuery)
	mux.HandleFunc("/job", func(w http.ResponseWriter, r *http.Request) {
		g.ServeJob(w, r, streams.Job{
			Cluster: api.DefaultSourceCluster, ID: api.DefaultSourceCluster + "-1",
			WaitForEnd: func(ctx context.Context, _ string) error {
				<-ctx.Done()
				return nil
			},
		})
	})
	base := "http://" + testplane.Serve(t, mux)
	return base + "/query", base + "/job"
}

func TestServeQuery_SendsErrorAtShutdown(t *testing.T) {
	d := testplane.NewDirectory()
	d.StartWorker(t, broker.Config{})
	g := streams.New(streams.Config{Discovery: d})
	serving, shutDown := context.WithCancel(t.Context())
	defer shutDown()
	addr := testplane.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.ServeQuery(w, r.WithContext(serving))
	}))
	stream := testplane.Open(t, "http://"+addr, "criterion", "select n")
	shutDown()
	body, err := io.ReadAll(stream.Body)
	if err != nil || !strings.Contains(string(body), "event: error") || !strings.Contains(string(body), "shutting down") {
		t.Errorf("the stream ended with %q, %v", body, err)
	}
}

func TestGateway_DeliversEachEventOnceAsWorkersAreAdded(t *testing.T) {
	d := testplane.NewDirectory()
	d.StartWorker(t, broker.Config{})
	query, job := serve(t, d)
	rows, events := testplane.Open(t, query, "criterion", "select n where ok == true"),
		testplane.Open(t, job, "criterion", "select n")
	added := d.StartWorker(t, broker.Config{})
	testcluster.WaitUntil(t, "both to reach the new worker", func() error {
		return testcluster.Expect(added.Metric("consumers") == 2, "not yet")
	})

	p, err := publish.New(publish.Config{App: "shop", Discovery: d})
	if err != nil {
		t.Fatal(err)
	}
	if err := p.WaitReady(testplane.Context(t)); err != nil {
		t.Fatal(err)
	}
	var expected []string
	for n := 10_000; n < 30_000; n++ {
		p.Publish(fmt.Appendf(nil, `{"n":%d,"ok":true}`, n))
		expected = append(expected, fmt.Sprintf(`{"n":%d}`, n))
	}
	if err := p.Close(testplane.Context(t)); err != nil || p.Stats().Sent != 20_000 {
		t.Fatalf("%v, %+v", err, p.Stats())
	}
	for _, s := range []*testplane.Stream{rows, events} {
		got := s.ReadUntil(func(got []string) bool { return len(got) == len(expected) })
		slices.Sort(got)
		if !slices.Equal(got, expected) || s.Comments != nil {
			t.Errorf("%s gave %d events, and %q", s.Request.URL.Path, len(got), s.Comments)
		}
	}
	added.Kill()
	for _, s := range []*testplane.Stream{rows, events} {
		if line, _ := s.Line(); !strings.HasPrefix(line, ": events may be missing") {
			t.Errorf("%s gave %q after a worker broke", s.Request.URL.Path, line)
		}
	}
}

func TestGateway_RejectsInvalidAndExcessRequests(t *testing.T) {
	d := testplane.NewDirectory()
	d.StartWorker(t, broker.Config{})
	query, job := serve(t, d)
	expectResponse := func(status int, text, address string, params ...string) {
		t.Helper()
		reply := testplane.Open(t, address, params...)
		if reply.StatusCode != status {
			t.Fatalf("%v gave %d, expected %d", params, reply.StatusCode, status)
		}
		if body, _ := io.ReadAll(reply.Body); !strings.Contains(string(body), text) {
			t.Errorf("%v gave %s, expected %s", params, body, text)
		}
	}
	expectResponse(400, "column 15", query, "criterion", "select * where")
	expectResponse(400, "column 15", job, "criterion", "select * where")
	expectResponse(400, "needs a window", query, "criterion", "select count(*)")
	expectResponse(400, "criterion is missing", query)
	expectResponse(400, "criterion is missing", job)
	expectResponse(400, "limit of 256", query, "criterion", "select *", "app", strings.Repeat("a", 300))
	expectResponse(200, "", query, "criterion", "select *", "duration", "1ms")
	for range 16 {
		testplane.Open(t, query, "criterion", "select *")
	}
	expectResponse(429, "16 queries, the limit", query, "criterion", "select *")
}
