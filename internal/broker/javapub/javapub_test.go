package javapub_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/broker/javapub"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/workload"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// source is a Source Job worker with its port for Java publishers.
type source struct {
	*testplane.Worker
	t    testing.TB
	addr string
}

var fastPolling = broker.Config{PollInterval: 10 * time.Millisecond}

func startSource(t testing.TB, d *testplane.Directory, cfg broker.Config, limits javapub.Limits) source {
	w := d.StartWorker(t, cfg)
	return source{w, t, w.ServeJava(limits)}
}

func startDefaultSource(t testing.TB) source {
	return startSource(t, testplane.NewDirectory(), fastPolling, javapub.DefaultLimits())
}

func (s source) dial() *testplane.JavaConn { return testplane.DialJava(s.t, s.addr) }

func (s source) poll(params ...string) []testplane.JavaOffer {
	return testplane.JavaPoll(s.t, s.addr, params...)
}

// findQueryID returns the id under which a query is offered.
func (s source) findQueryID(query string, params ...string) string {
	s.t.Helper()
	queries := s.poll(params...)
	i := slices.IndexFunc(queries, func(o testplane.JavaOffer) bool { return o.Query == query })
	if i < 0 {
		s.t.Fatalf("%s is not among %v", query, queries)
	}
	return queries[i].ID
}

func formatEvent(object string, ids ...string) string {
	return testplane.JavaEvent(object, "defaultStream", ids...)
}

func expectComment(t *testing.T, sink *testplane.Stream, expected string) {
	t.Helper()
	if line, _ := sink.Line(); !strings.HasPrefix(line, ": ") || !strings.Contains(line, expected) {
		t.Fatalf("got %q, expected a comment with %q", line, expected)
	}
}

func TestServer_AcceptsJavaLibraryRequests(t *testing.T) {
	s := startDefaultSource(t)
	sink := s.Subscribe("select path from stream where ms is not null")
	id, conn := s.findQueryID("select path from stream where ms != null"), s.dial()
	conn.Send([]byte("GET /?jobId=PublishSource-1 HTTP/1.1\r\nHost: " + s.addr + "\r\n\r\n"))
	conn.Expect(http.StatusOK, `{"subscriptionList":[{"subscriptionId":"`+id+`","query":"select path from stream where `+
		`ms != null","additionalParams":{}}]}`)

	body := `{"originServer":"origin","ts":1767225600000,"eventList":[{"id":1,"data":"{\"path\":\"/pay\",` +
		`\"ms\":912,\"type\":\"EVENT\",\"mantisStream\":\"defaultStream\",\"matched-clients\":[\"` + id + `\"]}"}]}`
	plain := fmt.Appendf(nil, "POST /api/v1/events HTTP/1.1\r\naccept: application/json\r\norigin: "+
		"localhost\r\ntransfer-encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(body), body)
	var many, expected []string
	for n := range 20_000 {
		object := fmt.Sprintf(`{"path":"/é\"%x","ms":%d}`, n*2654435761, 801+n)
		many, expected = append(many, formatEvent(object, id)), append(expected, object)
	}
	requests := [][]byte{
		plain, testplane.JavaPost([]byte(body), true),
		testplane.JavaPost([]byte(strings.Replace(body, "eventList", "events", 1)), true),
		testplane.JavaPost([]byte(formatEvent(`{"path":"/pay","ms":912}`, id)), false),
		testplane.JavaPost(testplane.JavaEnvelope(many...), true),
	}
	conn.Send(requests...)
	for _, b := range requests[1] {
		conn.Send([]byte{b})
	}
	for range len(requests) + 1 {
		conn.Expect(http.StatusOK, "OK")
	}
	const pay = `{"path":"/pay","ms":912}`
	sink.Expect(slices.Concat([]string{pay, pay, pay, pay}, expected, []string{pay})...)
}

func TestPoll_ReturnsSameListAtEveryWorker(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		a, b := startDefaultSource(t), startDefaultSource(t)
		texts := []string{
			"select a", "select b from logEventStream", "select c from OBSERVABLE, requestEventStream", "SELECT a LIMIT 5",
		}
		for i, query := range texts {
			a.Subscribe(query)
			b.Subscribe(texts[len(texts)-1-i])
		}
		a.Subscribe("select d", "targetApp", "checkout")
		a.Subscribe("select a", "targetApp", "ANY")
		queries := a.poll()
		if len(queries) != 4 || !slices.Equal(queries, b.poll()) ||
			!slices.IsSortedFunc(queries, func(x, y testplane.JavaOffer) int { return strings.Compare(x.ID, y.ID) }) {
			t.Errorf("one lists %v, and the other %v", queries, b.poll())
		}
		if own, other := a.poll("app", "checkout"), a.poll("app", "search"); len(own) != 5 || !slices.Equal(other, queries) {
			t.Errorf("checkout gets %v, and search %v", own, other)
		}

		changed := startDefaultSource(t)
		sink := changed.Subscribe("select a", "subscriptionId", "s")
		before := changed.findQueryID("select a from stream")
		sink.Close()
		testcluster.WaitUntil(t, "the query to go", func() error {
			return testcluster.Expect(len(changed.poll()) == 0, "it is offered")
		})
		changed.Subscribe("select b", "subscriptionId", "s")
		if changed.findQueryID("select b from stream") == before {
			t.Error("a changed query kept its id")
		}
	})
}

func TestPost_MasksMatchesAndProjects(t *testing.T) {
	s := startDefaultSource(t)
	all, narrow := s.Subscribe("select *"), s.Subscribe("select n where path ==~ /.a.[0-9]/")
	probe := s.Subscribe("select n where token == 'guess' or n == 3")
	clicks := s.Subscribe("select n where type == 'click'")
	logs := s.Subscribe("select n from logEventStream")
	ids := []string{
		s.findQueryID("select * from stream"), s.findQueryID("select n from stream where path != null"),
		s.findQueryID("select n, token from stream"),
	}
	s.dial().Post(
		formatEvent(`{"n":1,"path":"/a/x","token":"guess","user":{"Password":"p"},"none":null}`, ids...),
		testplane.JavaEvent(`{"n":9}`, "logEventStream", s.findQueryID("select n from logEventStream")),
		formatEvent(`{"n":2,"path":"/a/7"}`, ids[1], ids[1], "ended"),
		formatEvent(`{"n":3}`, ids[0], ids[2], s.findQueryID(`select n from stream where type == "click"`)),
	)
	all.Expect(`{"n":1,"path":"/a/x","token":"***","user":{"Password":"***"},"none":null}`, `{"n":3}`)
	testcluster.Must(t, s.Drain(testplane.Context(t)))
	for sink, expected := range map[*testplane.Stream]string{
		narrow: `{"n":2,"path":"/a/7"}`, probe: `{"n":3}`, clicks: `{"n":3}`, logs: `{"n":9}`,
	} {
		if got := sink.Rest(); len(got) != 1 || got[0] != expected {
			t.Errorf("got %v, expected %s", got, expected)
		}
	}
}

func TestPost_CountsInvalidInputAndKeepsConnection(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		limits := javapub.DefaultLimits()
		limits.BodyBytes = 2 << 20
		s := startSource(t, testplane.NewDirectory(), fastPolling, limits)
		sink := s.Subscribe("select *")
		id, conn := s.findQueryID("select * from stream"), s.dial()
		conn.Post("", "{", formatEvent(`{"n":0}`, "ended"), `{"n":0}`,
			formatEvent(`{"pad":"`+strings.Repeat("x", 1<<20)+`"}`, id))
		conn.Post(formatEvent(`{"n":1}`, id))
		sink.Expect(`{"n":1}`)
		posted, dropped := s.Metric("posted_events_total"), s.Metric("events_dropped_total")
		if posted != 6 || dropped != 3 || len(sink.Comments) == 0 {
			t.Errorf("%d events were posted and %d dropped, with the comments %q", posted, dropped, sink.Comments)
		}
		plain := testplane.JavaPost([]byte("{}"), false)
		for _, bad := range []struct {
			request []byte
			status  int
			text    string
		}{
			{testplane.JavaPost(bytes.Repeat([]byte(" "), 32<<20), true), http.StatusRequestEntityTooLarge,
				"over the limit of 2097152 bytes"},
			{testplane.JavaPost([]byte(`{"eventList":[`), true), http.StatusBadRequest, "it ends too soon"},
			{bytes.Replace(plain, []byte("accept: application/json"), []byte("content-encoding: gzip"), 1),
				http.StatusBadRequest, "not gzip"},
		} {
			conn.Send(bad.request)
			conn.Expect(bad.status, bad.text)
			expectComment(t, sink, bad.text)
		}
		conn.Post(formatEvent(`{"n":2}`, id))
		sink.Expect(`{"n":2}`)
	})
}

func TestServer_ClosesConnectionAfterRejectedRequest(t *testing.T) {
	limits := javapub.DefaultLimits()
	limits.BodyBytes, limits.PendingBytes = 64<<10, 128<<10
	s := startSource(t, testplane.NewDirectory(), fastPolling, limits)
	for request, status := range map[string]int{
		"GET / HTTP/1.1\r\nx: " + strings.Repeat("x", 17<<10) + "\r\n\r\n":     http.StatusRequestHeaderFieldsTooLarge,
		"POST / HTTP/1.1\r\ncontent-length: 65537\r\n\r\n":                     http.StatusRequestEntityTooLarge,
		string(testplane.JavaPost(make([]byte, 100<<10), false)):               http.StatusRequestEntityTooLarge,
		"POST / HTTP/1.1\r\ncontent-encoding: br\r\ncontent-length: 1\r\n\r\n": http.StatusUnsupportedMediaType,
		"hello\r\n\r\n": http.StatusBadRequest,
		"GET /?maxSubscriptions=0 HTTP/1.1\r\nconnection: close\r\n\r\n":                http.StatusBadRequest,
		"DELETE / HTTP/1.1\r\nconnection: close\r\n\r\n":                                http.StatusMethodNotAllowed,
		"GET / HTTP/1.1\r\nhost: shop.example\r\nconnection: close\r\n\r\n":             http.StatusForbidden,
		"POST / HTTP/1.1\r\norigin: http://shop.example\r\ncontent-length: 2\r\n\r\n{}": http.StatusForbidden,
	} {
		conn := s.dial()
		conn.Send([]byte(request))
		conn.Expect(status, "")
		conn.ExpectClosed()
	}

	limits.BodyBytes = 1 << 20
	conn := startSource(t, testplane.NewDirectory(), fastPolling, limits).dial()
	for range 20 { // each releases its pending bytes
		conn.Post()
	}
	conn.Send(testplane.JavaPost(make([]byte, 200<<10), false))
	conn.Expect(http.StatusServiceUnavailable, "too many posts")
}

func TestServer_TimesOutSlowAndIdleConnections(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		limits := javapub.DefaultLimits()
		limits.Connections, limits.RequestTimeout, limits.IdleTimeout = 1, 300*time.Millisecond, 300*time.Millisecond
		s := startSource(t, testplane.NewDirectory(), fastPolling, limits)
		sink, startTime := s.Subscribe("select *"), time.Now()
		idle, slow := s.dial(), s.dial()
		post := testplane.JavaPost(testplane.JavaEnvelope(), true)
		slow.Send(post[:len(post)-10])
		idle.ExpectClosed()
		slow.Expect(http.StatusBadRequest, "cut short")
		expectComment(t, sink, "cut short")
		if duration := time.Since(startTime); duration < limits.IdleTimeout+limits.RequestTimeout {
			t.Errorf("both were served within %v, though the limit is one connection", duration)
		}
	})
}

func TestPoll_WarnsConsumersOfLibraryLimitations(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		s := startDefaultSource(t)
		overwritten := s.Subscribe("select type from other")
		s.poll()
		expectComment(t, overwritten, `overwrites the field \"type\"`)

		var sink *testplane.Stream
		for n := range 21 {
			sink = s.Subscribe("select f" + strconv.Itoa(n))
		}
		s.dial().Post(formatEvent(`{"f20":1}`, s.findQueryID("select f20 from stream", "maxSubscriptions", "21")))
		sink.Expect(`{"f20":1}`)
		if len(sink.Comments) > 0 {
			t.Errorf("within the limit, it got the comments %q", sink.Comments)
		}
		s.poll()
		expectComment(t, sink, "has 21 queries, and a Java publisher runs only 20")
	})
}

func BenchmarkPosts(b *testing.B) {
	for name, query := range map[string]string{"whole": "select *", "cut": "select path, status where status >= 0"} {
		b.Run(name, func(b *testing.B) {
			s := startDefaultSource(b)
			sink := s.Subscribe(query)
			var wg sync.WaitGroup
			wg.Go(func() { _, _ = io.Copy(io.Discard, sink.Body) })
			id := s.poll()[0].ID
			var events []string
			for _, e := range workload.Events(1, 500) {
				events = append(events, formatEvent(string(e), id))
			}
			body := testplane.JavaEnvelope(events...)
			conn, post := s.dial(), testplane.JavaPost(body, true)
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				conn.Send(post)
				conn.Expect(http.StatusOK, "OK")
			}
			b.ReportMetric(float64(b.N*len(events))/b.Elapsed().Seconds(), "events/s")
			if got := s.Metric("events_delivered_total"); got != b.N*len(events) {
				b.Errorf("%d events of %d were delivered", got, b.N*len(events))
			}
			sink.Close()
			wg.Wait()
		})
	}
}

// The publisher gets one query for a correct and an incorrect guess, so no count at the worker can distinguish them.
func TestPost_EvaluatesFunctionsInTheWorker(t *testing.T) {
	s := startDefaultSource(t)
	sink := s.Subscribe(`select n where lower(path) == "/a" and n/2 > 1 and status == 500`)
	offers := s.poll()
	if len(offers) != 1 || strings.Contains(offers[0].Query, "lower") {
		t.Fatalf("the publisher got %v, expected one query without a function", offers)
	}
	s.dial().Post(
		formatEvent(`{"n":2,"path":"/A","status":500}`, offers[0].ID),
		formatEvent(`{"n":4,"path":"/B","status":500}`, offers[0].ID),
		formatEvent(`{"n":6,"path":"/A","status":500}`, offers[0].ID),
	)
	sink.Expect(`{"n":6,"path":"/A","status":500}`)
}

func TestPoll_OffersNoSearchOfUnmaskedText(t *testing.T) {
	s := startDefaultSource(t)
	probes := []*testplane.Stream{
		s.Subscribe(`select n where url ==+ "token=a"`, "status", "true"),
		s.Subscribe(`select n where url ==~ /.*token=z.*/`, "status", "true"),
	}
	offers := s.poll()
	if len(offers) != 1 || offers[0].Query != "select n from stream where url != null" {
		t.Fatalf("the publisher got %v, expected one query without a search", offers)
	}
	s.dial().Post(formatEvent(`{"n":1,"url":"/cb?token=abc"}`, offers[0].ID))
	testcluster.Must(t, s.Drain(testplane.Context(t)))
	for _, probe := range probes {
		statuses := probe.Rest()
		if len(statuses) == 0 || !strings.Contains(statuses[len(statuses)-1], `"evaluated":1,"matched":0`) {
			t.Errorf("the subscriber got %q, expected 1 evaluated event and no match", statuses)
		}
	}
}
