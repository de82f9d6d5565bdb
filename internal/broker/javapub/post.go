package javapub

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/mantid-io/mantid/internal/wire"
)

const pageBytes = 16 << 10

type page = [pageBytes]byte

var pagePool = sync.Pool{New: func() any { return new(page) }}

// rejection is why a post was not accepted. The library does not retry, so the post's events are lost.
type rejection struct {
	status int
	reason wire.Reason
	err    error
}

func rejectAsInvalid(status int, format string, args ...any) *rejection {
	return &rejection{status, wire.InvalidEvent, fmt.Errorf(format, args...)}
}

func rejectAsTooLarge(maxBytes int) *rejection {
	return rejectAsInvalid(http.StatusRequestEntityTooLarge,
		"a post is over the limit of %d bytes: lower channel.flushInterval.bytes", maxBytes)
}

func (s *Server) servePost(w http.ResponseWriter, r *http.Request) {
	if rejected := s.receivePost(r); rejected != nil {
		s.polling.ReportLoss(wire.Loss{Reason: rejected.reason, Detail: rejected.err.Error()})
		http.Error(w, rejected.err.Error(), rejected.status)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	_, _ = io.WriteString(w, "OK") // w is in memory
}

// receivePost reads the complete body of r, and then decodes it.
func (s *Server) receivePost(r *http.Request) *rejection {
	encoding := strings.ToLower(r.Header.Get("Content-Encoding"))
	if encoding != "" && encoding != "identity" && encoding != "gzip" {
		return rejectAsInvalid(http.StatusUnsupportedMediaType, "a post has the encoding %.40q: use gzip or none", encoding)
	}
	if r.ContentLength > int64(s.limits.BodyBytes) {
		return rejectAsTooLarge(s.limits.BodyBytes)
	}
	var pages [][]byte
	defer func() {
		for _, used := range pages {
			pagePool.Put((*page)(used[:pageBytes]))
			s.pendingBytes.Release(pageBytes)
		}
	}()
	for size, isAtEOF := 0, false; !isAtEOF; {
		if !s.pendingBytes.TryAcquire(pageBytes) {
			err := errors.New("too many posts are waiting: add workers")
			return &rejection{http.StatusServiceUnavailable, wire.WorkerSlow, err}
		}
		filled, err := readPage(r.Body, pagePool.Get().(*page))
		pages = append(pages, filled)
		size += len(filled)
		isAtEOF = errors.Is(err, io.EOF)
		if size > s.limits.BodyBytes {
			return rejectAsTooLarge(s.limits.BodyBytes)
		}
		if err != nil && !isAtEOF {
			err = fmt.Errorf("a post from %s was cut short: %w", r.RemoteAddr, err)
			return &rejection{http.StatusBadRequest, wire.PublisherGone, err}
		}
	}
	d := <-s.idleDecoders
	defer func() { s.idleDecoders <- d }()
	return d.decode(pages, encoding == "gzip", s.limits.BodyBytes)
}

// readPage is like [io.ReadFull], but returns io.ErrUnexpectedEOF only if body does, for a truncated request.
func readPage(body io.Reader, p *page) (_ []byte, err error) {
	size := 0
	for size < len(p) && err == nil {
		var n int
		n, err = body.Read(p[size:])
		size += n
	}
	return p[:size], err
}
