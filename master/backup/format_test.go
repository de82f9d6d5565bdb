package backup

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/master/artifacts"
	"github.com/mantid-io/mantid/raftstore"
)

// The fixtures stand for data on users' disks: once a release has written their format, add new ones and never change
// these.
// v1-data is a master's directory, with the cluster Shop in Raft's snapshot and Night in the log after it.
// v1.snap is what `mantid operator snapshot save --data-dir` made of that.

func checkVersion1(t *testing.T, s *raftstore.State) {
	t.Helper()
	shop, night := s.Jobs["Shop-2"], s.Clusters["Night"]
	if shop == nil || night == nil || len(night.Rules) != 1 {
		t.Fatalf("the jobs are %v, and the clusters %v", s.Jobs, s.Clusters)
	}
	got := fmt.Sprintln(shop.State, shop.Counts, len(shop.Workers), s.StreamMap.Mappings, *night.SLA.CronSpec,
		night.Parameters,
		night.Latest().SchedulingInfo.Stages[1].ScalingPolicy.Max, *night.Rules[0].Config.Stages[1].DesireSize,
		night.Latest().ArtifactRef.SHA256)
	expected := "Launched map[1:3] 1 map[shop:map[__default__:Shop]] 0 0 2 * * ? [{rate 5 false}] 9 4 " + programSum + "\n"
	if got != expected {
		t.Errorf("got  %swant %s", got, expected)
	}
}

func checkArchiveVersion1(t *testing.T, path string) {
	t.Helper()
	f, err := os.Open(path)
	testcluster.Must(t, err)
	defer f.Close()
	var kept strings.Builder
	state, summary, err := Read(f, func(_ string, content io.Reader) error {
		_, err := io.Copy(&kept, content)
		return err
	})
	testcluster.Must(t, err)
	checkVersion1(t, state)
	if kept.String() != program || len(summary.Missing) > 0 {
		t.Errorf("the artifacts hold %q, and %v are missing", &kept, summary.Missing)
	}
}

func TestSnapshot_Version1Opens(t *testing.T) { checkArchiveVersion1(t, "testdata/v1.snap") }

func TestDataDirectory_Version1Opens(t *testing.T) {
	dir, rescue := t.TempDir(), filepath.Join(t.TempDir(), "rescue.snap")
	testcluster.Must(t, os.CopyFS(dir, os.DirFS("testdata/v1-data")))
	_, err := Salvage(dir, rescue, false, time.Now())
	testcluster.Must(t, err)
	checkArchiveVersion1(t, rescue)

	store, err := raftstore.Open(raftstore.Config{
		NodeID: "m1", RaftAddr: testcluster.FreeAddr(t), Dir: dir, Log: slog.New(slog.DiscardHandler),
	})
	testcluster.Must(t, err)
	defer store.Close()
	testcluster.WaitUntil(t, "the master to lead again", func() error { return store.Confirm(t.Context()) })
	store.View(func(s *raftstore.State) { checkVersion1(t, s) })
	// any file will do
	included, err := artifacts.Open(artifacts.Config{Dir: filepath.Join(dir, "artifacts"), Binary: rescue})
	testcluster.Must(t, err)
	if !included.Has(programSum) {
		t.Error("the artifact is not found")
	}
}

// v2-data is v1-data after an upgrade, with checksums, and a job of Night that has fields of format version 2.
func TestDataDirectory_Version2Opens(t *testing.T) {
	dir, rescue := t.TempDir(), filepath.Join(t.TempDir(), "rescue.snap")
	testcluster.Must(t, os.CopyFS(dir, os.DirFS("testdata/v2-data")))
	_, err := Salvage(dir, rescue, false, time.Now())
	testcluster.Must(t, err)
	checkArchiveVersion1(t, rescue)

	config := raftstore.Config{
		NodeID: "m1", RaftAddr: testcluster.FreeAddr(t), Dir: dir, Log: slog.New(slog.DiscardHandler),
	}
	store, err := raftstore.Open(config)
	testcluster.Must(t, err)
	defer store.Close()
	testcluster.WaitUntil(t, "the master to lead again", func() error { return store.Confirm(t.Context()) })
	store.View(func(s *raftstore.State) {
		checkVersion1(t, s)
		for _, id := range []string{"Night-1", "Night-2"} { // in Raft's snapshot, and in the log after it
			if job := s.Jobs[id]; s.Format() != 2 || job == nil || job.TokenName != "deploy" {
				t.Errorf("at format %d, %s is %+v", s.Format(), id, job)
			}
		}
	})
}
