package local

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/backoff"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/workerapi"
)

const (
	// killTimeout is longer than a worker takes to drain.
	killTimeout = 15 * time.Second
	// backoffResetUptime is how long a process must run for its exit not to count as a crash loop.
	backoffResetUptime = 10 * time.Second
)

// slot runs the worker at one index of a stage. The scheduler's lock guards the last four fields.
type slot struct {
	*Scheduler
	job          *job
	spec         scheduler.JobSpec
	credential   string
	stage, index int
	cancel       context.CancelFunc
	logs         *processLogs

	allocID   string             // of the running process, if any
	interrupt context.CancelFunc // stops that process
	problem   string             // why no process is running
	crashes   []scheduler.Crash  // the last few
}

// supervise runs one process after another until ctx ends.
func (s *slot) supervise(ctx context.Context) {
	var retry backoff.Backoff
	for s.acquireSemaphore(ctx) {
		startTime := time.Now()
		isIntentional, err := s.runProcess(ctx)
		<-s.semaphore
		s.update(s.spec.ID, func() {
			delete(s.job.Allocations, s.allocID)
			if !isIntentional {
				crash := scheduler.Crash{
					AllocID: s.allocID, Stage: s.stage, Index: s.index, At: time.Now(), Uptime: time.Since(startTime),
					Reason: err.Error(),
				}
				s.crashes = append(s.crashes[max(len(s.crashes)-3, 0):], crash)
			}
			s.allocID = ""
			s.problem = fmt.Sprintf("the worker at index %d is not running (%v), and will be started again", s.index, err)
		})
		if time.Since(startTime) > backoffResetUptime {
			retry = backoff.Backoff{}
		}
		if !retry.Wait(ctx) {
			return
		}
	}
}

func (s *slot) acquireSemaphore(ctx context.Context) bool {
	select {
	case s.semaphore <- struct{}{}:
		return true
	default:
	}
	s.update(s.spec.ID, func() {
		s.problem = noCapacityMessage
	})
	select {
	case s.semaphore <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// runProcess runs a process until it exits. It returns whether the exit was requested, and its cause.
func (s *slot) runProcess(ctx context.Context) (isIntentional bool, _ error) {
	allocID := strings.ToLower(rand.Text())
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	cmd, err := s.buildCommand(ctx)
	if err != nil {
		return false, err
	}
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&s.logs.stdout, s.cfg.Stderr), io.MultiWriter(&s.logs.stderr, s.cfg.Stderr)
	cmd.Env = slices.Concat(cmd.Environ(), s.cfg.Env, []string{
		workerapi.EnvJobID + "=" + s.spec.ID,
		workerapi.EnvStage + "=" + strconv.Itoa(s.stage),
		workerapi.EnvIndex + "=" + strconv.Itoa(s.index),
		workerapi.EnvAllocID + "=" + allocID,
		workerapi.EnvListen + "=127.0.0.1:0",
		workerapi.EnvParentPipe + "=1",
		auth.EnvToken + "=", // the parent process may have one set
		workerapi.EnvCredential + "=" + s.credential,
	})
	if s.spec.CustomPort {
		cmd.Env = append(cmd.Env, workerapi.EnvCustomListen+"=127.0.0.1:0")
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return false, err
	}
	// This sends no signal: Ctrl-C reaches the worker too, and a second signal would abort its drain.
	cmd.Cancel = func() error {
		_, err := io.WriteString(stdin, "\n")
		return err
	}
	cmd.WaitDelay = killTimeout
	s.update(s.spec.ID, func() {
		s.allocID, s.interrupt, s.problem = allocID, interrupt, ""
		s.job.Allocations[allocID] = scheduler.AllocationRunning
	})
	if err := cmd.Run(); cmd.ProcessState == nil {
		return ctx.Err() != nil, err
	}
	return ctx.Err() != nil || cmd.ProcessState.ExitCode() == workerapi.ExitRestart, fmt.Errorf("%v", cmd.ProcessState)
}

func (s *slot) buildCommand(ctx context.Context) (*exec.Cmd, error) {
	if s.spec.Builtin {
		return exec.CommandContext(ctx, s.cfg.Builtin[0], s.cfg.Builtin[1:]...), nil
	}
	program, dir, err := s.cfg.Install(s.spec.Artifact)
	if err != nil {
		return nil, fmt.Errorf("install its artifact: %w", err)
	}
	cmd := exec.CommandContext(ctx, program, workerapi.WorkerArgument)
	cmd.Dir = dir
	return cmd, nil
}
