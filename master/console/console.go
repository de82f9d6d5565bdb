// Package console is the web console. It holds no state and has no rights of its
// own: it renders each page from API calls that it makes as the signed-in user.
//
// Templates render the pages. The modules in static/ refresh them, send their
// forms, and draw what streams.
package console

import (
	"cmp"
	"context"
	"embed"
	"net/http"
	"strings"

	"github.com/gorilla/mux"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/master/httpapi"
)

// Root is the path that the console is under.
const Root = "/ui"

//go:embed pages static
var files embed.FS

// Links lead to Nomad's and Consul's own pages. A nil function, or an empty result, gives no link.
type Links struct {
	Allocation func(id string) string
	Service    func(ctx context.Context, name string) string
}

// New returns a console for master.Config.
func New(links Links) httpapi.Console { return console{links: links} }

type console struct {
	links   Links
	backend httpapi.ConsoleBackend
}

func (console) OwnsPath(path string) bool { return strings.HasPrefix(path, Root+"/") }

func (console) WriteError(w http.ResponseWriter, r *http.Request, status int, err error) {
	writeError(w, r, status, err)
}

func (c console) BuildRoutes(backend httpapi.ConsoleBackend) []httpapi.ConsoleRoute {
	c.backend = backend
	const job, cluster = Root + "/jobs/{id}", Root + "/clusters/{name}"
	get := func(path, name string, load loader) httpapi.ConsoleRoute {
		return httpapi.ConsoleRoute{Method: http.MethodGet, Path: path, Handler: c.servePage(name, load)}
	}
	post := func(path string, do action) httpapi.ConsoleRoute {
		return httpapi.ConsoleRoute{Method: http.MethodPost, Path: path, Handler: c.serveAction(do)}
	}
	home := http.RedirectHandler(Root, http.StatusFound).ServeHTTP
	return []httpapi.ConsoleRoute{
		{Method: http.MethodGet, Path: "/", IsPublic: true, Handler: home},
		{Method: http.MethodGet, Path: Root + "/", IsPublic: true, Handler: home},
		{Method: http.MethodGet, Path: Root + "/static/{file}", IsPublic: true, Handler: serveStatic},
		{Method: http.MethodPost, Path: Root + "/session", IsPublic: true, Handler: c.signIn},
		{Method: http.MethodDelete, Path: Root + "/session", IsPublic: true, Handler: signOut},

		get(Root, "overview", showOverview),
		get(Root+"/query", "query", showQuery),
		post(Root+"/query/save", saveQuery),

		get(Root+"/jobs", "jobs", showJobs),
		get(job, "job", c.showJob),
		get(job+"/output", "job-output", c.showJob),
		get(job+"/logs", "job-logs", c.showJob),
		get(job+"/scaling", "job-scaling", c.showScaling),
		post(job+"/stop", stopJob),
		post(job+"/restart", restartWorker),
		post(job+"/scale", scaleStage),
		post(job+"/unpin", unpinStage),
		post(job+"/policy", setPolicy),

		get(Root+"/clusters", "clusters", showClusters),
		get(Root+"/new-cluster", "cluster-edit", newCluster),
		post(Root+"/clusters", storeCluster),
		get(cluster, "cluster", showCluster),
		get(cluster+"/edit", "cluster-edit", editCluster),
		post(cluster, storeCluster),
		post(cluster+"/submit", submitJob),
		post(cluster+"/quick-update", quickUpdate),
		post(cluster+"/rollback", rollBack),
		post(cluster+"/enabled", setEnabled),
	}
}

// request is an HTTP request, with an API client for its caller.
type request struct {
	*http.Request
	api *api.Client
}

func (v request) pathVar(name string) string { return mux.Vars(v.Request)[name] }

// user returns the value for the field "user" of API requests.
func (v request) user() string { return cmp.Or(auth.CallerOf(v.Context()).Name, "console") }
