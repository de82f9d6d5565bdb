package httpapi

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/gorilla/mux"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/master/audit"
	"github.com/mantid-io/mantid/master/security"
	"github.com/mantid-io/mantid/raftstore"
)

// accessRule says who may use a route, and how its use is audited.
type accessRule struct {
	roles auth.Access
	// allowsAnyCluster skips the check of the cluster or job in the path against the caller's limits.
	allowsAnyCluster bool
	// requiresNoLimits rejects a token that has limits.
	requiresNoLimits bool
	// auditsStart records each request as it starts. Otherwise a user's writes are recorded as they end.
	auditsStart bool
	// isReadOnly marks a POST that changes nothing itself.
	isReadOnly bool
	// isConsole marks a route whose errors the console renders.
	isConsole bool
}

// isInternal reports whether a route is for masters or workers. Its authorized use is not audited.
func (r accessRule) isInternal() bool {
	return slices.Contains(r.roles, auth.Worker) || slices.Contains(r.roles, auth.Master)
}

// Where a request body names a cluster, or a response lists clusters, the handler checks the caller's limits.
var (
	public              = accessRule{roles: auth.Public}
	anyRole             = accessRule{roles: auth.Anyone, allowsAnyCluster: true}
	readers             = accessRule{roles: auth.Readers}
	auditedReaders      = accessRule{roles: auth.Readers, auditsStart: true}
	submitters          = accessRule{roles: auth.Submitters}
	dryRunSubmitters    = accessRule{roles: auth.Submitters, isReadOnly: true}
	auditedSubmitters   = accessRule{roles: auth.Submitters, auditsStart: true}
	unlimitedSubmitters = accessRule{roles: auth.Submitters, requiresNoLimits: true}
	admins              = accessRule{roles: auth.Admins}
	auditedAdmins       = accessRule{roles: auth.Admins, auditsStart: true}
	ownWorkers          = accessRule{roles: auth.Workers}
	anyWorker           = accessRule{roles: auth.Workers, allowsAnyCluster: true}
	masters             = accessRule{roles: auth.Masters}
	consoleReaders      = accessRule{roles: auth.Readers, allowsAnyCluster: true, isConsole: true}
	consoleSubmitters   = accessRule{roles: auth.Submitters, allowsAnyCluster: true, isReadOnly: true, isConsole: true}
)

// authorizer is the middleware that authenticates a request, applies its route's rule, and audits it.
type authorizer struct {
	store     *raftstore.Store
	tokens    *security.TokenCache
	recorder  *audit.Recorder
	responder *responder
	console   Console
}

func (a *authorizer) authorize(rt route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r, release, err := a.checkAccess(r, rt.rule)
		defer release()
		// Every worker keeps a blocking query open under this frame, and a shallow stack halves its memory.
		if err == nil && rt.rule.isInternal() {
			rt.handler(w, r)
		} else {
			a.serveOrDeny(w, r, rt, err)
		}
	}
}

// checkAccess returns r with its caller, and a function that must be called when the request ends.
func (a *authorizer) checkAccess(r *http.Request, rule accessRule) (_ *http.Request, release func(), err error) {
	r, release, err = auth.Authorize(r, rule.roles, a.tokens.NewFinder(isForwarded(r)))
	if err == nil {
		err = a.checkLimits(rule, auth.CallerOf(r.Context()), mux.Vars(r))
	}
	return r, release, err
}

// serveOrDeny calls the route's handler or, if accessErr is not nil, responds with that error.
func (a *authorizer) serveOrDeny(w http.ResponseWriter, r *http.Request, rt route, accessErr error) {
	serveAudited(w, r, a.recorder, rt.rule, accessErr == nil, func(w http.ResponseWriter, r *http.Request) {
		switch status := cmp.Or(getStatus(accessErr), http.StatusUnauthorized); {
		case accessErr == nil:
			rt.handler(w, r)
		case rt.rule.isConsole:
			a.console.WriteError(w, r, status, accessErr)
		default:
			a.responder.writeError(w, r, status, accessErr)
		}
	})
}

// checkLimits checks a caller, whose role is allowed, against the job and the cluster in a route's path.
func (a *authorizer) checkLimits(rule accessRule, caller auth.Caller, pathVars map[string]string) error {
	jobID, clusterName := pathVars["id"], pathVars["name"]
	switch {
	case rule.requiresNoLimits && caller.Limited():
		return api.Errorf(http.StatusForbidden,
			"%s is limited to %s, and artifacts belong to no one cluster", caller, caller.Scope())
	case rule.allowsAnyCluster || rule.roles.IsPublic():
		return nil
	case caller.Role == auth.Worker:
		return cmp.Or(caller.CheckWorkerOf(jobID), a.checkJobUID(caller))
	case jobID != "":
		jobCluster, _, _ := api.SplitJobID(jobID)
		if err := caller.CheckClusterAccess(cmp.Or(jobCluster, jobID)); err != nil || clusterName == "" {
			return err
		}
	case clusterName == "":
		return nil
	}
	return caller.CheckClusterAccess(clusterName)
}

// checkJobUID rejects the workers of a job whose id another job has now, as after a loss of state.
func (a *authorizer) checkJobUID(caller auth.Caller) (err error) {
	a.store.View(func(s *raftstore.State) {
		if job := s.Jobs[caller.Name]; job != nil && job.UID != caller.Key {
			err = api.Errorf(http.StatusNotFound, "the certificate is that of an earlier job with the id %s", caller.Name)
		}
	})
	return err
}
