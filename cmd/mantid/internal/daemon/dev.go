package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/cmd/mantid/internal/builtin"
	"github.com/mantid-io/mantid/cmd/mantid/internal/local"
	"github.com/mantid-io/mantid/jobspecs"
	"github.com/mantid-io/mantid/master"
	"github.com/mantid-io/mantid/master/artifacts"
	"github.com/mantid-io/mantid/master/audit"
	"github.com/mantid-io/mantid/master/console"
	"github.com/mantid-io/mantid/plugins/host"
	"github.com/mantid-io/mantid/raftstore"
)

const devStartTimeout = 30 * time.Second

// DevConfig holds the settings of `mantid dev`.
type DevConfig struct {
	HTTPAddr string
	// DataDir keeps clusters, jobs and artifacts between runs. If it is empty,
	// only artifacts and the audit log are written, to a temporary directory.
	DataDir string
	Tuning
	// WorkerArgs start a worker of a built-in job, given to this binary.
	WorkerArgs []string
	// Stderr gets the workers' logs.
	Stderr io.Writer
	Log    *slog.Logger
	// Ready is called once PublishSource serves, with the master's URL and a client
	// for it. It may run until ctx ends. An error from it stops everything.
	Ready func(ctx context.Context, url string, client *api.Client) error
}

// Dev runs one master, its workers as child processes, and the PublishSource
// job, until ctx ends. It returns once every worker has exited.
func Dev(ctx context.Context, cfg DevConfig) error {
	m := master.Config{CheckBuiltin: builtin.Check, Console: console.New(console.Links{}), Log: cfg.Log}
	if err := cfg.apply(&m); err != nil {
		return err
	}
	if m.Java != nil {
		defer m.Java.Close()
	}
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	l, err := listen(m.Auth, cfg.HTTPAddr)
	if err != nil {
		return err
	}
	defer l.Close()
	url := m.Auth.URL(l.Addr().String())
	client, err := api.NewClientAs(m.Auth, url)
	if err != nil {
		return err
	}
	defer client.Close()
	replica, dir := raftstore.Config{NodeID: "dev"}, filepath.Join(os.TempDir(), "mantid-dev-"+rand.Text())
	if cfg.DataDir != "" {
		dir = filepath.Join(cfg.DataDir, "dev") // never a real master's log
		replica.Dir = dir
	} else {
		defer os.RemoveAll(dir)
	}
	files := artifacts.Config{InPlace: true, Dir: filepath.Join(dir, "artifacts")}
	m.Audit = audit.Open(filepath.Join(dir, "audit"))
	defer m.Audit.Close()
	if m.Plugins, err = host.New(cfg.PluginDir, cfg.Log); err != nil {
		return fmt.Errorf("--plugin-dir: %w", err)
	}
	defer m.Plugins.Close()
	if err := openState(&m, l, replica, files); err != nil {
		return err
	}
	scheduler := local.New(local.Config{
		Builtin: append([]string{binary}, cfg.WorkerArgs...), Install: m.Artifacts.Install, Credential: m.IssueCredential,
		Env: []string{"MANTID_ADDR=" + url}, Stderr: cfg.Stderr,
	})
	defer scheduler.Close()
	m.Scheduler = scheduler

	group, running := errgroup.WithContext(ctx)
	startTime := time.Now()
	group.Go(func() error { return errors.Join(master.Serve(running, l, m), m.Store.Close()) })
	group.Go(func() error {
		if err := startPublishSource(running, client, startTime); err != nil && running.Err() == nil {
			return fmt.Errorf("start %s: %w", api.DefaultSourceCluster, err)
		} else if err == nil {
			return cfg.Ready(running, url, client)
		}
		return nil
	})
	return group.Wait()
}

// startPublishSource waits for a worker that registered since startTime; the state
// may still list those of an earlier run.
func startPublishSource(ctx context.Context, client *api.Client, startTime time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, devStartTimeout)
	defer cancel()
	if err := ensurePublishSource(ctx, client); err != nil {
		return err
	}
	for {
		jobs, err := client.Jobs(ctx, api.JobFilter{Cluster: api.DefaultSourceCluster})
		if err != nil {
			return err
		}
		var messages []string
		for _, job := range jobs {
			if slices.ContainsFunc(job.Workers, func(w api.Worker) bool { return w.StartedAt >= startTime.UnixMilli() }) {
				return nil
			}
			messages = append(messages, job.Messages...)
		}
		// A worker is listed before it has started, so no change of the list marks that.
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("no worker started (%s): %w", strings.Join(messages, "; "), ctx.Err())
		}
	}
}

// ensurePublishSource creates the cluster with one worker, or makes sure that the
// one kept from an earlier run asks for a job.
func ensurePublishSource(ctx context.Context, client *api.Client) error {
	var def api.ClusterDefinition
	if _, err := api.Decode(jobspecs.PublishSource, &def); err != nil {
		return err
	}
	stages := def.JobDefinition.SchedulingInfo.Stages
	stage := stages[1]
	stage.NumberOfInstances = 1
	stages[1] = stage
	if _, err := client.CreateCluster(ctx, def); api.StatusOf(err) != http.StatusConflict {
		return err
	}
	existing, err := client.Cluster(ctx, api.DefaultSourceCluster)
	if err != nil || existing.SLA.Min > 0 {
		return err
	}
	return client.SetSLA(ctx, api.SLARequest{Name: existing.Name, Min: 1, Max: max(existing.SLA.Max, 1)})
}
