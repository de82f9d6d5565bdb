package publish

import (
	"io"
	"net/http"
)

// responseRecorder records the status and size of a handler's response. Package httpsnoop does the same, with several
// times as many allocations for each request.
type responseRecorder struct {
	http.ResponseWriter
	status       int // 0 until it is final
	writtenBytes int64
}

// withOptionalInterfaces returns r with those optional interfaces of the wrapped writer that handlers test for, so that
// no handler behaves differently while a query runs.
func (r *responseRecorder) withOptionalInterfaces() http.ResponseWriter {
	type closeNotifier interface{ CloseNotify() <-chan bool }
	_, isFlusher := r.ResponseWriter.(http.Flusher)
	h, isHijacker := r.ResponseWriter.(http.Hijacker)
	c, isCloseNotifier := r.ResponseWriter.(closeNotifier)
	f := flusher{r}
	switch {
	case isFlusher && isHijacker && isCloseNotifier:
		return struct {
			flusher
			http.Hijacker
			closeNotifier
		}{f, h, c}
	case isFlusher && isHijacker:
		return struct {
			flusher
			http.Hijacker
		}{f, h}
	case isFlusher && isCloseNotifier:
		return struct {
			flusher
			closeNotifier
		}{f, c}
	case isHijacker && isCloseNotifier:
		return struct {
			*responseRecorder
			http.Hijacker
			closeNotifier
		}{r, h, c}
	case isHijacker:
		return struct {
			*responseRecorder
			http.Hijacker
		}{r, h}
	case isCloseNotifier:
		return struct {
			*responseRecorder
			closeNotifier
		}{r, c}
	case isFlusher:
		return f
	}
	return r
}

func (r *responseRecorder) recordStatus(status int) {
	if r.status == 0 && (status >= http.StatusOK || status == http.StatusSwitchingProtocols) {
		r.status = status
	}
}

func (r *responseRecorder) WriteHeader(status int) {
	r.ResponseWriter.WriteHeader(status)
	r.recordStatus(status)
}

func (r *responseRecorder) Write(b []byte) (int, error) {
	n, err := r.ResponseWriter.Write(b)
	r.recordWrite(int64(n))
	return n, err
}

// ReadFrom keeps sendfile in use.
func (r *responseRecorder) ReadFrom(source io.Reader) (int64, error) {
	n, err := io.Copy(r.ResponseWriter, source)
	r.recordWrite(n)
	return n, err
}

func (r *responseRecorder) recordWrite(n int64) {
	r.writtenBytes += n
	if n > 0 {
		r.recordStatus(http.StatusOK)
	}
}

func (r *responseRecorder) Push(target string, opts *http.PushOptions) error {
	if p, ok := r.ResponseWriter.(http.Pusher); ok {
		return p.Push(target, opts)
	}
	return http.ErrNotSupported
}

// Unwrap serves [http.ResponseController].
func (r *responseRecorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

type flusher struct{ *responseRecorder }

func (f flusher) Flush() { _ = f.FlushError() } // net/http's Flush ignores the error too

func (f flusher) FlushError() error {
	f.recordStatus(http.StatusOK)
	return http.NewResponseController(f.ResponseWriter).Flush()
}
