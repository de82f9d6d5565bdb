package broker

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/mql"
)

// maxAuditedNameLength bounds a name in an audit entry, which is written before the name is validated.
const maxAuditedNameLength = 300

// accessPolicy checks consumers and publishers against their callers' roles and limits.
type accessPolicy struct {
	cluster     string
	isJobOutput bool
	audit       func(api.AuditEntry) // may be nil
}

// authorizeConsumer refuses a subscription that the caller of r may not make. It audits a user's request, and a
// worker's if that is denied, unless a master has forwarded it and so has audited it already.
func (a accessPolicy) authorizeConsumer(r *http.Request, requested wire.Subscription) *wire.Refusal {
	caller := auth.CallerOf(r.Context())
	err := caller.CheckAccess(auth.Consumers)
	switch {
	case err != nil || !caller.Limited():
	case a.isJobOutput:
		err = caller.CheckClusterAccess(a.cluster)
	default:
		query, parseErr := mql.Parse(requested.Query)
		if parseErr != nil {
			return newRefusal(http.StatusBadRequest, "%v", parseErr)
		}
		err = caller.CheckStreamAccess(requested.App, query.Streams()...)
	}
	if a.audit != nil && !auth.IsForwarded(r) && (caller.Role != auth.Worker || err != nil) {
		entry := workerapi.NewAuditEntry(r, "subscribe", err)
		entry.Query = truncate(requested.Query, mql.MaxQueryBytes)
		entry.App = truncate(requested.App, maxAuditedNameLength)
		entry.ClientID = truncate(requested.ClientID, maxAuditedNameLength)
		a.audit(entry)
	}
	return toForbidden(err)
}

// authorizePublisher refuses a publisher that the caller of r may not be. It audits only a denial.
func (a accessPolicy) authorizePublisher(r *http.Request, identity wire.Publisher) *wire.Refusal {
	caller := auth.CallerOf(r.Context())
	err := cmp.Or(caller.CheckAccess(auth.Publishers), caller.CheckStreamAccess(identity.App))
	if err != nil && a.audit != nil {
		entry := workerapi.NewAuditEntry(r, "publish", err)
		entry.App = truncate(identity.App, maxAuditedNameLength)
		a.audit(entry)
	}
	return toForbidden(err)
}

func truncate(text string, maxRunes int) string { return fmt.Sprintf("%.*s", maxRunes, text) }

// toForbidden returns nil if err is nil.
func toForbidden(err error) *wire.Refusal {
	if err == nil {
		return nil
	}
	return &wire.Refusal{Status: http.StatusForbidden, Reason: err.Error()}
}

// filterVisible returns the publishers, and the streams of each, that are within the limits of caller.
func filterVisible(caller auth.Caller, publishers []api.Publisher) []api.Publisher {
	visible := []api.Publisher{}
	for _, p := range publishers {
		hasStreams := len(p.Streams) > 0
		p.Streams = slices.DeleteFunc(slices.Clone(p.Streams), func(name string) bool { return !caller.HasStream(name) })
		if caller.HasApp(p.App) && (!hasStreams || len(p.Streams) > 0) {
			visible = append(visible, p)
		}
	}
	return visible
}
