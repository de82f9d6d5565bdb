package api

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// AuditEntry is a line of the audit log: a change, a reading of events or state, or a refusal.
type AuditEntry struct {
	Time time.Time `json:"time"`
	// Who is a token's name, a job's id or "local", and From the address that the request came from.
	Who  string `json:"who"`
	Role Role   `json:"role"`
	From string `json:"from"`
	// Action is "METHOD PATH", or "subscribe" or "publish" for a connection made straight to a worker.
	Action string `json:"action"`
	// Query, App and ClientID are a subscription's.
	Query    string `json:"query,omitempty"`
	App      string `json:"app,omitempty"`
	ClientID string `json:"clientId,omitempty"`
	// Change is the command that went into the masters' log, with its secrets sealed.
	Change json.RawMessage `json:"change,omitempty"`
	// Status is the reply's. It is 0 for a stream, which is recorded as it begins.
	Status int `json:"status,omitempty"`
	// Master is the master that recorded the entry. If Via is set, a worker of that job reported it.
	Master string `json:"master"`
	Via    string `json:"via,omitempty"`
}

// AuditLog is the masters' entries, oldest first.
type AuditLog struct {
	Entries []AuditEntry `json:"entries"`
	// Missing says which masters' entries are absent, and why.
	Missing []string `json:"missing,omitempty"`
}

// AuditLog returns the last entries, up to limit, that were made since a time.
func (c *Client) AuditLog(ctx context.Context, since time.Time, limit int) (AuditLog, error) {
	query := url.Values{"since": {strconv.FormatInt(max(since.UnixMilli(), 0), 10)}, "limit": {strconv.Itoa(limit)}}
	return c.callWithWait[AuditLog](ctx, MaxWait, http.MethodGet, "/api/v1/audit?"+query.Encode(), nil)
}
