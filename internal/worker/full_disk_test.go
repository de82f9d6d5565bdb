//go:build integration

package worker

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"syscall"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/workerapi"
)

func TestStoreAssignment_KeepsTheOldFileOnAFullDisk(t *testing.T) {
	disk, env := testcluster.NewDisk(t, 1), newTestEnv(t)
	env.StateDir = disk.Dir
	testcluster.Must(t, env.storeAssignment(testAssignment))
	disk.Fill(0)
	err := env.storeAssignment(workerapi.Assignment{Epoch: 8, JobID: "Shop-1", Stage: 1})
	disk.Free()
	files, _ := os.ReadDir(disk.Dir)
	a, _ := env.loadAssignment()
	if !errors.Is(err, syscall.ENOSPC) || !reflect.DeepEqual(a, testAssignment) || len(files) != 1 {
		t.Errorf("caching gave %v, and left %+v in %v", err, a, files)
	}
}

func TestWorker_ServesOnAFullDiskAndCachesLater(t *testing.T) {
	// Its blocking queries time out at once, so the epoch never changes.
	master := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(10 * time.Millisecond)
		w.Header().Set(api.IndexHeader, "7")
		_ = json.NewEncoder(w).Encode(testAssignment)
	}))
	defer master.Close()
	disk, env := testcluster.NewDisk(t, 1), newTestEnv(t)
	env.StateDir, env.Masters = disk.Dir, []string{master.Listener.Addr().String()}
	disk.Fill(0)
	p := startProcess(t, env, nil)
	defer p.stop()
	p.expectResponse("/healthz", http.StatusOK, "OK")
	if a, ok := env.loadAssignment(); ok {
		t.Fatalf("a full disk holds %+v", a)
	}
	disk.Free()
	testcluster.WaitUntil(t, "the cache", func() error {
		a, _ := env.loadAssignment()
		return testcluster.Expect(reflect.DeepEqual(a, testAssignment), "it holds %+v", a)
	})
}
