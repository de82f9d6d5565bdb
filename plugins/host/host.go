// Package host is the master's side of scaling plugins: it starts, calls and restarts them.
package host

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/backoff"
	"github.com/mantid-io/mantid/plugins"
	"github.com/mantid-io/mantid/plugins/internal/protocol"
)

const (
	// callTimeout lets a job whose plugin hangs miss no more than one evaluation.
	callTimeout = 800 * time.Millisecond
	// checkTimeout is how long a check waits for a plugin to start.
	checkTimeout = 3 * time.Second
	// maxRecommendedWorkers is above any plausible recommendation, even for a stage whose demand far exceeds its maximum.
	maxRecommendedWorkers = 100 * api.MaxStageWorkers
	checksumSuffix        = ".sha256"
)

// Host runs the plugins in a directory, each as a child process that it
// restarts after any fault. It is safe for concurrent use. A nil Host has no plugin.
type Host struct {
	dir    string
	log    *slog.Logger
	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup

	mu        sync.Mutex
	processes map[string]*process
}

// New starts every executable file in dir. One that is added later starts
// when a policy first names it. The caller calls Close. With no dir it returns nil.
func New(dir string, log *slog.Logger) (*Host, error) {
	if dir == "" {
		return nil, nil
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	h := &Host{dir: dir, log: log, processes: map[string]*process{}}
	names, err := h.listPluginNames()
	if err != nil {
		return nil, err
	}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	for _, name := range names {
		_, _ = h.getOrStartProcess(name) // it has just been listed
	}
	return h, nil
}

// Close ends the plugins, and waits for them.
func (h *Host) Close() {
	if h != nil {
		h.mu.Lock()
		h.cancel()
		h.mu.Unlock()
		h.wg.Wait()
	}
}

func (h *Host) listPluginNames() (names []string, err error) {
	entries, err := os.ReadDir(h.dir)
	for _, entry := range entries {
		name := entry.Name()
		info, err := os.Stat(filepath.Join(h.dir, name))
		if err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 && !strings.HasSuffix(name, checksumSuffix) &&
			!strings.HasPrefix(name, ".") {
			names = append(names, name)
		}
	}
	return names, err
}

func (h *Host) getOrStartProcess(name string) (*process, error) {
	if h == nil {
		return nil, errors.New("this master has no plugins; start every master with --plugin-dir")
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if p := h.processes[name]; p != nil {
		return p, nil
	}
	names, err := h.listPluginNames()
	if err != nil || h.ctx.Err() != nil {
		return nil, errors.Join(err, h.ctx.Err())
	} else if !slices.Contains(names, name) {
		if info, err := os.Stat(filepath.Join(h.dir, filepath.Base(name))); err == nil && info.Mode()&0o111 == 0 {
			return nil, fmt.Errorf("the file %q in the plugin directory is not executable; run chmod +x on it, or ship "+
				"it in a .tar.gz", name)
		}
		return nil, fmt.Errorf("the plugin directory has no executable file named %q; it has %q", name, names)
	}
	p := &process{path: filepath.Join(h.dir, name), log: h.log.With("plugin", name), downErr: errors.New("it is starting")}
	h.processes[name] = p
	h.wg.Go(func() { p.supervise(h.ctx) })
	return p, nil
}

// Check has a plugin validate a config. The error is an [*api.Error]: a 400 if there is no such plugin or it rejects
// the config, and a 424 if it is not running. A 503 would tell the client that its write may have been applied.
func (h *Host) Check(ctx context.Context, name string, config []byte) error {
	p, err := h.getOrStartProcess(name)
	if err != nil {
		return api.Errorf(http.StatusBadRequest, "%v", err)
	}
	retryCtx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	response, err := p.call(ctx, protocol.Request{Config: config})
	for retry := (backoff.Backoff{}); err != nil && retry.Wait(retryCtx); {
		response, err = p.call(ctx, protocol.Request{Config: config})
	}
	if err != nil {
		return api.Errorf(http.StatusFailedDependency, "the plugin cannot check its config, since %v; see the master's log",
			err)
	} else if response.Error != "" {
		return api.Errorf(http.StatusBadRequest, "the plugin refuses its config: %.500s", response.Error)
	}
	return nil
}

// Strategy returns a plugin's strategy for one stage. It fails at once for as long as the plugin is not running.
func (h *Host) Strategy(name string, config []byte) plugins.Strategy {
	return &remoteStrategy{h, name, protocol.Request{Instance: rand.Text(), Config: config}}
}

type remoteStrategy struct {
	host *Host
	name string
	protocol.Request
}

func (r *remoteStrategy) Decide(ctx context.Context, o *api.Observation) (plugins.Wish, error) {
	p, err := r.host.getOrStartProcess(r.name)
	if err != nil {
		return plugins.Wish{}, err
	}
	r.Observation = o
	response, err := p.call(ctx, r.Request)
	if err == nil && response.Error != "" {
		err = errors.New(response.Error)
	}
	return response.Wish, err
}

// Status is the state of one plugin.
type Status struct {
	Name    string
	Running bool
	// Faults counts the times that it failed to start, or had to be restarted.
	Faults int
}

// Statuses returns, in no order, the status of each plugin that the host has tried to start.
func (h *Host) Statuses() (all []Status) {
	if h == nil {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for name, p := range h.processes {
		p.mu.Lock()
		all = append(all, Status{name, p.current != nil, p.faultCount})
		p.mu.Unlock()
	}
	return all
}
