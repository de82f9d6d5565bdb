package httpapi

import (
	"slices"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/master/artifacts"
)

// The paths and limits that the tests of a running master need.
const (
	JavaDiscoveryPath = javaDiscoveryPath
	StreamMapPath     = streamMapPath
	MaxBodyBytes      = maxBodyBytes
)

// RouteInfo describes a route.
type RouteInfo struct {
	Method, Path  string
	AllowsWorkers bool
}

// ListRoutes returns the routes of a master with a console, which may be nil.
func ListRoutes(console Console) (routes []RouteInfo) {
	cfg := Config{Artifacts: artifacts.NewReplicator(new(artifacts.Store), nil, nil, nil), Console: console}
	for _, rt := range buildRoutes(cfg, new(responder)) {
		routes = append(routes, RouteInfo{rt.method, rt.path, slices.Contains(rt.rule.roles, auth.Worker)})
	}
	return routes
}
