//go:build integration

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workload"
)

// startQuery runs "mantid query", and returns once publishers match it.
func startQuery(t *testing.T, in *testcluster.Installation, args ...string) *testcluster.Process {
	t.Helper()
	p := testcluster.Start(t, "query", in.Env, append([]string{testcluster.Binary(t), "query"}, args...)...)
	testcluster.WaitUntil(t, "the query to subscribe",
		func() error { return testcluster.Expect(strings.Contains(p.Output(), "subscribed"), "%s", p.Output()) })
	return p
}

// parseRows returns a query's rows so far.
func parseRows(p *testcluster.Process) (rows []string) {
	for line := range strings.Lines(p.Output()) {
		if strings.HasPrefix(line, "{") && strings.HasSuffix(line, "\n") {
			rows = append(rows, strings.TrimSpace(line))
		}
	}
	return rows
}

// stopQuery ends a query that must have lost nothing, and returns its rows.
func stopQuery(t *testing.T, p *testcluster.Process) []string {
	t.Helper()
	if code, out := p.Stop(), p.Output(); code != 0 || strings.Contains(out, "missing") || strings.Contains(out, "lost") {
		t.Errorf("the query exited with %d: %s", code, out[max(0, len(out)-1000):])
	}
	return parseRows(p)
}

func mustRun(t *testing.T, in *testcluster.Installation, stdin string, args ...string) testcluster.Result {
	t.Helper()
	r := in.Run(stdin, args...)
	if r.Code != 0 {
		t.Fatalf("mantid %v exited with %d: %s", args, r.Code, r.Stderr)
	}
	return r
}

func writeFile(t *testing.T, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// checkLiveQueries publishes a file to a filter and a windowed count, through the
// command line and through the master, and checks them against encoding/json.
func checkLiveQueries(t *testing.T, in *testcluster.Installation, masterAddr, discovery string) {
	events := workload.Events(7, 18_000)
	byStatus, notFound := map[int]int{}, []string{}
	for _, e := range events {
		var event struct{ Status int }
		if err := json.Unmarshal(e, &event); err != nil {
			t.Fatal(err)
		}
		if byStatus[event.Status]++; event.Status == 404 {
			notFound = append(notFound, string(e))
		}
	}
	slices.Sort(notFound)
	const filter = "select * where status == 404"
	job := in.WaitJob(api.DefaultSourceCluster, "a job", func(api.Job) bool { return true })
	direct := startQuery(t, in, "--discovery", discovery, filter)
	counts := startQuery(t, in, "--app", "web", "select status, count(*) as n from stream window 1 group by status")
	elsewhere := startQuery(t, in, "--app", "other", filter)
	streams := []*testplane.Stream{
		testplane.Open(t, "http://"+masterAddr+"/api/v1/query", "criterion", filter),
		testplane.Open(t, "http://"+masterAddr+"/api/v1/jobconnectbyid/"+job.Metadata.JobID, "criterion", filter,
			"clientId", "c", "subscriptionId", "s"),
	}

	file := writeFile(t, "events.jsonl", bytes.Join(events, []byte("\n")))
	if r := mustRun(t, in, "", "publish", "--app", "web", "--discovery", discovery, "--rate", "8000",
		file); !strings.Contains(
		r.Stderr,
		"18000 matches aggregated, 0 dropped",
	) {
		t.Errorf("publish said: %s", r.Stderr)
	}
	results := [][]string{
		stopQuery(t, direct),
		strings.Split(strings.TrimSpace(mustRun(t, in, "", "query", "--file", file, filter).Stdout), "\n"),
	}
	for _, s := range streams {
		results = append(results, s.ReadUntil(func(got []string) bool { return len(got) == len(notFound) }))
	}
	for i, got := range results {
		if slices.Sort(got); !slices.Equal(got, notFound) {
			t.Errorf("subscriber %d got %d events, expected %d", i, len(got), len(notFound))
		}
	}
	summed, whole := map[int]int{}, 0
	for _, line := range stopQuery(t, counts) {
		if wire.IsMarker([]byte(line)) { // the query began and ended inside a window
			continue
		}
		var row struct {
			Status, N int
			Window    struct{ Start, End int64 } `json:"@window"`
			Partial   bool                       `json:"@partial"`
		}
		if err := json.Unmarshal([]byte(line), &row); err != nil || row.Window.Start%1000 != 0 ||
			row.Window.End != row.Window.Start+1000 {
			t.Fatalf("row %s: %v", line, err)
		}
		if summed[row.Status] += row.N; !row.Partial {
			whole++
		}
	}
	if !maps.Equal(summed, byStatus) || whole == 0 {
		t.Errorf("the windows add up to %v, expected %v; %d rows are not partial", summed, byStatus, whole)
	}
	if rows := stopQuery(t, elsewhere); len(rows) > 0 {
		t.Errorf("a query for another application got %d rows", len(rows))
	}
}

func TestLiveQuery_WorksOnDev(t *testing.T) {
	dev := testcluster.StartDev(t)
	if r := mustRun(t, dev.Installation, `{"a":1}`, "publish", "--app", "web"); !strings.Contains(r.Stderr,
		"1 with no subscriber, 0 matched, 0 delivered") {
		t.Errorf("with no subscriber, publish said: %s", r.Stderr)
	}
	if r := dev.Run(`{"a":1}`, "publish", "--app", "web", "--wait", "50ms"); r.Code == 0 ||
		!strings.Contains(r.Stderr, "no subscription came") {
		t.Errorf("waiting in vain gave %+v", r)
	}
	bad := testplane.Open(t, "http://"+dev.Addr+"/api/v1/query", "criterion", "select * where")
	if body, _ := io.ReadAll(bad.Body); bad.StatusCode != http.StatusBadRequest ||
		!strings.Contains(string(body), "column 15") {
		t.Errorf("a bad query gave %d %s", bad.StatusCode, body)
	}
	checkLiveQueries(t, dev.Installation, dev.Addr, "master")
}

func TestLiveQuery_WorksOnNomadAndConsul(t *testing.T) {
	c := testcluster.StartCluster(t, testcluster.Options{Masters: 3})
	c.CreateSource(api.DefaultSourceCluster, 2)
	c.WaitPassing(api.DefaultSourceCluster, 2)
	checkLiveQueries(t, c.Installation, c.Masters[0].Addr, "consul")
}

// startEventFeed runs "mantid publish" on numbered events until the result is called, which returns how many it wrote.
func startEventFeed(t *testing.T, in *testcluster.Installation) (stop func() int) {
	cmd := exec.CommandContext(t.Context(), testcluster.Binary(t), "publish", "--app", "load", "--rate", "5000")
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = in.Env, &stderr
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	written := 0
	writing.Go(func() {
		defer stdin.Close()
		for ; ctx.Err() == nil; written++ {
			fmt.Fprintf(stdin, "{\"n\":%d,\"pad\":\"%0200d\"}\n", written, 0)
		}
	})
	return func() int {
		cancel()
		if writing.Wait(); cmd.Wait() != nil {
			t.Errorf("publish failed: %s", &stderr)
		}
		return written
	}
}

func TestLiveQuery_SurvivesTheLossOfMasters(t *testing.T) {
	c := testcluster.StartCluster(t, testcluster.Options{Masters: 3})
	before := c.CreateSource(api.DefaultSourceCluster, 2)
	c.WaitPassing(api.DefaultSourceCluster, 2)
	pids := []int{c.WorkerPID(before.Workers[0]), c.WorkerPID(before.Workers[1])}
	query := startQuery(t, c.Installation, "select n")
	stop := startEventFeed(t, c.Installation)
	flowing := func() {
		seen := len(parseRows(query))
		testcluster.WaitUntil(t, "more rows",
			func() error { return testcluster.Expect(len(parseRows(query)) > seen+2000, "still near %d", seen) })
	}
	flowing()
	c.Leader().Kill()
	c.Scale(before, 3)
	flowing()
	c.KillMasters()
	flowing()
	mustRun(t, c.Installation, `{"n":-1}`, "publish", "--app", "newcomer", "--discovery", "consul")
	c.RestartMasters()
	after := c.WaitWorkers(api.DefaultSourceCluster, 3)
	if now := []int{c.WorkerPID(after.Workers[0]), c.WorkerPID(after.Workers[1])}; !slices.Equal(now, pids) {
		t.Errorf("the workers' processes were %v and are %v", pids, now)
	}
	c.Scale(after, 1)
	flowing()

	var expected []string
	for n := range stop() + 1 {
		expected = append(expected, fmt.Sprintf(`{"n":%d}`, n-1))
	}
	if got := stopQuery(t, query); !slices.Equal(slices.Sorted(slices.Values(got)),
		slices.Sorted(slices.Values(expected))) {
		t.Errorf("got %d rows, expected each of %d once", len(got), len(expected))
	}
}

func TestDemo_PrintsRowsAndItsHintsWork(t *testing.T) {
	dev := testcluster.StartDev(t, "--demo")
	testcluster.WaitUntil(t, "a whole window", func() error {
		return testcluster.Expect(slices.ContainsFunc(parseRows(dev.Process), func(row string) bool {
			return strings.HasPrefix(row, `{"region":"us-east-1","requests":`) && !strings.Contains(row, "@partial")
		}), "%s", dev.Output())
	})
	hints := 0
	for line := range strings.Lines(dev.Output()) {
		if _, hint, ok := strings.Cut(strings.TrimSpace(line), " query '"); ok {
			hints++
			p := startQuery(t, dev.Installation, strings.TrimSuffix(hint, "'"))
			testcluster.WaitUntil(t, "an answer",
				func() error { return testcluster.Expect(len(parseRows(p)) > 0, "%s", p.Output()) })
		}
	}
	if code := dev.Stop(); code != 0 || hints == 0 {
		t.Errorf("it exited with %d after %d hints", code, hints)
	}
}

func TestFileQuery_PrintsRows(t *testing.T) {
	const events = "\ufeff{\"t\":1700000000,\"s\":\"a\",\"k\":1,\"token\":\"x\"}\r\n\r\noops\r\n{\"t\":1700000061,\"s\":\"b\",\"k\":1,\"v\":5}"
	queries := writeFile(t, "q.jsonl",
		[]byte(`{"id":"x","query":"select token"}`+"\n"+`{"id":7,"query":"select v where k == 1"}`))
	for _, c := range []struct {
		args           []string
		stdout, stderr string
		code           int
	}{
		{[]string{"select count(*) as n window 1m"}, `{"n":2}`, "line 3: event is not a JSON object", 0},
		{
			[]string{"--time-field", "t", "select s, count(*) as n window 1m"},
			`{"s":"a","n":1,"@window":{"start":1699999980000,"end":1700000040000}} {"s":"b","n":1,"@window":{"start":1700000040000,"end":1700000100000}}`, "left out 1 of 3", 0,
		},
		{[]string{"--edge", "--mask", "k", "select token, k, v limit 1"}, `{"token":"***","k":"***"} {"k":"***","v":5}`, "", 0},
		{[]string{"--edge", "--queries", queries}, `{"matched":["x",7],"event":{"token":"***","k":1}} {"matched":["x",7],"event":{"v":5,"k":1}}`, "", 0},
		{[]string{"--stream-field", "s", "select s, v from a join b 1s on k"}, `{"s":"a","v":5}`, "", 0},
		{[]string{"select v from a join b 1s on k"}, "", "--stream-field", 1},
		{[]string{"--max-groups", "1", "select s, count(*) as n group by s"}, `{"s":"a","n":1,"@partial":true}`, "1 event did not fit", 1},
		{[]string{"--time-field", "missing", "select *"}, "", "none of its 3 lines", 1},
		{[]string{"select count(*) as n where s == GET or k/2 > 1"}, `{"n":0}`, "no event has a value for GET:", 0},
		{[]string{"select count(*) as n where k-2 < 0"}, `{"n":0}`, "to subtract, add spaces: `k - 2`", 0},
		{[]string{`select count(*) as n where starts_with(k, "1")`}, `{"n":0}`, "`k` is a number in these events", 0},
		{[]string{"--app", "web", "select *"}, "", "--app is for live queries", 1},
		{[]string{"select * wher"}, "", "\n  select * wher\n           ^", 1},
	} {
		r := testcluster.Run(t, nil, events, append([]string{testcluster.Binary(t), "query", "--file", "-"}, c.args...)...)
		if strings.Join(strings.Fields(r.Stdout), " ") != c.stdout || !strings.Contains(r.Stderr, c.stderr) ||
			r.Code != c.code {
			t.Errorf("%q gave %+v", c.args, r)
		}
	}
}

func TestLiveQuery_FlagsTheWindowsOfAStalledWorker(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	publishLoad(t, in)
	query := startQuery(t, in, "select count(*) as n window 250ms")
	testcluster.WaitUntil(t, "rows",
		func() error { return testcluster.Expect(len(parseRows(query)) > 3, "%s", query.Output()) })
	pid := in.WorkerPID(in.WaitWorkers(api.DefaultSourceCluster, 1).Workers[0])
	testcluster.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
	time.Sleep(2 * time.Second) // the stall is what is tested
	seen := len(parseRows(query))
	testcluster.Must(t, syscall.Kill(pid, syscall.SIGCONT))
	testcluster.WaitUntil(t, "later rows",
		func() error { return testcluster.Expect(len(parseRows(query)) > seen+10, "%s", query.Output()) })
	for _, row := range parseRows(query)[seen : seen+7] {
		if !strings.Contains(row, "@partial") {
			t.Errorf("a window of the stall is %s", row)
		}
	}
}
