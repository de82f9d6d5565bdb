package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/felixge/httpsnoop"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/master/audit"
	"github.com/mantid-io/mantid/master/internal/params"
	"github.com/mantid-io/mantid/master/internal/peerapi"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/master/membership"
	"github.com/mantid-io/mantid/master/security"
	"github.com/mantid-io/mantid/mql"
	"github.com/mantid-io/mantid/raftstore"
)

const defaultAuditEntries = 100

// auditDetails is what a handler adds to its request's audit entry.
type auditDetails struct {
	// change is the request's [raftstore.Command], or the [api.ArtifactRef] of an upload.
	change any
	// isRecordedByLeader is set once the leader has responded to the forwarded request.
	isRecordedByLeader bool
}

type auditDetailsKey struct{}

// getAuditDetails returns a throwaway value for a request that is not audited.
func getAuditDetails(ctx context.Context) *auditDetails {
	if details, ok := ctx.Value(auditDetailsKey{}).(*auditDetails); ok {
		return details
	}
	return new(auditDetails)
}

// serveAudited calls next, and records the request if it is a user's write, is forbidden, or starts a stream.
// An unauthenticated request is not recorded, or anyone could push entries out of the log.
func serveAudited(
	w http.ResponseWriter, r *http.Request, recorder *audit.Recorder, rule accessRule, isAuthorized bool,
	next http.HandlerFunc,
) {
	caller := auth.CallerOf(r.Context())
	if !recorder.IsEnabled() || caller.Role == "" || caller.Role == auth.Master {
		next(w, r)
		return
	}
	if isAuthorized && rule.auditsStart && !auth.IsForwarded(r) {
		recorder.Record(newAuditEntry(r))
	}
	details, status := new(auditDetails), http.StatusOK
	captureStatus := func(writeHeader httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
		return func(code int) {
			status = code
			writeHeader(code)
		}
	}
	next(httpsnoop.Wrap(w, httpsnoop.Hooks{WriteHeader: captureStatus}),
		r.WithContext(context.WithValue(r.Context(), auditDetailsKey{}, details)))
	isWrite := r.Method != get && r.Method != head && !rule.auditsStart && !rule.isReadOnly
	if details.isRecordedByLeader || !isWrite && status != http.StatusForbidden {
		return
	}
	entry := newAuditEntry(r)
	entry.Status = status
	if details.change != nil {
		entry.Change, _ = json.Marshal(details.change) // plain data always encodes
	}
	recorder.Record(entry)
}

func newAuditEntry(r *http.Request) api.AuditEntry {
	caller, query := auth.CallerOf(r.Context()), r.URL.Query()
	return api.AuditEntry{
		Who: caller.Name, Role: caller.Role, From: auth.ClientAddr(r),
		Action: fmt.Sprintf("%s %.500s", r.Method, r.URL.Path),
		Query:  fmt.Sprintf("%.*s", mql.MaxQueryBytes, query.Get("criterion")),
		App:    fmt.Sprintf("%.300s", cmp.Or(query.Get("app"), query.Get("targetApp"))),
	}
}

type auditHandlers struct {
	store      *raftstore.Store
	recorder   *audit.Recorder
	membership *membership.Manager
	peers      *peerapi.Client
}

func (h *auditHandlers) recordWorkerEntries(r *request) (response, error) {
	var entries []api.AuditEntry
	if err := json.Unmarshal(r.body, &entries); err != nil {
		return response{}, newBadRequest("the body is not a list of audit entries: %v", err)
	}
	jobID := r.pathVar("id")
	if _, err := replica.GetLiveJob(h.store, jobID); errors.Is(err, raftstore.ErrJobEnded) {
		return response{}, err
	}
	h.recorder.RecordWorkerEntries(jobID, entries, time.Now().UTC())
	return response{status: http.StatusNoContent}, nil
}

func (h *auditHandlers) listLocalEntries(r *request) (response, error) {
	var query audit.Query
	if err := json.Unmarshal(r.body, &query); err != nil {
		return response{}, newBadRequest("the body is not an audit query: %v", err)
	}
	return respondOK(h.recorder.Read(r.Context(), query))
}

// listAllEntries merges the logs of the masters that respond. It needs no leader.
func (h *auditHandlers) listAllEntries(r *request) (response, error) {
	sinceMs, sinceErr := params.GetInt(r.Request, "since")
	limit, limitErr := params.GetInt(r.Request, "limit")
	if err := cmp.Or(sinceErr, limitErr); err != nil {
		return response{}, err
	}
	if limit > audit.MaxEntries {
		return response{}, newBadRequest(
			"limit: is over %d; read the files in the masters' data directories for more", audit.MaxEntries)
	}
	query := audit.Query{Since: time.UnixMilli(int64(sinceMs)), Limit: cmp.Or(limit, defaultAuditEntries)}
	ctx, cancel := context.WithTimeout(r.Context(), api.MaxWait)
	defer cancel()
	entries, err := h.recorder.Read(ctx, query)
	if err != nil {
		return response{}, err
	}
	var log api.AuditLog
	for _, peer := range h.membership.GetPeerHealth(ctx) {
		if peer.Problem == "" && peer.RaftID != h.store.Self().RaftID {
			peerEntries, err := h.peers.Post[[]api.AuditEntry](ctx, peer.HTTPAddr, peerapi.AuditPath, query)
			if err != nil {
				peer.Problem = err.Error()
			}
			entries = append(entries, peerEntries...)
		}
		if peer.Problem != "" {
			log.Missing = append(log.Missing, peer.NodeID+": "+peer.Problem)
		}
	}
	log.Entries = audit.Last(entries, query.Limit)
	for i, entry := range log.Entries {
		log.Entries[i].Change = security.MaskPlainSecrets(entry.Change)
	}
	return respondOK(log, nil)
}
