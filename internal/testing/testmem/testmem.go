// Package testmem measures the memory that code under test takes. Its figures
// are the whole process's, so a test that uses it must not run beside others.
package testmem

import (
	"runtime"
	"testing"
)

// AtMost fails the test if run allocates more than limit bytes in all, freed or not.
func AtMost(t testing.TB, limit int, what string, run func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	if took := after.TotalAlloc - before.TotalAlloc; took > uint64(limit) {
		t.Errorf("%s took %d KiB, expected at most %d", what, took>>10, limit>>10)
	}
}

// Live returns the bytes that are in use, without those that only pools hold.
func Live() int {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// Endless reads as its byte, for ever.
type Endless byte

func (e Endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}
