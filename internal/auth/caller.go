package auth

import (
	"context"
	"fmt"
	"net/url"
	"slices"
)

// Role is what kind of thing a caller may do.
type Role string

// A token has one of the first four roles, and a certificate one of the next two.
const (
	Publish Role = "publish"
	Query   Role = "query"
	Submit  Role = "submit"
	Admin   Role = "admin"
	Worker  Role = "worker"
	Master  Role = "master"
	// Local is any process of the machine, where there are no certificates.
	Local Role = "local"
	// anonymous is the role of the zero Caller, who has presented no credential.
	anonymous Role = ""
)

// Access is the roles that may use a route, besides [Master] and [Local], which may use any.
type Access []Role

// The kinds of access.
var (
	// Public needs no credential at all.
	Public     = Access{anonymous}
	Anyone     = Access{Publish, Query, Submit, Admin, Worker}
	Publishers = Access{Publish, Admin}
	Readers    = Access{Query, Submit, Admin}
	Consumers  = Access{Query, Submit, Admin, Worker}
	Submitters = Access{Submit, Admin}
	Admins     = Access{Admin}
	Workers    = Access{Worker}
	Masters    = Access{Master}
)

// IsPublic reports whether a is [Public].
func (a Access) IsPublic() bool { return slices.Contains(a, anonymous) }

// Caller is who makes a request. The zero value may do nothing.
type Caller struct {
	Role Role
	// Name is a token's, or a worker's job id.
	Name string
	// Key is a token's SHA-256, or a job's UID.
	Key string
	// Cluster is a worker's, and Builtin its artifact if that is built in.
	Cluster, Builtin string
	Limits
}

func (c Caller) String() string {
	switch c.Role {
	case Worker:
		return "job " + c.Name
	case Master, Local:
		return string(c.Role)
	}
	return fmt.Sprintf("token %q", c.Name)
}

// PermissionDeniedError is the error of a known caller who may not do what it asks.
type PermissionDeniedError struct{ error }

func (c Caller) newDenial(format string, args ...any) error {
	return PermissionDeniedError{fmt.Errorf("%s %s", c, fmt.Sprintf(format, args...))}
}

// CheckAccess returns nil if the caller's role has an access, and otherwise a [PermissionDeniedError].
func (c Caller) CheckAccess(a Access) error {
	if c.Role == Master || c.Role == Local || a.IsPublic() || slices.Contains(a, c.Role) {
		return nil
	}
	return c.newDenial("has the role %s, and this needs %s", c.Role, a[0])
}

// CheckClusterAccess is CheckAccess for a cluster or its jobs.
func (c Caller) CheckClusterAccess(cluster string) error {
	if c.HasCluster(cluster) || c.Role == Worker && c.Cluster == cluster {
		return nil
	}
	return c.newDenial("is limited to %s, which leaves out the cluster %.200q", c.Scope(), cluster)
}

// CheckStreamAccess is CheckAccess for an application's events, of some streams. An empty app stands for all.
func (c Caller) CheckStreamAccess(app string, streams ...string) error {
	switch {
	case !c.HasApp(app) && len(c.Apps) == 0:
		return c.newDenial("is limited to %s, and names no application or stream", c.Scope())
	case !c.HasApp(app) && app == "":
		return c.newDenial("is limited to %s: name the application, with --app or the parameter app (targetApp at a worker)",
			c.Scope())
	case !c.HasApp(app):
		return c.newDenial("is limited to %s, which leaves out the application %.200q", c.Scope(), app)
	}
	for _, stream := range streams {
		if !c.HasStream(stream) {
			return c.newDenial("is limited to %s, which leaves out the stream %.200q", c.Scope(), stream)
		}
	}
	return nil
}

// CheckWorkerOf returns nil only for the workers of a job, or a caller that may do anything.
func (c Caller) CheckWorkerOf(jobID string) error {
	if c.Role == Master || c.Role == Local || c.Role == Worker && c.Name == jobID {
		return nil
	}
	return c.newDenial("is no worker of job %.200q", jobID)
}

const callerScheme = "mantid"

// URL is how a certificate names a caller, and how a master names one that it acts for.
func (c Caller) URL() *url.URL {
	values := url.Values{"app": c.Apps, "stream": c.Streams, "reads": c.Clusters}
	for key, value := range map[string]string{"name": c.Name, "key": c.Key, "cluster": c.Cluster, "builtin": c.Builtin} {
		if value != "" {
			values.Set(key, value)
		}
	}
	return &url.URL{Scheme: callerScheme, Host: string(c.Role), RawQuery: values.Encode()}
}

// parseCaller is the inverse of [Caller.URL].
func parseCaller(u *url.URL) (Caller, error) {
	v, err := url.ParseQuery(u.RawQuery)
	if err != nil || u.Scheme != callerScheme || !slices.Contains(Anyone, Role(u.Host)) && Role(u.Host) != Master {
		return Caller{}, fmt.Errorf("the URL %.200q names no Mantid caller", u)
	}
	return Caller{
		Role: Role(u.Host), Name: v.Get("name"), Key: v.Get("key"), Cluster: v.Get("cluster"), Builtin: v.Get("builtin"),
		Apps: v["app"], Streams: v["stream"], Clusters: v["reads"],
	}, nil
}

type callerKey struct{}

// WithCaller returns a context that carries a caller.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// CallerOf returns the caller of the request that ctx is from, or the zero Caller.
func CallerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}
