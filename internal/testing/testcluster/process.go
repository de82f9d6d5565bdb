package testcluster

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Process is a program that a test started. It is killed when the test ends,
// and if the test failed, the end of its output is logged.
type Process struct {
	t       testing.TB
	name    string
	args    []string
	env     []string
	host    *Host // nil unless it can be cut off
	logPath string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Start runs a program with env added to a clean environment.
func Start(t testing.TB, name string, env []string, args ...string) *Process {
	t.Helper()
	return start(t, nil, name, env, args...)
}

func start(t testing.TB, host *Host, name string, env []string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, host: host, name: name, args: args, env: env, logPath: filepath.Join(t.TempDir(), "output")}
	p.Restart()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			output := p.Output()
			t.Logf("output of %s:\n%s", name, output[max(len(output)-6000, 0):])
		}
	})
	return p
}

// environ is this process's environment, without what would point a child at
// the user's own Nomad, Consul or Mantid, and with extra.
func environ(extra []string) []string {
	return append(slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "NOMAD_") || strings.HasPrefix(v, "CONSUL_") || strings.HasPrefix(v, "MANTID_")
	}), extra...)
}

// Restart starts the program again, with the same arguments, once it has exited.
func (p *Process) Restart() {
	p.t.Helper()
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	Must(p.t, err)
	defer log.Close()
	cmd, exited := exec.Command(p.args[0], p.args[1:]...), make(chan struct{})
	cmd.Env, cmd.Stdout, cmd.Stderr = environ(p.env), log, log
	if p.host != nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Gid: p.host.group}}
	}
	Must(p.t, cmd.Start())
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome
		close(exited)
	}()
}

// Replace is Restart with another program.
func (p *Process) Replace(program string) {
	p.t.Helper()
	p.args = append([]string{program}, p.args[1:]...)
	p.Restart()
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill is kill -9, and waits for the exit.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop is Ctrl-C. It returns the exit code.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(os.Interrupt)
	return p.Wait()
}

// Wait returns the exit code, or fails the test after [WaitTimeout].
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(WaitTimeout):
		p.t.Fatalf("%s did not exit", p.name)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Output returns what the program has written so far, on both streams.
func (p *Process) Output() string {
	data, err := os.ReadFile(p.logPath)
	Must(p.t, err)
	return string(data)
}

// Result is the outcome of a finished command.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a program to its end, with env added to a clean environment.
func Run(t testing.TB, env []string, stdin string, args ...string) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), WaitTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = environ(env), strings.NewReader(stdin), &stdout, &stderr
	cmd.WaitDelay = time.Second // its children may outlive it
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("%v: %v\n%s", args, err, &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// PIDsWithEnv returns the live processes whose environment has an entry, such as
// "MANTID_ALLOC_ID=" and an allocation's id. Give it one that is the test's own.
func PIDsWithEnv(entry string) []int {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ") // the pattern is well formed
	var pids []int
	for _, path := range paths {
		if pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path))); slices.Contains(environOf(pid), entry) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// environOf is empty for a process that has exited, or is a zombie.
func environOf(pid int) []string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == 0 })
}

func envOf(pid int) map[string]string {
	env := map[string]string{}
	for _, entry := range environOf(pid) {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return env
}

const ownerVariable = "TESTCLUSTER_OWNER"

// Marker returns an environment entry that only one test's processes inherit,
// and kills whatever still has it when the test ends.
func Marker(t testing.TB) string { return markerNamed(t, ownerVariable) }

func markerNamed(t testing.TB, variable string) string {
	entry := fmt.Sprintf("%s=%d-%d", variable, os.Getpid(), time.Now().UnixNano())
	t.Cleanup(func() {
		WaitUntil(t, "every process to exit", func() error {
			pids := PIDsWithEnv(entry)
			for _, pid := range pids {
				_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just exited
			}
			return Expect(len(pids) == 0, "left: %v", pids)
		})
	})
	return entry
}
