package httpapi

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/raftstore"
)

// response is a successful response, or any response that was received from the leader.
type response struct {
	status int
	body   any    // encoded as JSON, unless nil
	index  uint64 // of a blocking query
}

// handler serves a JSON route. If it returns an error, the response is ignored.
type handler func(*request) (response, error)

func respondOK[T any](body T, err error) (response, error) {
	return response{status: http.StatusOK, body: body}, err
}

func respondCreated[T any](body T, err error) (response, error) {
	return response{status: http.StatusCreated, body: body}, err
}

// responder writes responses, and errors in Mantis's format.
type responder struct {
	store         *raftstore.Store
	log           *slog.Logger
	lastRequestID atomic.Int64
}

func (rs *responder) nextRequestID() int64 { return rs.lastRequestID.Add(1) }

// adapt runs a handler on the master that received the request.
func (rs *responder) adapt(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := readBody(w, r)
		var result response
		if err == nil {
			key := cmp.Or(r.Header.Get(api.IdempotencyHeader), rand.Text())
			result, err = h(&request{Request: r, body: body, idempotencyKey: key})
		}
		if err != nil {
			rs.writeHandlerError(w, r, err)
			return
		}
		if result.index != 0 {
			w.Header().Set(api.IndexHeader, strconv.FormatUint(result.index, 10))
		}
		writeJSON(w, result.status, result.body)
	}
}

// writeHandlerError gives the reason that the request was canceled, if it was, in place of err.
func (rs *responder) writeHandlerError(w http.ResponseWriter, r *http.Request, err error) {
	status := getStatus(err)
	if revocation := auth.CheckRevocation(r.Context()); revocation != nil {
		status, err = http.StatusUnauthorized, revocation
	} else if status == 0 && r.Context().Err() != nil {
		status, err = http.StatusServiceUnavailable, errors.New("this master is stopping; try another")
	}
	rs.writeError(w, r, cmp.Or(status, http.StatusInternalServerError), err)
}

func (rs *responder) writeError(w http.ResponseWriter, r *http.Request, status int, err error) {
	nodeID := rs.store.Self().NodeID
	if fault := rs.store.DiskFault(); fault != nil && status == http.StatusServiceUnavailable {
		err = fmt.Errorf("%w: master %s %w", err, nodeID, fault)
	}
	body := api.Error{Time: time.Now().UnixMilli(), Host: nodeID, Message: err.Error(), RequestID: rs.nextRequestID()}
	level := slog.LevelDebug
	if status == http.StatusInternalServerError {
		level = slog.LevelError
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	rs.log.Log(r.Context(), level, "request refused",
		"requestId", body.RequestID, "method", r.Method, "path", r.URL.Path, "status", status, "error", err)
	writeJSON(w, status, body)
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	// The server's own deadline counts from the request, and some handlers take minutes.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(auth.ReplyTimeout))
	if body == nil {
		w.WriteHeader(status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(body) // fails only when the client has disconnected
}
