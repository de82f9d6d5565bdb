package httpapi

import (
	"context"
	"net/http"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
)

// Console is a web console that the master serves beside the API. Package console implements it.
type Console interface {
	// BuildRoutes returns the console's routes.
	BuildRoutes(backend ConsoleBackend) []ConsoleRoute
	// OwnsPath reports whether a path that no route matches is under the console's root.
	OwnsPath(path string) bool
	// WriteError renders an error for a browser.
	WriteError(w http.ResponseWriter, r *http.Request, status int, err error)
}

// ConsoleBackend is all that a console can do with its master.
type ConsoleBackend struct {
	// NewClient returns a client with only the rights of a request's caller. So the API's own routes check that
	// caller's limits, and record its changes.
	NewClient func(*http.Request) *api.Client
	// CheckToken returns nil if a token is valid and may read.
	CheckToken func(ctx context.Context, token string) error
}

// ConsoleRoute is a route of a console. Unless it is public, a GET needs a role that may read, and any other method a
// role that may submit.
type ConsoleRoute struct {
	Method, Path string
	IsPublic     bool
	Handler      http.HandlerFunc
}

func buildConsoleRoutes(cfg Config) (routes []route) {
	if cfg.Console == nil {
		return nil
	}
	backend := ConsoleBackend{NewClient: cfg.newCallerClient, CheckToken: cfg.Tokens.CheckReader}
	for _, rt := range cfg.Console.BuildRoutes(backend) {
		rule := consoleSubmitters
		if rt.IsPublic {
			rule = public
		} else if rt.Method == get {
			rule = consoleReaders
		}
		routes = append(routes, route{rt.Method, rt.Path, rule, rt.Handler})
	}
	return routes
}

// newCallerClient returns a client of this master that has only the rights of a request's caller.
func (cfg Config) newCallerClient(r *http.Request) *api.Client {
	return cfg.Self.As(cfg.Auth.OnBehalfOf(auth.CallerOf(r.Context()), auth.ClientAddr(r)))
}
