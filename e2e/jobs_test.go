//go:build integration

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workload"
	"github.com/mantid-io/mantid/publish"
)

func residentMiB(t *testing.T, pid int) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	testcluster.Must(t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	testcluster.Must(t, err)
	return kib >> 10
}

func TestJob_ReportsEveryLossWhileItsSinkHangs(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	resume := make(chan struct{})
	delivered, address := startWebhook(t, func() int {
		select {
		case <-resume:
			return 0
		default:
		}
		select {
		case <-resume:
		case <-t.Context().Done():
		}
		return http.StatusServiceUnavailable // the worker may have given this try up, and would send its batch twice
	})
	stalled := runMQL(in, "Stalled", "query=select *", "webhook="+address)
	steady := collectJobRows(t, in, runMQL(in, "Steady", "query=select value"))
	p := startPublisher(t, publish.Config{Discovery: in.Client, Backpressure: true})
	testcluster.Must(t, p.Stream(publish.DefaultStream).WaitActive(testplane.Context(t)))
	const n = 25_000 // 100 MB
	for i := range n {
		p.Publish(fmt.Appendf(nil, `{"value":%d,"pad":"%04000d"}`, i, 0))
	}
	if rows := steady.waitForRow("the last event", func(r row) bool { return r.Value == n-1 }); len(rows) != n ||
		p.Stats().Lost() > 0 {
		t.Errorf("the other job got %d of %d events, and the publisher has %+v", len(rows), n, p.Stats())
	}
	for _, w := range append(stalled.Workers, in.WaitWorkers(api.DefaultSourceCluster, 1).Workers...) {
		if peak := residentMiB(t, in.WorkerPID(w)); peak > 90 {
			t.Errorf("a worker of stage %d took %d MiB", w.Stage, peak)
		}
	}
	close(resume)
	in.WaitJob("Stalled", "every event delivered or reported", func(job api.Job) bool {
		first, last := job.Workers[0].Report, job.Workers[1].Report
		if first == nil || last == nil {
			return false
		}
		// The job waits briefly for its sink, which may cost it some input.
		droppedCount := int(first.Dropped["consumer_slow"] + last.Dropped["sink_failed"])
		return droppedCount > 0 && droppedCount+len(delivered.waitForRow("any row", func(row) bool { return true })) == n
	})
}

func TestMQLJob_MatchesTheFileQuery(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	b, parameters := startBroker(t)
	// Kafka's timestamps put the events in the same windows as --time-field does.
	events := workload.Events(3, 6000)
	for _, e := range events {
		var event struct{ TS int64 }
		testcluster.Must(t, json.Unmarshal(e, &event))
		b.produce(time.UnixMilli(event.TS), e)
	}
	testcluster.Must(t, b.Flush(t.Context()))
	file := writeFile(t, "events.jsonl", bytes.Join(events, []byte("\n")))
	for i, c := range []struct{ query, note string }{
		{query: "select requestId, geo.country as c where status >= 500"},
		{query: "select service, count(*), sum(bytesOut), p99(latencyMs), count(distinct host) window 5s 2s group by service having count(*) > 100"},
		{query: "select host, sum(bytesOut) as b window 5s group by host order by b desc limit 3"},
		{query: "select max(latencyMs), count(*) window 1s where status == 504 or ts < 1700000000005"},
		{query: "select requestId window 5s order by bytesOut desc, requestId limit 2"},
		{query: "select count(*) as n window 2s anomaly mad n 1 1", note: "one worker"},
		{query: "select count(*) window |1000|", note: "one worker"},
	} {
		t.Run(c.query, func(t *testing.T) {
			t.Parallel()
			var got atomic.Pointer[[]string]
			got.Store(new([]string))
			id := regexp.MustCompile(`,"@id":"[^"]*"`)
			address := testplane.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				var batch []json.RawMessage
				_ = json.NewDecoder(r.Body).Decode(&batch)
				for _, data := range batch {
					for old := got.Load(); !got.CompareAndSwap(old, new(append(slices.Clip(*old), id.ReplaceAllString(string(data), "")))); {
						old = got.Load()
					}
				}
			}))
			args := []string{"builtin:mql", "--name", fmt.Sprint(b.topic, i), "--workers", "2,3"}
			for _, p := range append(slices.Clip(parameters), "query="+c.query, "webhook=http://"+address, "kafka.idle=3s") {
				args = append(args, "-p", p)
			}
			job := in.RunJob(args...)
			if notes := strings.Join(job.Messages, "\n"); !strings.Contains(notes, c.note) || (notes == "") != (c.note == "") {
				t.Errorf("the job's messages are %q", notes)
			}
			expected := strings.Fields(mustRun(t, in, "", "query", "--file", file, "--time-field", "ts", c.query).Stdout)
			slices.Sort(expected)
			testcluster.WaitUntil(t, "the file's rows", func() error {
				// A live job goes on to give rows for the empty windows after the last event.
				rows := slices.DeleteFunc(slices.Sorted(slices.Values(*got.Load())), func(row string) bool {
					_, start, _ := strings.Cut(row, `"start":`)
					return start >= "1700000018000"
				})
				return testcluster.Expect(slices.Equal(rows, expected) && len(expected) > 0,
					"got %d rows, expected %d:\n%.600s\n%.600s", len(rows), len(expected), fmt.Sprint(rows), fmt.Sprint(expected))
			})
			mustRun(t, in, "", "job", "stop", job.Metadata.JobID)
		})
	}
}

func TestAlertExample_PostsItsAlert(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	alerts := make(chan string, 100)
	var posts atomic.Int32
	address := testplane.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var batch []json.RawMessage
		if _ = json.NewDecoder(r.Body).Decode(&batch); posts.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		for _, element := range batch {
			if !wire.ReadRowMetadata(element).Marker { // as the example tells its receiver to
				alerts <- string(element)
			}
		}
	}))
	binary := testcluster.Build(t, "./examples/alert")
	if r := in.Run("", "job", "run", binary, "-p", "treshold=0.5"); r.Code == 0 ||
		!strings.Contains(r.Stderr, `no parameter "treshold"`) {
		t.Errorf("a misspelt parameter gave %+v", r)
	}
	in.RunJob(binary, "--name", "Alert", "-p", "window=500ms", "-p", "threshold=0.25", "-p", "webhook=http://"+address,
		"--workers", "1,4")
	requests := startPublisher(t, publish.Config{Discovery: in.Client}).Stream(publish.RequestStream)
	startLoad(t, func(i int, _ []byte) {
		requests.PublishValue(publish.Request{Route: "/fine", Status: 200})
		requests.PublishValue(publish.Request{Route: "/failing", Status: 200 + 300*(i%2)})
	})
	for range 3 {
		select {
		case alert := <-alerts:
			if !regexp.MustCompile(`^\{"key":"/failing","value":\{"requests":\d+,"errors":\d+\},"@window":\{.*"@id":"Alert/\d+-\d+//failing"\}$`).
				MatchString(alert) {
				t.Errorf("an alert is %s", alert)
			}
		case <-time.After(testcluster.WaitTimeout):
			t.Fatal("no alert came")
		}
	}
	testcluster.WaitUntil(t, "idle workers and the gauge to show", func() error {
		status := mustRun(t, in, "", "job", "status", "Alert-1").Stdout
		return testcluster.Expect(strings.Contains(status, "idle") && strings.Contains(status, "error_share"), "%s", status)
	})
}

func TestSynthetic_KeepsItsRateAndCountsDrops(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	// The last stage can do 100 events a second, of the 2,000 that come.
	in.RunJob("builtin:synthetic", "--name", "Load", "--workers", "2,1", "-p", "rate=2000", "-p", "waitMs=0,10", "-p",
		"skew=1")
	job := in.WaitJob("Load", "drops in both sources", func(job api.Job) bool {
		return !slices.ContainsFunc(job.Workers,
			func(w api.Worker) bool { return w.Report == nil || w.Stage == 1 && w.Report.Dropped["job_slow"] < 2000 })
	})
	first, last := job.Workers[0].Report, job.Workers[2].Report
	if each := last.BusySeconds / float64(last.EventsIn); each < 0.009 || each > 0.015 ||
		first.BlockedSeconds < first.BusySeconds {
		t.Errorf("the first stage reports %+v, and the last %+v", first, last)
	}
	// Little waits between the stages, so a slow one can still be drained quickly.
	if backlog := first.EventsOut + job.Workers[1].Report.EventsOut - last.EventsIn; backlog > 500 {
		t.Errorf("%d events wait between the stages", backlog)
	}
}
