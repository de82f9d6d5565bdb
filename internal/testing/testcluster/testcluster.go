// Package testcluster starts real Consul, Nomad and Mantid processes for tests,
// on loopback, and removes every process and mount when the test ends.
//
// It needs Linux. Nomad needs root; a test is skipped without it or without the
// programs on PATH, unless CI is "true", when it fails instead.
package testcluster

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
)

// WaitTimeout is how long any one wait lasts before the test fails.
const WaitTimeout = 60 * time.Second

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Skip skips the test for the given reason, or fails it if CI is "true".
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("no test may be skipped when CI=true, but this one %s", reason)
	}
	t.Skipf("this test %s", reason)
}

// WaitUntil waits until condition returns nil. After [WaitTimeout] it fails the
// test with what was awaited and the last error. A long wait is logged.
func WaitUntil(t testing.TB, what string, condition func() error) {
	t.Helper()
	for startTime := time.Now(); ; time.Sleep(25 * time.Millisecond) {
		err := condition()
		if waited := time.Since(startTime); err == nil {
			if waited > WaitTimeout/10 {
				t.Logf("waited %.1f s for %s", waited.Seconds(), what)
			}
			return
		} else if waited > WaitTimeout {
			t.Fatalf("timed out waiting for %s: %v", what, err)
		}
	}
}

// Expect returns nil if ok, and otherwise an error, for [WaitUntil].
func Expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// Root returns the directory of the main module, inside which tests and benchmarks run.
var Root = sync.OnceValue(func() string {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "mantid")); err == nil {
			return dir
		}
	}
	panic("testcluster: the working directory is outside the repository")
})

// builds holds a once-only build for each package and environment.
var builds sync.Map

// Build returns the path of a static binary of a main package, named from the module's root as in
// "./examples/wordcount", and built once for each test run. env, such as "GOARCH=arm64", is added to the build's
// environment. Another package's tests may touch the file at any time.
func Build(t testing.TB, pkg string, env ...string) string {
	t.Helper()
	// In the ignored .tools, go build finds it up to date at the next run, and nothing needs cleaning.
	path := filepath.Join(Root(), ".tools", "test", filepath.Dir(pkg), strings.Join(env, ","), filepath.Base(pkg))
	build, _ := builds.LoadOrStore(path, sync.OnceValue(func() error {
		// Other packages' tests build the same file, and must not run it half-written.
		lock, err := os.Open(filepath.Join(Root(), pkg))
		if err != nil {
			return err
		}
		defer lock.Close()
		if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
			return err
		}
		cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", path, pkg)
		cmd.Dir, cmd.Env = Root(), slices.Concat(os.Environ(), []string{"CGO_ENABLED=0"}, env)
		output, err := cmd.CombinedOutput()
		return Expect(err == nil, "build %s: %v\n%s", pkg, err, output)
	}))
	Must(t, build.(func() error)())
	return path
}

// Binary returns the path of a static mantid.
func Binary(t testing.TB) string {
	t.Helper()
	return Build(t, "./cmd/mantid")
}

// Probe returns the path of a small job that only speaks to the masters; see its package.
func Probe(t testing.TB) string {
	t.Helper()
	return Build(t, "./internal/testing/testcluster/probe")
}

// Ports come in blocks from below the kernel's ephemeral range, so that no
// outgoing connection takes one while its server is down. Holding a block's first
// port keeps other test processes off it.
const (
	firstPort  = 10000
	blockCount = 200
	blockSize  = 100
)

func reserveBlock(t testing.TB) (first, last int) {
	t.Helper()
	for _, block := range rand.Perm(blockCount) {
		guard := firstPort + block*blockSize
		if l, err := listen(guard); err == nil {
			t.Cleanup(func() { l.Close() })
			return guard + 1, guard + blockSize - 1
		}
	}
	t.Fatal("no block of ports is free")
	return 0, 0
}

func listen(port int) (net.Listener, error) { return auth.Config{}.Listen(loopback(port)) }

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

// FreePorts returns n loopback ports that stay the test's own until it ends.
func FreePorts(t testing.TB, n int) []int {
	t.Helper()
	var ports []int
	for len(ports) < n {
		for port, last := reserveBlock(t); port <= last && len(ports) < n; port++ {
			if l, err := listen(port); err == nil && l.Close() == nil {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

// FreeAddr returns a HOST:PORT from [FreePorts].
func FreeAddr(t testing.TB) string {
	t.Helper()
	return loopback(FreePorts(t, 1)[0])
}
