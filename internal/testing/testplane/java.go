package testplane

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/broker/javapub"
)

// ServeJava opens the worker's port for Java publishers until the test ends, and returns its address.
func (w *Worker) ServeJava(limits javapub.Limits) string {
	l := listen(w.t)
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := javapub.New(w.Broker, auth.Config{}, limits).Serve(ctx, l); err != nil {
			w.t.Error(err)
		}
	})
	w.t.Cleanup(wg.Wait)
	w.t.Cleanup(cancel)
	return l.Addr().String()
}

// JavaOffer is an entry of the list that Mantis's Java publisher polls for.
type JavaOffer struct {
	ID    string `json:"subscriptionId"`
	Query string `json:"query"`
}

// JavaPoll fetches a worker's subscriptions. params holds parameters, each followed by its value.
func JavaPoll(t testing.TB, addr string, params ...string) []JavaOffer {
	t.Helper()
	reply := Open(t, "http://"+addr+"/", params...)
	defer reply.Close()
	var body struct{ SubscriptionList []JavaOffer }
	err := json.NewDecoder(reply.Body).Decode(&body)
	if err != nil || reply.StatusCode != http.StatusOK || body.SubscriptionList == nil {
		t.Fatalf("the poll gave %s and %+v: %v", reply.Status, body, err)
	}
	return body.SubscriptionList
}

// JavaEvent adds the library's three keys to an object that lacks them and is not empty.
func JavaEvent(object, stream string, ids ...string) string {
	const format = `%s,"type":"EVENT","mantisStream":%q,"matched-clients":["%s"]}`
	return fmt.Sprintf(format, strings.TrimSuffix(object, "}"), stream, strings.Join(ids, `","`))
}

// JavaEnvelope returns the body in which the library posts events.
func JavaEnvelope(events ...string) []byte {
	body := []byte(`{"originServer":"origin","ts":1767225600000,"eventList":[`)
	for i, event := range events {
		if i > 0 {
			body = append(body, ',')
		}
		data, _ := json.Marshal(event) // a string always encodes
		body = fmt.Appendf(body, `{"id":1,"data":%s}`, data)
	}
	return append(body, "]}"...)
}

// JavaPost returns the bytes with which the library posts a body: no Host, no length, and chunks of 32 KiB.
func JavaPost(body []byte, gzipped bool) []byte {
	request := []byte("POST /api/v1/events HTTP/1.1\r\naccept: application/json\r\norigin: localhost\r\n")
	if gzipped {
		var compressed bytes.Buffer
		w := gzip.NewWriter(&compressed)
		_, _ = w.Write(body) // to memory
		_ = w.Close()
		request, body = append(request, "content-encoding: gzip\r\n"...), compressed.Bytes()
	}
	request = append(request, "transfer-encoding: chunked\r\n\r\n"...)
	for chunk := range slices.Chunk(body, 32<<10) {
		request = fmt.Appendf(request, "%x\r\n%s\r\n", len(chunk), chunk)
	}
	return append(request, "0\r\n\r\n"...)
}

// JavaConn is a connection on which requests are pipelined.
type JavaConn struct {
	net.Conn
	t       testing.TB
	replies *bufio.Reader
}

// DialJava connects to a worker's port for Java publishers, for a minute at most.
func DialJava(t testing.TB, addr string) *JavaConn {
	t.Helper()
	conn, err := Credentials.Dial(t.Context(), addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute)) // it has just opened
	return &JavaConn{conn, t, bufio.NewReader(conn)}
}

// Send writes requests at once, and waits for no reply.
func (c *JavaConn) Send(requests ...[]byte) {
	c.t.Helper()
	if _, err := c.Write(slices.Concat(requests...)); err != nil {
		c.t.Fatal(err)
	}
}

// Expect fails the test unless the next reply has a status, and a body that contains text.
func (c *JavaConn) Expect(status int, text string) {
	c.t.Helper()
	reply, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		c.t.Fatalf("no response, expected %d %s: %v", status, text, err)
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil || reply.StatusCode != status || !strings.Contains(string(body), text) {
		c.t.Fatalf("got %s %s (%v), expected %d %s", reply.Status, body, err, status, text)
	}
}

// Post sends events as the library does by default, and waits until they are accepted.
func (c *JavaConn) Post(events ...string) {
	c.t.Helper()
	c.Send(JavaPost(JavaEnvelope(events...), true))
	c.Expect(http.StatusOK, "OK")
}

// ExpectClosed fails the test unless the worker closes the connection and sends nothing more.
func (c *JavaConn) ExpectClosed() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.replies); err != nil || len(rest) > 0 {
		c.t.Fatalf("got %q and %v, where the connection should have closed", rest, err)
	}
}
