package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/master/internal/loop"
	"github.com/mantid-io/mantid/master/internal/params"
	"github.com/mantid-io/mantid/master/internal/peerapi"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/master/security"
	"github.com/mantid-io/mantid/raftstore"
)

const (
	// electionTimeout is how long a request waits for a leader.
	electionTimeout = 4 * time.Second
	// staleReadTimeout is that wait for a request that a follower can answer from its replica.
	staleReadTimeout = 2 * time.Second
	// javaStaleReadTimeout is that wait for Mantis's Java publisher, which times out after a second.
	javaStaleReadTimeout = 400 * time.Millisecond
	// handlerTimeout bounds a handler on the leader, except for a blocking query or a download.
	handlerTimeout       = 5 * time.Second
	forwardRetryInterval = 50 * time.Millisecond
	// forwardedHeader stops a request from being forwarded twice.
	forwardedHeader = "X-Mantid-Forwarded-By"
)

var errNoLeader = api.Errorf(http.StatusServiceUnavailable,
	"the masters have no leader; a majority of them must be running (see `mantid status`)")

func isForwarded(r *http.Request) bool { return r.Header.Get(forwardedHeader) != "" }

// forwarder is the middleware that runs a handler on the leader: on this master if it leads, or else by forwarding
// the request.
type forwarder struct {
	store       *raftstore.Store
	sealer      *security.Sealer
	peers       *peerapi.Client
	credentials auth.Config
	responder   *responder
	log         *slog.Logger
}

// serveOnLeader runs h with a state that holds every acknowledged write.
func (f *forwarder) serveOnLeader(h handler) http.HandlerFunc {
	return f.responder.adapt(func(r *request) (response, error) { return f.callLeader(r, h, electionTimeout) })
}

// serveOnLeaderWithDownload is serveOnLeader with time for h to download an artifact.
func (f *forwarder) serveOnLeaderWithDownload(h handler) http.HandlerFunc {
	return f.responder.adapt(func(r *request) (response, error) {
		r.mayDownload = true
		return f.callLeader(r, h, electionTimeout)
	})
}

// serveOnLeaderOrStale is serveOnLeader, but while there is no leader it responds from this replica. Workers keep
// running then, so clients can use the last known ones.
func (f *forwarder) serveOnLeaderOrStale(h handler) http.HandlerFunc {
	return f.responder.adapt(func(r *request) (response, error) {
		timeout := staleReadTimeout
		if !strings.HasPrefix(r.URL.Path, v1) || r.URL.Query().Has("app") {
			timeout = javaStaleReadTimeout
		}
		result, err := f.callLeader(r, h, timeout)
		if !errors.Is(err, errNoLeader) || !f.store.Replayed() || isForwarded(r.Request) {
			return result, err
		}
		clientIndex, _ := params.GetInt(r.Request, "index") // h reports an invalid one
		stale, staleErr := h(r)
		switch {
		case errors.Is(staleErr, raftstore.ErrNotLeader): // nothing has changed, and a follower does not block
			return stale, nil
		case staleErr != nil || stale.index >= uint64(clientIndex):
			return stale, staleErr
		}
		return result, err // the client has seen a newer state than this replica's
	})
}

// callLeader retries for retryTimeout after the first failure. A write is safe to retry, since it has a command key.
func (f *forwarder) callLeader(r *request, h handler, retryTimeout time.Duration) (response, error) {
	wasForwarded := isForwarded(r.Request)
	var deadline time.Time
	for {
		leaderChanged := f.store.LeaderChanged()
		if f.store.IsLeader() {
			if result, err := f.callConfirmed(r, h); !errors.Is(err, raftstore.ErrNotLeader) {
				return result, err
			}
		} else if currentLeader, hasLeader := f.store.Leader(); hasLeader && !wasForwarded {
			result, err := f.forwardRequest(r, currentLeader, leaderChanged)
			if err == nil {
				getAuditDetails(r.Context()).isRecordedByLeader = true
				return result, nil
			}
			f.log.Debug("cannot forward to the leader", "leader", currentLeader.NodeID, "error", err)
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(retryTimeout)
		}
		if wasForwarded || time.Now().After(deadline) || r.Context().Err() != nil {
			return response{}, errNoLeader
		}
		loop.Sleep(r.Context(), forwardRetryInterval, leaderChanged)
	}
}

// callConfirmed runs h on this master, and fails unless the master's leadership is confirmed.
func (f *forwarder) callConfirmed(r *request, h handler) (response, error) {
	ctx, cancel := context.WithTimeout(r.Context(), r.getTimeout())
	defer cancel()
	var result response
	var err, confirmErr error
	callHandler := func() {
		err = f.sealer.SealStoredSecrets(ctx)
		if err == nil {
			result, err = h(&request{Request: r.WithContext(ctx), body: r.body, idempotencyKey: r.idempotencyKey})
		}
	}
	if r.Method == get {
		confirmErr = replica.ConfirmLeadership(ctx, f.store, replica.WriteTimeout)
		if confirmErr == nil {
			callHandler()
		}
	} else {
		confirmErr = f.store.Confirmed(r.Context(), replica.WriteTimeout, callHandler) // h may use up ctx
	}
	if confirmErr != nil {
		result, err = response{}, confirmErr
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = api.Errorf(http.StatusServiceUnavailable,
			"the leader's log did not answer in time; check its disk and its peers")
	}
	return result, err
}

func (r *request) getTimeout() time.Duration {
	if r.mayDownload {
		return api.ArtifactTimeout
	}
	if r.URL.Query().Has("index") {
		return api.MaxWait + handlerTimeout
	}
	return handlerTimeout
}

// forwardRequest returns the leader's response, even an error response. It is canceled when leaderChanged is closed,
// since a leader that hangs never closes the connection.
func (f *forwarder) forwardRequest(r *request, to api.Peer, leaderChanged <-chan struct{}) (response, error) {
	ctx, cancelWatch := loop.WithCancelOn(r.Context(), leaderChanged)
	defer cancelWatch()
	ctx, cancel := context.WithTimeout(ctx, r.getTimeout())
	defer cancel()
	target := f.peers.BuildURL(to.HTTPAddr, r.URL.RequestURI())
	outgoing, err := http.NewRequestWithContext(ctx, r.Method, target, bytes.NewReader(r.body))
	if err != nil {
		return response{}, err
	}
	outgoing.Header.Set("Content-Type", "application/json")
	outgoing.Header.Set(api.IdempotencyHeader, r.idempotencyKey)
	f.setForwardingHeaders(outgoing.Header, r.Request)
	incoming, err := f.peers.HTTP.Do(outgoing)
	if err != nil {
		return response{}, err
	}
	defer incoming.Body.Close()
	body, err := io.ReadAll(incoming.Body)
	if err != nil {
		return response{}, err
	}
	if incoming.StatusCode == http.StatusServiceUnavailable || len(body) > 0 && !json.Valid(body) {
		return response{}, fmt.Errorf("master %s responded %s: %.200s", to.NodeID, incoming.Status, body)
	}
	result := response{status: incoming.StatusCode}
	result.index, _ = strconv.ParseUint(incoming.Header.Get(api.IndexHeader), 10, 64) // 0 unless it is a blocking query
	if len(body) > 0 {
		result.body = json.RawMessage(body)
	}
	return result, nil
}

// setForwardingHeaders names the caller of r, without its token. The leader authorizes that caller again.
func (f *forwarder) setForwardingHeaders(header http.Header, r *http.Request) {
	header.Del("Authorization")
	f.credentials.OnBehalfOf(auth.CallerOf(r.Context()), auth.ClientAddr(r)).Sign(header)
	header.Set(forwardedHeader, f.store.Self().NodeID)
	header.Set(workerKeyHeader, r.Header.Get(workerKeyHeader))
}

// streamOnLeader is serveOnLeader for a request or a response that is too large to buffer. It makes one attempt, so
// the client must retry during an election.
func (f *forwarder) streamOnLeader(h func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), api.SnapshotTimeout)
		defer cancel()
		r = r.WithContext(ctx)
		deadline, _ := ctx.Deadline()
		controller := http.NewResponseController(w)
		_ = controller.SetReadDeadline(deadline) // every writer of net/http supports deadlines
		_ = controller.SetWriteDeadline(deadline)
		if currentLeader, hasLeader := f.store.Leader(); hasLeader && !f.store.IsLeader() && !isForwarded(r) {
			f.proxyRequest(w, r, currentLeader)
			return
		}
		err := replica.ConfirmLeadership(ctx, f.store, replica.WriteTimeout)
		if err == nil {
			err = f.sealer.SealStoredSecrets(ctx)
		}
		if err == nil {
			err = h(w, r)
		}
		if errors.Is(err, raftstore.ErrNotLeader) {
			err = errNoLeader
		}
		if err != nil {
			f.responder.writeError(w, r, cmp.Or(getStatus(err), http.StatusInternalServerError), err)
		}
	}
}

func (f *forwarder) proxyRequest(w http.ResponseWriter, r *http.Request, to api.Peer) {
	writeNoLeader := func(w http.ResponseWriter, r *http.Request, _ error) {
		f.responder.writeError(w, r, http.StatusServiceUnavailable, errNoLeader)
	}
	target, err := url.Parse(f.peers.BuildURL(to.HTTPAddr, ""))
	if err != nil {
		writeNoLeader(w, r, err)
		return
	}
	proxy := httputil.ReverseProxy{
		Transport:    f.peers.HTTP.Transport,
		ErrorHandler: writeNoLeader,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(target)
			f.setForwardingHeaders(p.Out.Header, r)
		},
		ModifyResponse: func(*http.Response) error {
			getAuditDetails(r.Context()).isRecordedByLeader = true
			return nil
		},
	}
	proxy.ServeHTTP(w, r)
}
