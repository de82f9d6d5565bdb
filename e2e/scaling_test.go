//go:build integration

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	consulapi "github.com/hashicorp/consul/api"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/publish"
)

func runWordCount(t *testing.T, in *testcluster.Installation, args ...string) api.Job {
	return in.RunJob(
		append([]string{testcluster.Build(t, "./examples/wordcount"), "--name", "Words", "-p", "window=1s"}, args...)...)
}

func runMQL(in *testcluster.Installation, name string, parameters ...string) api.Job {
	args := []string{"builtin:mql", "--name", name}
	for _, p := range parameters {
		args = append(args, "-p", p)
	}
	return in.RunJob(args...)
}

// countExactly resizes jobs under load, and checks the rows of those that count.
func countExactly(t *testing.T, in *testcluster.Installation, l *load, counting []api.Job, others ...api.Job) {
	var tallies []*rowCollector
	for _, job := range counting {
		tallies = append(tallies, collectJobRows(t, in, job))
	}
	for _, y := range tallies {
		y.waitForCompleteWindow()
	}
	expected := l.count(func() { resizeJobs(t, in, slices.Concat(others, counting)...) })
	for _, y := range tallies {
		y.expectCounts(expected)
	}
	t.Logf("%d events", sumCounts(expected))
}

func TestResize_LosesNothing(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	top := runMQL(in, "Top", countQuery+" order by value desc limit 500")
	countExactly(t, in, publishLoad(t, in), []api.Job{runWordCount(t, in), top},
		in.WaitWorkers(api.DefaultSourceCluster, 1))
}

func TestResize_LosesNothingOnNomad(t *testing.T) {
	in := testcluster.StartCluster(t, testcluster.Options{NetworkMbps: 100_000}).Installation
	source := in.CreateSource(api.DefaultSourceCluster, 1)
	words, l := runWordCount(t, in), publishLoad(t, in)
	countExactly(t, in, l, []api.Job{words}, source)
	recoverFromAKill(t, in, words)
}

func TestResize_LosesNothingInAChain(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	first := runMQL(in, "First", "query=select text where n >= 0")
	second := runMQL(in, "Second", countQuery, "target=First")
	countExactly(t, in, publishLoad(t, in), []api.Job{second}, first)
}

func TestResize_LosesNothingFromAHotSource(t *testing.T) {
	in, consul := testcluster.StartDev(t).Installation, testcluster.StartConsul(t)
	var servers []*publish.Publisher
	var addrs []string
	for i := range 40 {
		p := startPublisher(t, publish.Config{NoDiscovery: true})
		mux := http.NewServeMux()
		mux.Handle(publish.HandlerPath, p.Handler("shared"))
		servers, addrs = append(servers, p), append(addrs, testplane.Serve(t, mux))
		host, port, _ := net.SplitHostPort(addrs[i])
		number, _ := strconv.Atoi(port)
		testcluster.Must(
			t,
			consul.API.Agent().
				ServiceRegister(&consulapi.AgentServiceRegistration{ID: port, Name: "shop", Address: host, Port: number}),
		)
	}
	testcluster.WaitUntil(t, "the servers to be listed", func() error {
		entries, _, err := consul.API.Health().Service("shop", "", true, nil)
		return testcluster.Expect(len(entries) == len(servers), "%d are: %v", len(entries), err)
	})
	listed := runMQL(in, "Listed", countQuery, "service=shop", "servers.token=shared", "consul="+consul.Addr)
	fixed := runMQL(in, "Fixed", countQuery, "servers="+strings.Join(addrs, ","), "servers.token=shared")
	l := startLoad(t, func(i int, event []byte) { servers[i%len(servers)].Publish(event) })
	countExactly(t, in, l, []api.Job{listed, fixed})
	for _, p := range servers {
		if s := p.Stats(); s.Workers != 2 || s.Lost() > 0 {
			t.Errorf("a server has the stats %+v, expected one connection for each job", s)
		}
	}
}

// expectShortWindowsMarked checks, for a load that gives every key an event
// several times a second, that the rows are whole or say that they are not.
// steady is a count that lost nothing.
func expectShortWindowsMarked(t *testing.T, y, steady *rowCollector, since time.Time) {
	t.Helper()
	y.waitForCompleteWindow()
	steady.waitForCompleteWindow()
	type window struct {
		events  int
		partial bool
	}
	sum := func(y *rowCollector) (windows map[int64]window, all int) {
		windows, seen := map[int64]window{}, map[string]bool{}
		for _, r := range y.waitForRow("any row", func(row) bool { return true }) {
			id := fmt.Sprint(r.Key, r.Window.Start)
			if r.Key == idleKey || r.Window.Start < since.UnixMilli()-1000 {
				continue
			}
			if seen[id] && r.Key != "" {
				t.Errorf("%s gave two rows for %s", y.name, id)
			}
			w := windows[r.Window.Start]
			windows[r.Window.Start], seen[id], all = window{w.events + r.Value, w.partial || r.Partial}, true, all+r.Value
		}
		return windows, all
	}
	got, counted := sum(y)
	expected, published := sum(steady)
	marked := 0
	for start, w := range got {
		// The two jobs' batches are stamped apart, so a few events may fall on either side of an edge.
		if w.partial {
			marked++
		} else if short := expected[start].events - w.events; max(short, -short) > 200 {
			t.Errorf("%s has %d events in window %d, not %d, and is not marked", y.name, w.events, start, expected[start].events)
		}
	}
	if counted > published || marked == 0 {
		t.Errorf("%s counted %d events of %d, with %d windows marked", y.name, counted, published, marked)
	}
}

// recoverFromAKill kills the job's only keyed worker, and waits for rows again.
func recoverFromAKill(t *testing.T, in *testcluster.Installation, job api.Job) {
	y := collectJobRows(t, in, job)
	y.waitForCompleteWindow()
	job = in.WaitJob(job.Metadata.Cluster, "workers", func(api.Job) bool { return true })
	killed := time.Now()
	testcluster.Must(t, syscall.Kill(in.WorkerPID(testcluster.StageWorkers(job, 2)[0]), syscall.SIGKILL))
	after := func(r row) bool { return r.Key != "" && r.Window.Start+1000 > killed.UnixMilli() }
	rows := y.waitForRow("a row after the kill", after)
	first := rows[slices.IndexFunc(rows, after)]
	if t.Logf("rows flowed again after %v",
		time.Since(killed).Round(time.Millisecond)); time.Since(killed) > 5*time.Second ||
		!first.Partial {
		t.Errorf("the first row is %+v", first)
	}
	y.waitForRow("a mark for the window of the kill",
		func(r row) bool { return r.Partial && r.Window.Start/1000 == killed.Unix() })
	y.waitForCompleteWindow()
}

// disruptJob runs the word count beside a steady one, and does something to each of its stages in turn.
func disruptJob(
	t *testing.T,
	in *testcluster.Installation,
	workers string,
	do func(words api.Job, stage int, y *rowCollector),
) api.Job {
	words, l := runWordCount(t, in, "--workers", workers), publishLoad(t, in)
	y, steady := collectJobRows(t, in, words), collectJobRows(t, in, runMQL(in, "Steady", countQuery))
	y.waitForCompleteWindow()
	steady.waitForCompleteWindow()
	startTime := time.Now()
	l.count(func() {
		for _, stage := range []int{2, 1} {
			y.waitForCompleteWindow()
			do(words, stage, y)
		}
	})
	expectShortWindowsMarked(t, y, steady, startTime)
	return words
}

func TestWorkerCrash_CostsOnlyMarkedWindows(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	words := disruptJob(t, in, "2,2", func(words api.Job, stage int, y *rowCollector) {
		testcluster.Must(t,
			syscall.Kill(in.WorkerPID(testcluster.StageWorkers(in.WaitStage(words, stage, 2), stage)[1]), syscall.SIGKILL))
		y.waitForCompleteWindow()
	})
	recoverFromAKill(t, in, in.ScaleStage(words, 2, 1))
}

func TestWorkerCrash_MarksTheWindowAtItsEdge(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	var held atomic.Pointer[string] // a key of the worker to kill
	given, kept := &rowCollector{t: t, name: "the webhook"}, &rowCollector{t: t, name: "the removed worker"}
	address := testplane.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var batch []json.RawMessage
		_ = json.Unmarshal(body, &batch)
		to := given
		if key := held.Load(); key != nil && bytes.Contains(body, []byte(`"`+*key+`"`)) && held.CompareAndSwap(key, nil) {
			to = kept
			defer func() { <-r.Context().Done() }()
		}
		for _, data := range batch {
			to.add(data)
		}
	}))
	job := in.RunJob("builtin:mql", "--name", "Edge", "--workers", "1,2", "-p", countQuery, "-p",
		"webhook=http://"+address)
	toRemove := testcluster.StageWorkers(job, 2)[0]
	publishLoad(t, in).count(func() {
		own := collectRows(t, "its sink", fmt.Sprintf("http://%s:%d/", toRemove.Host, toRemove.Ports[0]))
		own.waitForCompleteWindow()
		rows := own.waitForRow("a row", func(row) bool { return true })
		held.Store(&rows[len(rows)-1].Key)
		window := kept.waitForRow("a batch", func(row) bool { return true })[0].Window
		given.waitForRow("the sibling's rows, as whole", func(r row) bool { return r.Window == window && !r.Partial })
		testcluster.Must(t, syscall.Kill(in.WorkerPID(toRemove), syscall.SIGKILL))
		given.waitForRow("a mark for that window", func(r row) bool { return r.Window == window && r.Partial && r.Key == "" })
		given.waitForCompleteWindow()
	})
}

// The only worker dies while its sink holds a window, and nobody is left who knew of that window.
func TestMarkers_OutliveAllWorkersAndPassThroughQueries(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	var hold atomic.Bool
	given, kept := &rowCollector{t: t, name: "the webhook"}, &rowCollector{t: t, name: "the held batch"}
	address := testplane.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var batch []json.RawMessage
		body, _ := io.ReadAll(r.Body)
		_ = json.Unmarshal(body, &batch)
		to := given
		if hold.CompareAndSwap(true, false) {
			to = kept
			defer func() { <-r.Context().Done() }()
		}
		for _, data := range batch {
			to.add(data)
		}
	}))
	job := in.RunJob("builtin:mql", "--name", "Lone", "--workers", "1", "-p", countQuery, "-p", "webhook=http://"+address)
	narrow := collectJobRows(
		t,
		in,
		in.RunJob("builtin:mql", "--name", "Narrow", "--workers", "1,1", "-p", "target=Lone", "-p",
			`query=select key where value > 0`),
	)
	sums := collectJobRows(
		t,
		in,
		in.RunJob("builtin:mql", "--name", "Sums", "--workers", "1", "-p", "target=Lone", "-p",
			"query=select key, sum(value) as value window 1s group by key"),
	)
	publishLoad(t, in).count(func() {
		narrow.waitForCompleteWindow()
		hold.Store(true)
		window := kept.waitForRow("a batch", func(row) bool { return true })[0].Window
		narrow.waitForRow("that window", func(r row) bool { return r.Window == window })
		testcluster.Must(t, syscall.Kill(in.WorkerPID(job.Workers[0]), syscall.SIGKILL))
		marker := func(r row) bool { return r.Window == window && r.Partial && r.Key == "" }
		given.waitForRow("a marker for that window", marker)
		narrow.waitForRow("the marker", marker)
		narrow.waitForRow("a partial row",
			func(r row) bool { return r.Window.Start >= window.Start && r.Partial && r.Key != "" })
		sums.waitForCompleteWindow()
		rows := sums.waitForRow("a partial row",
			func(r row) bool { return r.Window.Start > window.Start && r.Partial && !r.marker })
		if slices.ContainsFunc(rows, func(r row) bool { return r.Key == "" && !r.marker }) {
			t.Errorf("a marker was summed as an event: %+v", rows)
		}
	})
}

func TestScaleIn_LosesNothingDuringARestart(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	job := in.RunJob("builtin:mql", "--name", "Both", "--workers", "3,3", "-p", countQuery)
	y := collectJobRows(t, in, job)
	load := publishLoad(t, in)
	y.waitForCompleteWindow()
	y.expectCounts(load.count(func() {
		for stage := 1; stage <= 2; stage++ {
			old := testcluster.StageWorkers(job, stage)[0]
			testcluster.Must(t, in.Client.ResubmitWorker(t.Context(), api.ResubmitRequest{JobID: "Both-1", Number: old.Number}))
			if now := testcluster.StageWorkers(in.ScaleStage(job, stage, 1), stage)[0]; now.Number == old.Number {
				t.Errorf("worker %d was not replaced", old.Number)
			}
		}
	}))
}

func TestZombieWorker_CountsNothingTwice(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	disruptJob(t, in, "1,2", func(words api.Job, stage int, y *rowCollector) {
		old := testcluster.StageWorkers(words, stage)[0]
		pid := in.WorkerPID(old)
		env := slices.DeleteFunc(in.WorkerEnv(old), func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			return name == workerapi.EnvParentPipe || name == workerapi.EnvListen || name == workerapi.EnvStateDir
		})
		testcluster.Start(t, "twin", append(env, workerapi.EnvListen+"=127.0.0.1:0"),
			testcluster.Build(t, "./examples/wordcount"), workerapi.WorkerArgument)
		twin := func(job api.Job) bool {
			w := testcluster.StageWorkers(job, stage)[0]
			return w.Number > old.Number && w.Phase == api.PhaseStarted
		}
		number := testcluster.StageWorkers(in.WaitJob("Words", "the twin", twin), stage)[0].Number
		y.waitForCompleteWindow()
		if now := testcluster.StageWorkers(in.WaitJob("Words", "the twin", twin), stage)[0]; now.Number != number ||
			syscall.Kill(pid, 0) != nil {
			t.Errorf("the index went from worker %d to %d, or the first claimant is not alive", number, now.Number)
		}
	})
}

func TestBroadcast_GivesEveryWorkerEveryEvent(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	runMQL(in, "First", "query=select text")
	l := publishLoad(t, in)
	y := collectJobRows(
		t,
		in,
		runWordCount(t, in, "--workers", "3,1", "-p",
			`target={"targets":[{"sourceJobName":"First","isBroadcastMode":true}]}`),
	)
	y.waitForCompleteWindow()
	expected := l.count(y.waitForCompleteWindow)
	for key := range expected {
		expected[key] *= 3
	}
	y.expectCounts(expected)
}

func TestChain_FollowsNewVersionsAndOutlivesFailedOnes(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	runMQL(in, "First", `query=select n, "one" as text`)
	y := collectJobRows(t, in, runMQL(in, "Second", countQuery, "target=First"))
	publishLoad(t, in)
	y.waitForRow("the first version's rows", func(r row) bool { return r.Key == "one" && !r.Partial })

	// Its code has two stages, so as a job of one it never starts.
	broken := testcluster.Build(t, "./examples/wordcount")
	if r := in.Run("", "job", "run", broken, "--name", "First", "--workers", "1"); r.Code == 0 ||
		!strings.Contains(r.Stderr, "stage") {
		t.Errorf("a broken version gave %+v", r)
	}
	y.waitForCompleteWindow()
	runMQL(in, "First", `query=select n, "two" as text`)
	rows := y.waitForRow("the second version's rows", func(r row) bool { return r.Key == "two" && !r.Partial })
	for _, r := range rows {
		for _, other := range rows {
			if other.Window == r.Window && other.Key != r.Key && !r.Partial {
				t.Errorf("both versions were heard in a window that is not marked: %+v", r)
			}
		}
	}
}

func restartAll(t *testing.T, in *testcluster.Installation, job api.Job) {
	for _, w := range job.Workers {
		mustRun(t, in, "", "job", "restart", job.Metadata.JobID, strconv.Itoa(w.Number))
		in.WaitJob(job.Metadata.Cluster, "a replacement", func(now api.Job) bool {
			return len(now.Workers) == len(job.Workers) && now.Started(w.Stage) == job.Started(w.Stage) &&
				!slices.ContainsFunc(now.Workers, func(other api.Worker) bool { return other.Number == w.Number })
		})
	}
}

func TestRestart_TransfersState(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	pairs, single, l := runWordCount(t, in, "--workers", "2,2"), runMQL(in, "Single", countQuery), publishLoad(t, in)
	tallies := []*rowCollector{collectJobRows(t, in, pairs), collectJobRows(t, in, single)}
	for _, y := range tallies {
		y.waitForCompleteWindow()
	}
	expected := l.count(func() {
		restartAll(t, in, pairs)
		restartAll(t, in, single)
	})
	for _, y := range tallies {
		y.expectCounts(expected)
	}
}

func TestMQLJob_FlagsWindowsWhenItsOnlyWorkerMoves(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	limited, first := startWebhook(t, nil)
	counted, second := startWebhook(t, nil)
	jobs := []api.Job{
		runMQL(in, "Limited", "query=select n as value limit 10", "webhook="+first),
		runMQL(in, "Counted", "query=select count(*) as value window |997|", "webhook="+second),
	}
	publishLoad(t, in)
	counted.waitForRow("a row", func(row) bool { return true })
	for _, job := range jobs {
		restartAll(t, in, job)
	}
	isShort := func(r row) bool { return r.Value < 997 && !r.marker }
	for _, r := range counted.waitForRow("a window that was cut short", isShort) {
		if r.Value != 997 && !r.Partial {
			t.Errorf("a short window is not marked: %+v", r)
		}
	}
	if rows := limited.waitForRow("its rows", func(row) bool { return true }); len(rows) != 10 {
		t.Errorf("a limit of 10 gave %d rows", len(rows))
	}
}
