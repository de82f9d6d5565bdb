package main

import (
	"fmt"
	"os"
	"testing"
)

// harness lends package testcluster what it uses of a test. A failure ends the run.
type harness struct {
	testing.TB // nil
	cleanups   []func()
	failed     bool
}

// skip is how a harness leaves a section that cannot run on this machine.
type skip string

// onNomad runs a section that starts real agents, and removes them afterwards.
func (b *bench) onNomad(section func(testing.TB)) {
	h := &harness{}
	defer func() {
		failure := recover()
		reason, skipped := failure.(skip)
		h.failed = failure != nil && !skipped
		for _, cleanup := range h.cleanups {
			defer cleanup() // last first, and even if one fails
		}
		if skipped {
			fmt.Fprintf(b.out, "\nNot measured: %s.\n", reason)
		} else if h.failed {
			panic(failure)
		}
	}()
	section(h)
}

func (h *harness) Helper()                           {}
func (h *harness) Failed() bool                      { return h.failed }
func (h *harness) Cleanup(f func())                  { h.cleanups = append(h.cleanups, f) }
func (h *harness) Fatal(args ...any)                 { panic(fmt.Sprint(args...)) }
func (h *harness) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (h *harness) Skipf(format string, args ...any)  { panic(skip(fmt.Sprintf(format, args...))) }
func (h *harness) Logf(format string, args ...any)   { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (h *harness) TempDir() string {
	dir := must(os.MkdirTemp("", "mantid-bench"))
	h.Cleanup(func() { check(os.RemoveAll(dir)) })
	return dir
}
