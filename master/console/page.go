package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/mux"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
)

// contentSecurityPolicy lets a page load nothing from elsewhere, and run no script but ours, whatever text gets into
// it.
const contentSecurityPolicy = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types refresh"

// loader returns a page's title, and what its template shows.
type loader func(request) (title string, data any, err error)

// templateData is what every template gets.
type templateData struct {
	Page, Title, Theme string
	Caller             auth.Caller
	Data               any
}

// Section is the part of the navigation that the page belongs to.
func (f templateData) Section() string {
	first, _, _ := strings.Cut(f.Page, "-")
	return strings.TrimSuffix(first, "s")
}

// MayWrite says whether to show the controls that change things.
func (f templateData) MayWrite() bool { return f.Caller.CheckAccess(auth.Submitters) == nil }

var templates = sync.OnceValue(func() map[string]*template.Template {
	byName := map[string]*template.Template{}
	pages, _ := fs.Glob(files, "pages/*.html") // the pattern is well formed
	for _, file := range pages {
		byName[strings.TrimSuffix(path.Base(file), ".html")] = template.Must(template.New("").Funcs(functions).ParseFS(files,
			"pages/parts/*.html", file))
	}
	return byName
})

func (c console) servePage(name string, load loader) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		title, data, err := load(request{r, c.backend.NewClient(r)})
		if err != nil {
			writeError(w, r, cmp.Or(api.StatusOf(err), http.StatusServiceUnavailable), err)
			return
		}
		render(w, r, http.StatusOK, templateData{Page: name, Title: title, Data: data})
	}
}

// writeError responds to a GET with an error page, or with the sign-in page. Any other request gets JSON.
func writeError(w http.ResponseWriter, r *http.Request, status int, err error) {
	switch {
	case r.Method != http.MethodGet:
		stale, _ := errors.AsType[staleError](err)
		writeResult(w, status, actionResult{Error: relabelError(err.Error()), Base: stale.base})
	case status == http.StatusUnauthorized:
		why := ""
		if _, absent := r.Cookie(auth.Cookie); absent == nil {
			why = err.Error()
		}
		render(w, r, status, templateData{Page: "sign-in", Title: "Sign in", Data: why})
	default:
		render(w, r, status, templateData{Page: "error", Title: http.StatusText(status), Data: err.Error()})
	}
}

func render(w http.ResponseWriter, r *http.Request, status int, f templateData) {
	if theme, err := r.Cookie("mantid-theme"); err == nil {
		f.Theme = theme.Value
	}
	f.Caller = auth.CallerOf(r.Context())
	var page bytes.Buffer
	if err := templates()[f.Page].ExecuteTemplate(&page, "layout", f); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	for name, value := range map[string]string{
		"Content-Type": "text/html; charset=utf-8", "Content-Security-Policy": contentSecurityPolicy,
		"Cache-Control":          "no-store",
		"X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin", // a query is in the address
	} {
		w.Header().Set(name, value)
	}
	w.WriteHeader(status)
	_, _ = page.WriteTo(w) // it fails only when the browser has gone
}

func serveStatic(w http.ResponseWriter, r *http.Request) {
	name := mux.Vars(r)["file"]
	data, err := files.ReadFile("static/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("ETag", fmt.Sprintf(`"%.8x"`, sha256.Sum256(data)))
	w.Header().Set("Cache-Control", "no-cache")
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(data))
}
