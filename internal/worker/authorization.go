package worker

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// jobCheckInterval is how often the masters are asked whether a job that reads from this one is still live.
const jobCheckInterval = 15 * time.Second

// routeAccess says who may use each path of a worker. Any other path has the access of "/". A service then checks the
// request against the caller's limits.
var routeAccess = map[string]auth.Access{
	"/healthz":             auth.Public,
	"/metrics":             auth.Anyone,
	"/":                    auth.Consumers,
	wire.Path:              auth.Anyone,
	wire.PublishersPath:    auth.Readers,
	wire.SubscriptionsPath: auth.Workers,
	wire.ClientsPath:       auth.Workers,
	wire.SenderPath:        auth.Workers,
}

// withAuthorization serves next to the callers that [routeAccess] admits.
func (w *worker) withAuthorization(next http.Handler) http.Handler {
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		roles, isListed := routeAccess[r.URL.Path]
		if !isListed {
			roles = routeAccess["/"]
		}
		r, done, err := auth.Authorize(r, roles, w.access.findToken)
		defer done()
		caller := auth.CallerOf(r.Context())
		if err == nil && caller.Role == auth.Worker && caller.Key != w.access.certificates.Load().Self.Key {
			ctx, revoke := context.WithCancelCause(r.Context())
			var wg sync.WaitGroup
			defer wg.Wait()
			defer revoke(nil)
			r = r.WithContext(ctx)
			if r.URL.Path == wire.SenderPath {
				err = auth.NewRevocationError(fmt.Errorf("%s is no part of this job", caller))
			} else {
				err = w.checkCallerJob(ctx, caller)
			}
			wg.Go(func() {
				for sleep(ctx, jobCheckInterval) {
					if err := w.checkCallerJob(ctx, caller); err != nil {
						revoke(err)
					}
				}
			})
		}
		if auth.Status(err) == http.StatusForbidden {
			w.Audit(workerapi.NewAuditEntry(r, fmt.Sprintf("%s %.60s", r.Method, r.URL.Path), err))
		}
		if err != nil {
			wire.WriteAuthError(rw, err)
			return
		}
		next.ServeHTTP(rw, r)
	})
}

// checkCallerJob refuses another job once the masters report that it has ended. While they are unreachable, events must
// still flow.
func (w *worker) checkCallerJob(ctx context.Context, job auth.Caller) error {
	if client := w.getClient(); client != nil && w.isConnected.Load() {
		err := workerapi.NewClient(client).CheckJobIsLive(ctx, job.Name, job.Key)
		if api.StatusOf(err) == http.StatusGone {
			return auth.NewRevocationError(err)
		}
	}
	return nil
}
