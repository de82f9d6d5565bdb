//go:build integration

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
)

// expectOutput waits until a command prints some text.
func expectOutput(t *testing.T, in *testcluster.Installation, text string, args ...string) {
	t.Helper()
	testcluster.WaitUntil(t, fmt.Sprintf("%v to print %q", args, text), func() error {
		r := in.Run("", args...)
		return testcluster.Expect(strings.Contains(r.Stdout+r.Stderr, text), "%+v", r)
	})
}

// statusReader reads a master's live query until a status or a row passes a test.
type statusReader struct {
	*testplane.Stream
	t      *testing.T
	status api.Completeness
	// partial says whether the last row was.
	partial bool
	rows    int
}

func (w *statusReader) readUntil(what string, done func() bool) {
	w.t.Helper()
	for !done() {
		line, open := w.Line()
		switch {
		case !open:
			w.t.Fatalf("the query ended before %s: %+v", what, w.status)
		case line == "event: status":
			line, _ = w.Line()
			w.status = api.Completeness{}
			testcluster.Must(w.t, json.Unmarshal([]byte(strings.TrimPrefix(line, "data: ")), &w.status))
		case strings.HasPrefix(line, "data: "):
			w.partial, w.rows = strings.Contains(line, `"@partial"`), w.rows+1
		}
	}
}

func TestCompleteness_ReportsALostPublisher(t *testing.T) {
	dev := testcluster.StartDev(t)
	input := filepath.Join(t.TempDir(), "events.jsonl")
	testcluster.Must(t,
		os.WriteFile(input, []byte(strings.Repeat(`{"service":"=cart","password":"x"}`+"\n", 50_000)), 0o600))
	var publishers []*testcluster.Process
	for i := range 3 {
		publishers = append(
			publishers,
			testcluster.Start(t, "publish", dev.Env, testcluster.Binary(t), "publish", "--app", "shop", "--instance",
				fmt.Sprint("i", i), "--stream", "s", "--rate", "200", input),
		)
	}
	expectOutput(t, dev.Installation, "i0, i1, i2", "streams")
	expectOutput(t, dev.Installation, `"***"`, "fields", "--duration", "300ms", "s")
	expectOutput(t, dev.Installation, "service\n'=cart\n", "query", "--proxy", "--format", "csv",
		"select service from s limit 1")
	expectOutput(t, dev.Installation, "none with a field `servce`; there is `service`.", "query", "--duration", "300ms",
		"select * from s where servce == 1")
	const query = "select service, count(*) as n from s window 500ms group by service"
	expectOutput(t, dev.Installation, "one partial result for each group every 500 ms", "query", "--explain", query)
	job := dev.RunJob("builtin:mql", "--name", "Counts", "-p", "query="+query)
	dev.WaitJob("Counts", "partial results in its status", func(job api.Job) bool {
		return job.Completeness != nil && job.Completeness.Reached == 3 && job.Completeness.Aggregated > 0
	})

	w := &statusReader{
		Stream: testplane.Open(t, "http://"+dev.Addr+"/api/v1/query", "criterion", query, "status", "true"),
		t:      t,
	}
	w.readUntil("a whole row", func() bool { return w.status.Reached == 3 && w.rows > 0 && !w.partial })
	publishers[0].Signal(syscall.SIGSTOP)
	w.readUntil("a stall", func() bool {
		return w.status.Reached == 2 && w.status.Known == 3 && w.status.Gaps["publisher_slow"] > 0 && w.partial
	})
	publishers[0].Signal(syscall.SIGCONT)
	w.readUntil("its end", func() bool { return w.status.Reached == 3 && !w.partial })

	publishers[1].Kill()
	marked := false
	w.readUntil("the kill", func() bool {
		marked = marked || w.partial
		return w.status.Reached == 2 && w.status.Known == 3 && w.status.Gaps["publisher_gone"] > 0 && marked
	})
	w.readUntil("whole rows from the other two", func() bool { return !w.partial })
	expectOutput(t, dev.Installation, "2 of 3 publishers", "job", "status", job.Metadata.JobID)

	output := &statusReader{
		Stream: testplane.Open(t, "http://"+dev.Addr+"/api/v1/jobconnectbyid/"+job.Metadata.JobID, "status", "true"),
		t:      t,
	}
	output.readUntil("the status of a job's output",
		func() bool { return output.status.Delivered > 0 && output.status.Evaluated > 0 })
}

func TestSidecar_PublishesItsTasksLog(t *testing.T) {
	t.Parallel()
	c := testcluster.StartCluster(t, testcluster.Options{})
	c.CreateSource(api.DefaultSourceCluster, 1)
	r := testcluster.Run(t, []string{"NOMAD_ADDR=" + c.Nomad.Addr}, "", "nomad", "job", "run", "-detach", "-var",
		"mantid="+testcluster.Binary(t), "-var", "mantid_addr=http://"+c.Masters[0].Addr, "-var", "driver=raw_exec",
		readShippedFile("sidecar.nomad.hcl"))
	if r.Code != 0 {
		t.Fatalf("nomad job run: %+v", r)
	}
	expectOutput(t, c.Installation, `{"status":200,"n":`, "query", "--app", "web", "--duration", "1s",
		"select status, count(*) as n window 500ms group by status")
}
