package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/mantid-io/mantid/internal/auth"
)

// installation is a running "mantid dev" of a freshly built binary.
type installation struct {
	dir, mantid string
	dev         *exec.Cmd
}

func install() *installation {
	in := &installation{dir: must(os.MkdirTemp("", "mantid-bench"))}
	in.mantid = in.build("..", "./cmd/mantid")
	listener := must(auth.Config{}.Listen("127.0.0.1:0"))
	addr := listener.Addr().String()
	check(listener.Close())
	check(os.Setenv("MANTID_ADDR", addr))
	in.dev = exec.Command(in.mantid, "dev", "--http", addr)
	check(in.dev.Start())
	return in
}

func (in *installation) build(module, pkg string) string {
	binary := filepath.Join(in.dir, filepath.Base(pkg))
	build := exec.Command("go", "build", "-trimpath", "-o", binary, pkg)
	build.Dir, build.Env, build.Stderr = module, append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	check(build.Run())
	return binary
}

func (in *installation) close() {
	check(in.dev.Process.Signal(os.Interrupt))
	check(in.dev.Wait())
	check(os.RemoveAll(in.dir))
}

// newCommandRunner returns what runs a program to its end, which must be a success.
func newCommandRunner(args ...string) func() {
	return func() {
		var messages strings.Builder
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Stdout, cmd.Stderr = io.Discard, &messages
		err := cmd.Run()
		require(err == nil, "%v: %v: %s", args, err, &messages)
	}
}
