//go:build integration

package raftstore

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func TestSnapshot_LeavesNoFilesOnAFullDisk(t *testing.T) {
	disk := testcluster.NewDisk(t, 4)
	s := openSingleNode(t, disk.Dir, true)
	addClusters(t, s, "C", 200)
	// The first snapshot has no disk space to start, and the second none to finish.
	for _, spare := range []int64{0, 32 << 10} {
		disk.Fill(spare)
		availableBytes, err := disk.AvailableBytes(), s.raft.Snapshot().Error()
		left := listSnapshotDirectories(t, disk.Dir)
		if !strings.Contains(fmt.Sprint(err), "no space left") || len(left) > 0 || disk.AvailableBytes() != availableBytes {
			t.Errorf("with %d bytes free it gave %v, and left %q and %d bytes", availableBytes, err, left, disk.AvailableBytes())
		}
		disk.Free()
	}
	testcluster.Must(t, errors.Join(s.raft.Snapshot().Error(), s.Close()))
	s = openSingleNode(t, disk.Dir, false)
	defer s.Close()
	expectClusters(t, s, 200)
}
