package javapub

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testmem"
)

const samplePost = `{"eventList":[{"id":1,"data":"{\"a\":null,\"b\":{\"c\":[\"\\u00e9\"]},\"type\":\"EVENT\",` +
	`\"matched-clients\":[\"x\",1]}"},{"data":7},[]]}`

func TestDecoder_StopsInflatingAtLimit(t *testing.T) {
	var member bytes.Buffer
	compressor := gzip.NewWriter(&member)
	if _, err := compressor.Write(make([]byte, 1<<20)); errors.Join(err, compressor.Close()) != nil {
		t.Fatal(err)
	}
	d, limit := newDecoder(broker.New(broker.Config{}).NewPostReceiver()), DefaultLimits().BodyBytes
	post := bytes.Repeat(member.Bytes(), 1024)
	testmem.AtMost(t, 10*limit, "a post that inflates to 1 GiB", func() {
		if rejected := d.decode([][]byte{post}, true, limit); rejected == nil ||
			rejected.status != http.StatusRequestEntityTooLarge {
			t.Errorf("got %+v", rejected)
		}
	})
}

// An event that is passed on is JSON, and has none of the library's keys.
func FuzzPost(f *testing.F) {
	f.Add([]byte(samplePost))
	f.Add([]byte(`{"matched-client\u0073":["a"],"x":1,"mantisStream":"s"}`))
	d := newDecoder(broker.New(broker.Config{}).NewPostReceiver())
	f.Fuzz(func(t *testing.T, body []byte) {
		d.event = append(d.event[:0], "{}"...)
		rejected := d.decode([][]byte{body[:len(body)/2], body[len(body)/2:]}, false, 1<<20)
		var event map[string]json.RawMessage
		if err := json.Unmarshal(d.event, &event); err != nil || event["matched-clients"] != nil ||
			event["mantisStream"] != nil || rejected == nil && !json.Valid(body) {
			t.Errorf("%q gave %q and %+v", body, d.event, rejected)
		}
	})
}

// recordedConn has sent some bytes from loopback, and closed.
type recordedConn struct {
	net.Conn
	sent    io.Reader
	replies bytes.Buffer
}

func (c *recordedConn) Read(p []byte) (int, error)  { return c.sent.Read(p) }
func (c *recordedConn) Write(p []byte) (int, error) { return c.replies.Write(p) }
func (*recordedConn) Close() error                  { return nil }
func (*recordedConn) SetDeadline(time.Time) error   { return nil }
func (*recordedConn) RemoteAddr() net.Addr          { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

// Any bytes get complete responses that are no server error, and leave no memory reserved.
func FuzzConnection(f *testing.F) {
	f.Add(fmt.Appendf(nil, "POST / HTTP/1.1\r\norigin: localhost\r\ntransfer-encoding: "+
		"chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\nGET /?app=a&maxSubscriptions=5 HTTP/1.1\r\n\r\n", len(samplePost), samplePost))
	f.Add([]byte("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Encoding: gzip\r\nContent-Length: " +
		"3\r\n\r\n\x1f\x8b\x08"))
	limits := DefaultLimits()
	s := New(broker.New(broker.Config{}), auth.Config{}, limits)
	f.Fuzz(func(t *testing.T, sent []byte) {
		conn := &recordedConn{sent: bytes.NewReader(sent)}
		s.serveConn(t.Context(), conn)
		if !s.pendingBytes.TryAcquire(int64(limits.PendingBytes)) || len(sent) > 0 && conn.replies.Len() == 0 {
			t.Fatalf("%q keeps memory, or has no reply", sent)
		}
		s.pendingBytes.Release(int64(limits.PendingBytes))
		for replies := bufio.NewReader(&conn.replies); replies.Buffered()+conn.replies.Len() > 0; {
			reply, err := http.ReadResponse(replies, nil)
			if err == nil {
				_, err = io.Copy(io.Discard, reply.Body)
				reply.Body.Close()
			}
			if err != nil || reply.StatusCode >= http.StatusInternalServerError {
				t.Fatalf("%q gave %+v, %v", sent, reply, err)
			}
		}
	})
}
