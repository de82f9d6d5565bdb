package testcluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// Disk is a small file system in memory, which a test can really fill.
type Disk struct {
	t   testing.TB
	Dir string
}

// NewDisk mounts one until the test ends. It needs root.
func NewDisk(t testing.TB, megabytes int) *Disk {
	t.Helper()
	if os.Geteuid() != 0 {
		Skip(t, "needs root, to mount a small disk")
	}
	d := &Disk{t, t.TempDir()}
	run := func(args ...string) {
		if output, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v: %s", args, err, output)
		}
	}
	run("mount", "-t", "tmpfs", "-o", fmt.Sprintf("size=%dm", megabytes), "tmpfs", d.Dir)
	t.Cleanup(func() { run("umount", "-l", d.Dir) })
	return d
}

func (d *Disk) ballast() string { return filepath.Join(d.Dir, "ballast") }

// Fill takes all the room but for spare bytes.
func (d *Disk) Fill(spare int64) {
	d.t.Helper()
	f, err := os.OpenFile(d.ballast(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	Must(d.t, err)
	defer f.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = f.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatal(err)
	}
	info, err := f.Stat()
	Must(d.t, err)
	Must(d.t, f.Truncate(info.Size()-spare))
}

// Free undoes Fill.
func (d *Disk) Free() {
	d.t.Helper()
	Must(d.t, os.Remove(d.ballast()))
}

// AvailableBytes returns the bytes that are free.
func (d *Disk) AvailableBytes() int64 {
	d.t.Helper()
	var stat syscall.Statfs_t
	Must(d.t, syscall.Statfs(d.Dir, &stat))
	return int64(stat.Bavail) * int64(stat.Bsize) //nolint:unconvert // its type depends on the platform
}

// FlipBit changes one byte in the middle of a file, and neither its size nor its time.
func FlipBit(t testing.TB, path string) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	Must(t, err)
	defer f.Close()
	info, err := f.Stat()
	Must(t, err)
	var b [1]byte
	_, err = f.ReadAt(b[:], info.Size()/2)
	Must(t, err)
	_, err = f.WriteAt([]byte{b[0] ^ 1}, info.Size()/2)
	Must(t, errors.Join(err, os.Chtimes(path, info.ModTime(), info.ModTime())))
}
