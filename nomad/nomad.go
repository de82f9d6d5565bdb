// Package nomad runs Mantid's jobs on Nomad. A job is a Nomad job, a stage is a
// task group, and a worker is an allocation. It touches only the Nomad jobs that
// carry its installation's id.
package nomad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// The defaults of [Config.Driver] and [Config.MHzPerCore].
const (
	DefaultDriver     = "exec"
	DefaultMHzPerCore = 2000
)

// Config says how jobs are laid out in Nomad. The usual NOMAD_* variables
// supply the token, namespace, region and TLS settings.
type Config struct {
	// Addr is Nomad's URL. Empty means NOMAD_ADDR, or the local agent.
	Addr         string
	Installation string
	Driver       string // exec or raw_exec
	MHzPerCore   int
	// Platform is the GOOS/GOARCH of workers' binaries. Empty means this process's.
	Platform string
	// ConsulDatacenter returns the datacenter that discovery queries. If it is nil or returns "", a job may run in any.
	ConsulDatacenter func(context.Context) string
	// ArtifactURL is a base URL that reaches any master. If it is empty, workers
	// fetch their binary from the SelfURL of the master that last adopted their job.
	ArtifactURL string
	// SelfURL is this master's base URL.
	SelfURL string
	// Masters returns the HOST:PORT of each master. If it is nil, there is one at the default address.
	Masters func() []string
	// Secured says that masters and workers speak TLS.
	Secured bool
	// Credential returns a job's [workerapi.EnvCredential]. If it is nil, jobs have none.
	Credential func(jobID string) (string, error)
	// Grant returns the token that authorizes the download of an artifact. It is required if Secured is set.
	Grant func(sha256 string) string
}

// agent is the Nomad agent that is called, and the namespace of the calls.
type agent struct {
	client    *nomadapi.Client
	namespace string
}

// Scheduler implements the master's Scheduler interface on Nomad. The interface documents the contracts.
type Scheduler struct {
	agent
	cfg     Config
	builder jobBuilder
	logs    logReader
	confirm func(context.Context) error // nil if there is no other master

	capacity capacityCache
	plans    semaphore

	mu     sync.Mutex
	counts map[string]jobCounts // by Nomad id; saves a request for each job in each observation
	// ids has the ids of the jobs seen or launched, by Nomad id.
	ids sync.Map
}

// New checks cfg and returns a scheduler. It makes no connection.
func New(cfg Config) (*Scheduler, error) {
	cfg.Installation = cmp.Or(cfg.Installation, discovery.DefaultInstallation)
	cfg.Driver = cmp.Or(cfg.Driver, DefaultDriver)
	cfg.MHzPerCore = cmp.Or(cfg.MHzPerCore, DefaultMHzPerCore)
	cfg.Platform = cmp.Or(cfg.Platform, runtime.GOOS+"/"+runtime.GOARCH)
	if err := discovery.ValidateInstallation(cfg.Installation); err != nil {
		return nil, err
	}
	if cfg.Driver != "exec" && cfg.Driver != "raw_exec" {
		return nil, fmt.Errorf("driver %q: use exec or raw_exec", cfg.Driver)
	}
	if cfg.MHzPerCore < 0 {
		return nil, fmt.Errorf("%d MHz per core: use a positive number", cfg.MHzPerCore)
	}
	var err error
	if cfg.ArtifactURL != "" {
		if cfg.ArtifactURL, err = api.BaseURL(cfg.ArtifactURL); err != nil {
			return nil, fmt.Errorf("artifact URL: %w", err)
		}
	}
	conf := nomadapi.DefaultConfig()
	conf.Address = cmp.Or(cfg.Addr, conf.Address)
	client, err := nomadapi.NewClient(conf)
	if err != nil {
		return nil, fmt.Errorf("check the NOMAD_* variables: %w", err)
	}
	nomadAgent := agent{client, cmp.Or(conf.Namespace, nomadapi.DefaultNamespace)}
	return &Scheduler{
		agent:   nomadAgent,
		cfg:     cfg,
		builder: jobBuilder{cfg, nomadAgent.namespace},
		logs:    newLogReader(nomadAgent),
		plans:   make(semaphore, maxPlans),
		counts:  map[string]jobCounts{},
	}, nil
}

// Close releases idle connections.
func (s *Scheduler) Close() { s.client.Close() }

func newQueryOptions(ctx context.Context) *nomadapi.QueryOptions {
	return new(nomadapi.QueryOptions).WithContext(ctx)
}

func newWriteOptions(ctx context.Context) *nomadapi.WriteOptions {
	return new(nomadapi.WriteOptions).WithContext(ctx)
}

// wrapError adds to err the operation that failed, Nomad's address, and any known remedy. It returns nil if err is nil.
func (a agent) wrapError(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	what := fmt.Sprintf(format, args...)
	if isForbidden(err) {
		err = fmt.Errorf("%w; NOMAD_TOKEN needs %s in the namespace %q (see jobspecs/acl/nomad-masters.policy.hcl)",
			err, getRequiredCapability(what), a.namespace)
	} else if strings.Contains(err.Error(), "nonexistent namespace") {
		err = fmt.Errorf("%w; create it with `nomad namespace apply %s`", err, a.namespace)
	}
	return fmt.Errorf("%s in Nomad at %s: %w", what, a.client.Address(), err)
}

func hasStatus(err error, status int) bool {
	reply, ok := errors.AsType[nomadapi.UnexpectedResponseError](err)
	return ok && reply.StatusCode() == status
}

func isNotFound(err error) bool  { return hasStatus(err, http.StatusNotFound) }
func isForbidden(err error) bool { return hasStatus(err, http.StatusForbidden) }

// Launch registers a job.
func (s *Scheduler) Launch(ctx context.Context, spec scheduler.JobSpec, revision uint64) error {
	if err := s.Adopt(ctx, spec.ID); err != nil {
		return err
	}
	_, known := s.ids.LoadOrStore(s.builder.nomadID(spec.ID), spec.ID)
	job, err := s.buildConstrainedJob(ctx, spec)
	if err == nil {
		_, _, err = s.client.Jobs().EnforceRegister(job, revision, newWriteOptions(ctx))
	}
	if err != nil && !known {
		s.ids.Delete(s.builder.nomadID(spec.ID)) // if it was registered after all, the next observation finds it
	}
	return s.wrapError(err, "register job %s", spec.ID)
}

// Adopt points the job's variable at the present masters, and gives it a fresh credential.
func (s *Scheduler) Adopt(ctx context.Context, jobID string) (err error) {
	items := nomadapi.VariableItems{
		urlItem: cmp.Or(s.cfg.ArtifactURL, s.cfg.SelfURL), workerapi.MastersItem: s.builder.joinMasters(),
		credentialItem: workerapi.Credential{}.Encode(),
	}
	if s.cfg.Credential != nil {
		if items[credentialItem], err = s.cfg.Credential(jobID); err != nil {
			return err
		}
	}
	return s.wrapError(s.putVariable(ctx, &nomadapi.Variable{Path: s.builder.variablePath(jobID), Items: items}),
		"write the variable %s", s.builder.variablePath(jobID))
}

// Scale sets a task group's count. The reason shows among the job's scaling events.
func (s *Scheduler) Scale(ctx context.Context, r scheduler.Resize) error {
	count := new(int64(r.Count))
	if rebalanced, err := s.rebalance(ctx, r); err != nil {
		return s.wrapError(err, "scale stage %d of job %s to %d", r.Stage, r.JobID, r.Count)
	} else if rebalanced {
		count, r.Revision = nil, 0 // only the event is left to record
	}
	_, _, err := s.client.Jobs().ScaleWithRequest(s.builder.nomadID(r.JobID), &nomadapi.ScalingRequest{
		Count:          count,
		Target:         map[string]string{"Job": s.builder.nomadID(r.JobID), "Group": groupName(r.Stage)},
		Message:        "Mantid: " + r.Reason,
		JobModifyIndex: r.Revision,
	}, newWriteOptions(ctx))
	return s.wrapError(err, "scale stage %d of job %s to %d", r.Stage, r.JobID, r.Count)
}

// Replace stops an allocation, which Nomad then replaces.
func (s *Scheduler) Replace(ctx context.Context, jobID, allocID string) error {
	alloc, _, err := s.client.Allocations().Info(allocID, newQueryOptions(ctx))
	isLive := err == nil && !alloc.ServerTerminalStatus() && !alloc.ClientTerminalStatus()
	if isLive && alloc.JobID == s.builder.nomadID(jobID) {
		_, err = s.client.Allocations().Stop(alloc, newQueryOptions(ctx))
	}
	if isNotFound(err) {
		return nil
	}
	return s.wrapError(err, "stop allocation %s of job %s", allocID, jobID)
}

// Stop deregisters a job without purging it, so its logs last until Nomad collects them. The variable is deleted first,
// since nothing is retried once the job shows as stopped.
func (s *Scheduler) Stop(ctx context.Context, jobID string) error {
	return s.deregister(ctx, jobID, false)
}

// Purge removes a job from Nomad, after which its logs cannot be read.
func (s *Scheduler) Purge(ctx context.Context, jobID string) error {
	return s.deregister(ctx, jobID, true)
}

func (s *Scheduler) deregister(ctx context.Context, jobID string, purge bool) error {
	_, err := s.client.Variables().Delete(s.builder.variablePath(jobID), newWriteOptions(ctx))
	if err == nil || isNotFound(err) {
		_, _, err = s.client.Jobs().Deregister(s.builder.nomadID(jobID), purge, newWriteOptions(ctx))
	}
	if isNotFound(err) {
		return nil
	}
	return s.wrapError(err, "stop job %s", jobID)
}
