package wire

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strings"
	"time"
)

// JobHeader names the job on a worker's responses, so that a stale address is noticed.
const JobHeader = "Mantid-Job"

// SlotTaken is the comment with which a sink ends a connection whose slot a newer
// one has taken. A client that then reconnected would only end that one in turn.
const SlotTaken = "a newer connection has this clientId and slotId"

// KeepAlive is an empty comment. Every stream has one each KeepAliveInterval, so that no proxy closes it as idle.
const (
	KeepAlive         = ":\n\n"
	KeepAliveInterval = 15 * time.Second
)

// SSE writes a response of server-sent events.
type SSE struct {
	w       http.ResponseWriter
	control *http.ResponseController
}

// StartSSE sends the response's headers.
func StartSSE(w http.ResponseWriter) (SSE, error) {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold messages back
	s := SSE{w, http.NewResponseController(w)}
	return s, s.Write(nil, false)
}

// Write sends messages, at once unless more follow.
func (s SSE) Write(messages []byte, more bool) error {
	_ = s.control.SetWriteDeadline(time.Now().Add(WriteTimeout)) // a wrapped writer may have no deadline
	if _, err := s.w.Write(messages); err != nil || more {
		return err
	}
	return s.control.Flush()
}

// Abort makes a Write that is blocked fail.
func (s SSE) Abort() { _ = s.control.SetWriteDeadline(time.Now()) }

// AppendData appends a message. The payload must be one line.
func AppendData(dst, payload []byte) []byte {
	return append(append(append(dst, "data: "...), payload...), "\n\n"...)
}

var newlineReplacer = strings.NewReplacer("\n", " ", "\r", " ")

// AppendComment appends a comment, which SSE clients skip.
func AppendComment(dst []byte, text string) []byte {
	return append(dst, ": "+newlineReplacer.Replace(text)+"\n\n"...)
}

// StatusEvent begins a message of the type "status", whose data is an api.Completeness.
const StatusEvent = "event: status\ndata: "

// AppendStatus appends a status message.
func AppendStatus(dst, totals []byte) []byte {
	return append(append(append(dst, StatusEvent...), totals...), "\n\n"...)
}

// AppendError appends a message of the type "error".
func AppendError(dst []byte, err error) []byte {
	return AppendData(append(dst, "event: error\n"...), []byte(newlineReplacer.Replace(err.Error())))
}

// NewBatchScanner returns a scanner whose token is all the complete messages that have arrived, each ending in
// terminator. One message may have up to maxBytes.
func NewBatchScanner(r io.Reader, terminator string, maxBytes int) *bufio.Scanner {
	scanner, separator := bufio.NewScanner(r), []byte(terminator)
	scanner.Buffer(make([]byte, BatchBytes), maxBytes)
	scanner.Split(func(data []byte, _ bool) (int, []byte, error) {
		last := bytes.LastIndex(data, separator)
		if last < 0 {
			return 0, nil, nil
		}
		return last + len(separator), data[:last+len(separator)], nil
	})
	return scanner
}
