package streams

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/live"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// ServeQuery runs the query in the parameter "criterion" and sends its rows as
// server-sent events, with notices as comments. The headers come once
// publishers are matching the query.
func (g *Gateway) ServeQuery(w http.ResponseWriter, r *http.Request) {
	cfg, err := g.parseQueryConfig(r)
	if err != nil {
		g.cfg.WriteError(w, r, http.StatusBadRequest, err)
		return
	}
	if err := auth.CallerOf(r.Context()).CheckStreamAccess(cfg.App, cfg.Query.Streams()...); err != nil {
		g.cfg.WriteError(w, r, http.StatusForbidden, err)
		return
	}
	release, ok := g.acquireSlot(w, r, g.queries, "queries")
	if !ok {
		return
	}
	defer release()
	defer abortAfter(r.Context(), w)()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	out := &queryOutput{w: w}
	cfg.Notice = out.addNotice
	if isRequested, _ := parseStatusParam(r); isRequested {
		cfg.Status = func(c api.Completeness) { out.pending = appendStatus(out.pending, c) }
	}
	subscribeTimer := time.AfterFunc(subscribeTimeout, cancel)
	defer subscribeTimer.Stop()
	cfg.Subscribed = func(bool) {
		subscribeTimer.Stop()
		out.start()
	}
	_, err = live.Run(ctx, cfg, out)
	err = cmp.Or(auth.CheckRevocation(ctx), err)
	if err == nil && r.Context().Err() != nil { // if it is the client that has gone, nobody reads this
		err = errShuttingDown
	}
	refusal, refused := errors.AsType[*wire.Refusal](err)
	switch {
	case err == nil:
		out.start()
	case out.stream != nil:
		out.pending = wire.AppendError(out.pending, err)
	case refused:
		g.cfg.WriteError(w, r, refusal.Status, err)
	default:
		g.cfg.WriteError(w, r, http.StatusServiceUnavailable, err)
	}
	_ = out.Flush() // the client may have gone
}

// subscribeTimeout is how long a stream waits for a worker before it fails.
const subscribeTimeout = 6 * time.Second

func (g *Gateway) parseQueryConfig(r *http.Request) (cfg live.Config, err error) {
	params, err := parseQueryString(r)
	if err != nil {
		return cfg, err
	}
	cfg = live.Config{
		Discovery: g.cfg.Discovery, Auth: g.getCallerCredentials(r.Context()), MaxBytes: maxQueryBytes,
		App:      cmp.Or(params.Get("app"), params.Get("targetApp")),
		Instance: cmp.Or(params.Get("instance"), params.Get("targetInstance")),
	}
	if text := params.Get("duration"); text != "" {
		if cfg.Duration, err = time.ParseDuration(text); err != nil || cfg.Duration <= 0 {
			return cfg, fmt.Errorf("parameter duration is %.40q: write a period such as 30s", text)
		}
	}
	var eventsOnlyErr error
	_, statusErr := parseStatusParam(r)
	cfg.EventsOnly, eventsOnlyErr = wire.ParseBool(params.Get, "eventsOnly", false)
	if statusErr != nil || eventsOnlyErr != nil {
		return cfg, cmp.Or(statusErr, eventsOnlyErr)
	}
	if !params.Has("criterion") {
		return cfg, errors.New("parameter criterion is missing: pass an MQL query, URL-encoded")
	}
	if cfg.Query, err = mql.Parse(params.Get("criterion")); err != nil {
		return cfg, err
	}
	return cfg, cfg.Query.CheckLive()
}

func parseStatusParam(r *http.Request) (bool, error) {
	return wire.ParseBool(r.URL.Query().Get, "status", false)
}

func appendStatus(dst []byte, c api.Completeness) []byte {
	totals, _ := json.Marshal(c) // it holds only strings and finite numbers
	return wire.AppendStatus(dst, totals)
}

// ServeFields samples a stream for a second, and answers with its events' paths.
func (g *Gateway) ServeFields(w http.ResponseWriter, r *http.Request) {
	stream := mql.StreamName(cmp.Or(r.URL.Query().Get("stream"), mql.DefaultStream))
	cfg := live.Config{Discovery: g.cfg.Discovery, Auth: g.getCallerCredentials(r.Context()),
		App: r.URL.Query().Get("app"), Duration: time.Second, Notice: func(string) {}}
	if err := auth.CallerOf(r.Context()).CheckStreamAccess(cfg.App, stream); err != nil {
		g.cfg.WriteError(w, r, http.StatusForbidden, err)
		return
	}
	release, ok := g.acquireSlot(w, r, g.queries, "queries")
	if !ok {
		return
	}
	defer release()
	ctx, cancel := context.WithTimeout(r.Context(), subscribeTimeout)
	defer cancel()
	sample, _, err := live.SampleFields(ctx, cfg, stream)
	if err != nil {
		g.cfg.WriteError(w, r, http.StatusServiceUnavailable, err)
		return
	}
	defer abortAfter(ctx, w)()
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(sample) // it fails only when the client has gone
}

// ListPublishers lists the publishers of every Source Job.
func (g *Gateway) ListPublishers(ctx context.Context) ([]api.Publisher, error) {
	list, err := live.ListPublishers(ctx, g.cfg.Discovery, g.getCallerCredentials(ctx))
	if err != nil {
		return nil, api.Errorf(http.StatusServiceUnavailable, "%v", err)
	}
	return list, nil
}

// parseQueryString rejects what [url.URL.Query] would drop silently, such as a bare "%" or ";".
func parseQueryString(r *http.Request) (url.Values, error) {
	params, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, fmt.Errorf("the query string must be URL-encoded: %w", err)
	}
	return params, nil
}

// queryOutput buffers messages until the response has started, so that a failure
// to subscribe can still be an HTTP error.
type queryOutput struct {
	w       http.ResponseWriter
	stream  *wire.SSE
	pending []byte
	err     error
}

func (o *queryOutput) start() {
	if o.stream == nil {
		stream, err := wire.StartSSE(o.w)
		o.stream, o.err = &stream, err
	}
}

func (o *queryOutput) Row(row []byte) error {
	o.start()
	o.pending = wire.AppendData(o.pending, row)
	if len(o.pending) < wire.BatchBytes {
		return o.err
	}
	return o.Flush()
}

func (o *queryOutput) addNotice(text string) { o.pending = wire.AppendComment(o.pending, text) }

func (o *queryOutput) Flush() error {
	if o.stream != nil && o.err == nil && len(o.pending) > 0 {
		o.err, o.pending = o.stream.Write(o.pending, false), o.pending[:0]
	}
	return o.err
}
