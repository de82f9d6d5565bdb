package publish_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/goleak"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/publish"
	"github.com/mantid-io/mantid/publish/promstats"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// startPublisher returns a publisher that has reached the directory's workers.
func startPublisher(t *testing.T, d *testplane.Directory, cfg publish.Config) *publish.Publisher {
	t.Helper()
	if cfg.App == "" {
		cfg.App = "shop"
	}
	cfg.Discovery, cfg.Log = d, slog.New(slog.DiscardHandler)
	p, err := publish.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close(t.Context()) })
	if err := p.WaitReady(testplane.Context(t)); err != nil {
		t.Fatal(err)
	}
	return p
}

func startWorkerAndPublisher(t *testing.T, cfg publish.Config) (*testplane.Worker, *publish.Publisher) {
	d := testplane.NewDirectory()
	w := d.StartWorker(t, broker.Config{})
	return w, startPublisher(t, d, cfg)
}

func closePublisher(t *testing.T, p *publish.Publisher) publish.Stats {
	t.Helper()
	if err := p.Close(testplane.Context(t)); err != nil {
		t.Fatal(err)
	}
	s := p.Stats()
	if s.Subscriptions != 0 || s.Workers != 0 {
		t.Errorf("after Close, stats are %+v", s)
	}
	return s
}

type order struct {
	ID     int    `json:"id"`
	Secret string `json:"apiKey"`
}

func TestPublisher_SkipsEventsWithoutSubscriber(t *testing.T) {
	w, p := startWorkerAndPublisher(t, publish.Config{})
	stream, event := p.Stream("stream"), []byte(`{"a":1}`)
	id := 1000
	if allocs := testing.AllocsPerRun(100, func() {
		id++
		if p.Publish(event) != publish.Skipped || stream.PublishValue(order{ID: id}) != publish.Skipped {
			t.Error("an event was not skipped")
		}
	}); allocs > 0 {
		t.Errorf("skipping allocates %v times", allocs)
	}

	sink := w.Subscribe("select * where a == 1")
	p.Publish([]byte(`{"a":2}`))
	p.Publish(event)
	sink.Expect(`{"a":1}`)
	sink.Close()
	testcluster.WaitUntil(t, "the stream to go idle", func() error {
		return testcluster.Expect(!stream.Active(), "it is active")
	})
	p.Publish(event)
	if s := closePublisher(t, p); s.Evaluated != 2 || s.Sent != 1 || s.Delivered != 1 ||
		w.Metric("events_received_total") != 1 {
		t.Errorf("stats are %+v, and the worker received %d", s, w.Metric("events_received_total"))
	}
	if p.Publish(event) != publish.Skipped {
		t.Error("a closed publisher took an event")
	}
}

func TestPublisher_SendsEventOnceAndProjectsForEachSubscriber(t *testing.T) {
	w, p := startWorkerAndPublisher(t, publish.Config{})
	first, second := w.Subscribe(`select a, e["o"]["x"]`), w.Subscribe(`select b, e["o"]["y"]`)
	p.Publish([]byte(`{"a":1,"b":2,"o":{"x":3,"y":4},"unasked":"` + strings.Repeat("z", 5000) + `"}`))
	first.Expect(`{"a":1,"o":{"x":3}}`)
	second.Expect(`{"b":2,"o":{"y":4}}`)
	if s := closePublisher(t, p); s.Sent != 1 || s.SentBytes > 100 || w.Metric("events_received_total") != 1 ||
		w.Metric("events_delivered_total") != 2 {
		t.Errorf("stats are %+v", s)
	}
	expected := "# HELP mantid_publish_events_sent_total Events queued for a worker.\n" +
		"# TYPE mantid_publish_events_sent_total counter\nmantid_publish_events_sent_total 1\n"
	err := testutil.CollectAndCompare(promstats.New(p), strings.NewReader(expected), "mantid_publish_events_sent_total")
	if err != nil {
		t.Error(err)
	}
}

func TestPublisher_MasksSecretsBeforeMatching(t *testing.T) {
	w, p := startWorkerAndPublisher(t, publish.Config{Mask: []string{"card.number"}})
	all, probe := w.Subscribe("select *"), w.Subscribe(`select id where e["users"][*]["password"] ==~ /h.*/ or id == 2`)
	p.Publish([]byte(`{"id":1,"users":[{"password":"hunter2"}],"card":{"number":4111}}`))
	p.Stream(publish.DefaultStream).PublishValue(order{2, "k"})
	all.Expect(`{"id":1,"users":[{"password":"***"}],"card":{"number":"***"}}`, `{"id":2,"apiKey":"***"}`)
	probe.Expect(`{"id":2}`)

	w, p = startWorkerAndPublisher(t, publish.Config{NoDefaultMask: true})
	all = w.Subscribe("select *")
	p.Publish([]byte(`{"token":1}`))
	all.Expect(`{"token":1}`)
}

type panickingMarshaler struct{}

func (panickingMarshaler) MarshalJSON() ([]byte, error) { panic("boom") }

func TestPublisher_CountsAndReportsInvalidEvents(t *testing.T) {
	w, p := startWorkerAndPublisher(t, publish.Config{})
	sink, stream := w.Subscribe("select *"), p.Stream(publish.DefaultStream)
	for i, result := range []publish.Result{
		stream.PublishValue(panickingMarshaler{}), stream.PublishValue(map[string]float64{"x": math.NaN()}),
		stream.Publish(make([]byte, 1<<20+1)),
	} {
		if result != publish.Invalid {
			t.Errorf("event %d gave %v", i, result)
		}
	}
	stream.Publish(nil)
	stream.Publish([]byte(`{"a":`))
	reused, largest := map[string]string{"tag": "<a>"}, `{"a":"`+strings.Repeat("x", 1<<20-8)+`"}`
	stream.PublishValue(reused)
	reused["tag"] = "changed"
	stream.Publish([]byte(largest))
	if s := closePublisher(t, p); s.Invalid != 5 || s.Delivered != 2 || s.LastError == nil {
		t.Errorf("stats are %+v", s)
	}
	sink.Expect(`{"tag":"<a>"}`, largest)
	if n := w.Metric("events_dropped_total"); n != 5 {
		t.Errorf("the subscriber got reports of %d", n)
	}
}

func TestPublisher_RoutesByTargetAndStreamMap(t *testing.T) {
	d := testplane.NewDirectory()
	d.Map(map[string]map[string]string{api.DefaultKey: {api.DefaultKey: api.DefaultSourceCluster, "audit": "Audit"}})
	w, audit := d.StartWorker(t, broker.Config{}), d.StartWorker(t, broker.Config{Cluster: "Audit"})
	app := w.Subscribe("select who", "targetApp", "cart")
	instance := w.Subscribe("select who", "targetApp", "shop", "targetInstance", "b")
	named := w.Subscribe("select who from orders")
	mapped := audit.Subscribe("select who from audit")
	unmapped := w.Subscribe("select who from audit")
	for _, who := range [][2]string{{"shop", "a"}, {"shop", "b"}, {"cart", "b"}} {
		p := startPublisher(t, d, publish.Config{App: who[0], Instance: who[1]})
		for _, stream := range []string{publish.DefaultStream, "orders", "audit"} {
			p.Stream(stream).Publish(fmt.Appendf(nil, `{"who":"%s %s %s"}`, who[0], who[1], stream[:1]))
		}
		closePublisher(t, p)
	}
	if err := errors.Join(w.Drain(t.Context()), audit.Drain(t.Context())); err != nil {
		t.Fatal(err)
	}
	for sink, expected := range map[*testplane.Stream]string{
		app: "cart b d", instance: "shop b d", named: "shop a o,shop b o,cart b o", mapped: "shop a a,shop b a,cart b a",
		unmapped: "",
	} {
		if got := strings.NewReplacer(`{"who":"`, "", `"}`, "").Replace(strings.Join(sink.Rest(), ",")); got != expected {
			t.Errorf("%s got %q, expected %q", sink.Request.URL, got, expected)
		}
	}
}

func TestPublisher_SendsNothingToStaleDiscoveryEntry(t *testing.T) {
	d := testplane.NewDirectory()
	var bodyBytes atomic.Int64
	nonWorker := testplane.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		bodyBytes.Add(n)
	}))
	other := testplane.NewDirectory().StartWorker(t, broker.Config{Cluster: "Other"})
	w := d.StartWorker(t, broker.Config{})
	for _, addr := range []string{nonWorker, other.Addr} {
		d.List(api.Endpoint{Addr: addr, Cluster: w.Cluster, JobID: w.JobID, Stage: 1})
	}
	other.Subscribe("select *")
	sink := w.Subscribe("select *")
	p := startPublisher(t, d, publish.Config{})
	p.Publish([]byte(`{"a":1}`))
	sink.Expect(`{"a":1}`)
	if workers := p.Stats().Workers; workers != 1 || closePublisher(t, p).Sent != 1 || bodyBytes.Load() > 0 ||
		other.Metric("events_received_total") > 0 {
		t.Errorf("%d workers, stats %+v", workers, p.Stats())
	}
}

func TestPublisher_KeepsConnectionsWhileDiscoveryFails(t *testing.T) {
	d := testplane.NewDirectory()
	w := d.StartWorker(t, broker.Config{})
	p := startPublisher(t, d, publish.Config{})
	d.Clear()
	d.Fail(errors.New("down"))
	testcluster.WaitUntil(t, "the failure to show", func() error {
		return testcluster.Expect(p.Stats().DiscoveryError != nil, "no error")
	})
	sink := w.Subscribe("select *")
	p.Publish([]byte(`{"a":1}`))
	sink.Expect(`{"a":1}`)
}

func TestLogHandler_PublishesRecordsOnlyWhileActive(t *testing.T) {
	w, p := startWorkerAndPublisher(t, publish.Config{})
	log := slog.New(p.Stream(publish.LogStream).LogHandler(nil)).With("token", "t").WithGroup("req")
	if log.Enabled(t.Context(), slog.LevelError) {
		t.Error("records are built with no subscriber")
	}
	sink := w.Subscribe("select level, msg, token, req from logEventStream")
	log.Debug("two\nlines", "id", 7)
	sink.Expect(`{"level":"DEBUG","msg":"two\nlines","token":"***","req":{"id":7}}`)
}

func TestMiddleware_PreservesOptionalInterfaces(t *testing.T) {
	type closeNotifier interface{ CloseNotify() <-chan bool }
	listInterfaces := func(w http.ResponseWriter) (has [3]bool) {
		_, has[0] = w.(http.Flusher)
		_, has[1] = w.(http.Hijacker)
		_, has[2] = w.(closeNotifier)
		return has
	}
	d := testplane.NewDirectory()
	events := d.StartWorker(t, broker.Config{}).Subscribe("select status, bytesOut")
	p := startPublisher(t, d, publish.Config{})
	testcluster.Must(t, p.WaitReady(t.Context()))
	serve := http.HandlerFunc(func(outer http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/plain" {
			outer = struct{ http.ResponseWriter }{outer}
		}
		p.Stream("defaultStream").Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if listInterfaces(w) != listInterfaces(outer) {
				t.Errorf("over %s the writer has %v of %v", r.Proto, listInterfaces(w), listInterfaces(outer))
			}
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusTeapot)
			_, _ = io.Copy(w, io.LimitReader(strings.NewReader("short and stout"), 5))
		})).ServeHTTP(outer, r)
	})
	for _, http2 := range []bool{false, true} {
		server := httptest.NewUnstartedServer(serve)
		server.EnableHTTP2 = http2
		server.StartTLS()
		for _, path := range []string{"/", "/plain"} {
			resp, err := server.Client().Get(server.URL + path)
			testcluster.Must(t, err)
			resp.Body.Close()
			events.Expect(`{"status":418,"bytesOut":5}`)
		}
		server.Close()
	}
}

func TestMiddleware_PublishesRequestsAndPanics(t *testing.T) {
	w, p := startWorkerAndPublisher(t, publish.Config{})
	mux := http.NewServeMux()
	mux.HandleFunc("POST /items/{id}", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprint(w, "short")
		w.(http.Flusher).Flush()
	})
	mux.HandleFunc("/panic", func(http.ResponseWriter, *http.Request) { panic("boom") })
	handler := p.Stream(publish.RequestStream).Middleware(mux)
	sink := w.Subscribe("select * from requestEventStream")

	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/items/7?key=hunter2", strings.NewReader("abc")))
	func() {
		defer func() {
			if recover() != "boom" {
				t.Error("the panic did not go on")
			}
		}()
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/panic", nil))
	}()
	expected := []publish.Request{
		{Method: "POST", Host: "example.com", Path: "/items/7", Route: "POST /items/{id}", Status: 418, BytesIn: 3,
			BytesOut: 5, ClientIP: "192.0.2.1"},
		{Method: "GET", Host: "example.com", Path: "/panic", Route: "/panic", Status: 500, ClientIP: "192.0.2.1",
			Panicked: true},
	}
	for i, event := range sink.ReadUntil(func(got []string) bool { return len(got) == 2 }) {
		var got publish.Request
		err := json.Unmarshal([]byte(event), &got)
		expected[i].Time, expected[i].LatencyMs = got.Time, got.LatencyMs
		if err != nil || got != expected[i] || got.Time == 0 || !reply.Flushed {
			t.Errorf("got %s, expected %+v", event, expected[i])
		}
	}
}

func TestNew_RefusesInvalidConfig(t *testing.T) {
	for expected, cfg := range map[string]publish.Config{
		"App is empty": {}, "MaxMemory": {App: "a", MaxMemory: 10}, "mask rule": {App: "a", Mask: []string{"a,b"}},
	} {
		if _, err := publish.New(cfg); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %s", err, expected)
		}
	}
}
