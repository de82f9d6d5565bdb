package streams

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/mantid-io/mantid/internal/wire"
)

const (
	tunnelPing, tunnelPingInterval = "MantisApiTunnelPing", 12 * time.Second
	// MaxSubmitBytes is the most that a stream's client may send.
	MaxSubmitBytes = 64 << 10
	submitTimeout  = 10 * time.Second
)

// Adapt serves a handler of server-sent events over WebSocket too, with a text
// frame for each payload, and adds keep-alives and, on request, Mantis's tunnel pings.
// A refusal stays an HTTP error, since the upgrade waits for the stream to begin.
func Adapt(h http.HandlerFunc) http.HandlerFunc { return adapt(h, false) }

var errShuttingDown = errors.New("the master is shutting down: connect to another")

// AdaptSubmit is like Adapt for a handler that takes a body, which a WebSocket
// client sends as its first frame. A refusal is then the last frame.
func AdaptSubmit(h http.HandlerFunc) http.HandlerFunc { return adapt(h, true) }

func adapt(h http.HandlerFunc, takesBody bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		c := &streamWriter{ResponseWriter: w, r: r.WithContext(ctx), cancel: cancel,
			isWebSocket: strings.EqualFold(r.Header.Get("Upgrade"), "websocket")}
		c.notices = parseNoticeFilter(r.URL.Query())
		c.sendsTunnelPings = r.URL.Query().Get("MantisApiTunnelPingEnabled") == "true"
		defer c.close(r.Context())
		if c.isWebSocket && takesBody && !c.readBody() {
			return
		}
		h(c, c.r)
	}
}

// streamWriter is the ResponseWriter of one stream. Each write holds complete messages.
type streamWriter struct {
	http.ResponseWriter
	r                             *http.Request
	cancel                        context.CancelFunc
	isWebSocket, sendsTunnelPings bool
	notices                       noticeFilter
	wg                            sync.WaitGroup

	mu         sync.Mutex
	conn       *websocket.Conn
	cork       cork
	hasStarted bool
	failure    string
}

func (c *streamWriter) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *streamWriter) upgrade() (err error) {
	if c.conn == nil {
		// The server has checked the origin.
		if c.conn, err = websocket.Accept(corkHijacker{c.ResponseWriter, &c.cork}, c.r,
			&websocket.AcceptOptions{InsecureSkipVerify: true}); err == nil {
			c.conn.SetReadLimit(MaxSubmitBytes)
		}
	}
	return err
}

func (c *streamWriter) readBody() bool {
	if c.upgrade() != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), submitTimeout)
	defer cancel()
	_, body, err := c.conn.Read(ctx)
	c.r.Method, c.r.Body = http.MethodPost, io.NopCloser(bytes.NewReader(body))
	c.r.Header.Set("Content-Type", "application/json")
	return err == nil
}

func (c *streamWriter) WriteHeader(status int) {
	if c.conn == nil {
		c.ResponseWriter.WriteHeader(status)
	}
}

func (c *streamWriter) isEventStream() bool {
	return c.Header().Get("Content-Type") == "text/event-stream"
}

func (c *streamWriter) startStream() error {
	c.hasStarted = true
	if c.isWebSocket {
		c.Header().Del("Content-Type")
		if err := c.upgrade(); err != nil {
			c.cancel()
			return err
		}
		c.wg.Go(func() {
			defer c.cancel()
			for err := error(nil); err == nil; {
				_, _, err = c.conn.Read(context.Background()) // input is ignored; closing ends the read
			}
		})
	}
	c.wg.Go(func() { c.sendPeriodically(wire.KeepAliveInterval, c.sendKeepAlive) })
	if c.sendsTunnelPings {
		c.wg.Go(func() {
			c.sendPeriodically(tunnelPingInterval, func() { c.sendNow(wire.AppendData(nil, []byte(tunnelPing))) })
		})
	}
	return nil
}

// sendPeriodically calls send at an interval, until the stream ends.
func (c *streamWriter) sendPeriodically(interval time.Duration, send func()) {
	for {
		select {
		case <-c.r.Context().Done():
			return
		case <-time.After(interval):
			send()
		}
	}
}

func (c *streamWriter) sendKeepAlive() {
	if !c.isWebSocket {
		c.sendNow([]byte(wire.KeepAlive))
		return
	}
	// Closing the connection ends the wait for the pong. A context that ended would break the connection first.
	_ = c.conn.Ping(context.Background())
}

// sendNow ignores a failure, which the stream's own next write reports.
func (c *streamWriter) sendNow(message []byte) {
	_ = c.SetWriteDeadline(time.Now().Add(wire.WriteTimeout))
	_, _ = c.Write(message)
	_ = c.FlushError()
}

func (c *streamWriter) Write(messages []byte) (_ int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.hasStarted && c.isEventStream() {
		err = c.startStream()
	}
	switch {
	case err != nil || c.hasStarted && c.isWebSocket && c.conn == nil:
		return 0, context.Canceled
	case c.conn == nil:
		return c.ResponseWriter.Write(messages)
	}
	ctx := context.Background() // the cork sets the deadline
	if !c.hasStarted {
		c.failure = "refused"
		return len(messages), c.conn.Write(ctx, websocket.MessageText, bytes.TrimSpace(messages))
	}
	_ = c.cork.setCorked(true) // nothing is waiting to be sent
	for message := range bytes.SplitSeq(messages, []byte("\n\n")) {
		if payload := c.buildFramePayload(message); payload != nil && err == nil {
			err = c.conn.Write(ctx, websocket.MessageText, payload)
		}
	}
	return len(messages), cmp.Or(c.cork.setCorked(false), err)
}

// buildFramePayload returns the frame for a message, or nil. A WebSocket has no comments, so a notice is a meta
// message.
func (c *streamWriter) buildFramePayload(message []byte) []byte {
	if data, ok := bytes.CutPrefix(message, []byte("data: ")); ok {
		return data
	} else if text, ok := bytes.CutPrefix(message, []byte("event: error\ndata: ")); ok {
		c.failure = string(text)
	} else if totals, ok := bytes.CutPrefix(message, []byte(wire.StatusEvent)); ok {
		return fmt.Appendf(nil, `{"mantis.meta":"status","value":%s}`, totals)
	} else if text, ok := bytes.CutPrefix(message, []byte(": ")); ok && c.notices.accepts(text) {
		quoted, _ := json.Marshal(string(text)) // a string always encodes
		return fmt.Appendf(nil, `{"mantis.meta":"notice","value":%s}`, quoted)
	}
	return nil
}

// FlushError and SetWriteDeadline are for [http.ResponseController].
func (c *streamWriter) FlushError() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isWebSocket {
		return nil
	}
	return http.NewResponseController(c.ResponseWriter).Flush()
}

func (c *streamWriter) SetWriteDeadline(t time.Time) error {
	if c.isWebSocket {
		return nil
	}
	return http.NewResponseController(c.ResponseWriter).SetWriteDeadline(t)
}

// close uses the status 1000 only if the stream has reached its end. request ends when the master shuts down.
func (c *streamWriter) close(request context.Context) {
	const maxReasonBytes = 120
	c.cancel()
	status, reason := websocket.StatusNormalClosure, ""
	if c.failure != "" && c.failure != errShuttingDown.Error() {
		status = websocket.StatusPolicyViolation
		reason = strings.ToValidUTF8(c.failure[:min(len(c.failure), maxReasonBytes)], "")
	} else if request.Err() != nil {
		status, reason = websocket.StatusGoingAway, errShuttingDown.Error()
	}
	if c.conn != nil {
		_ = c.conn.Close(status, reason) // the client may have gone
	}
	c.wg.Wait()
}
