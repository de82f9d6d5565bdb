package artifacts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/internal/loop"
	"github.com/mantid-io/mantid/master/internal/peerapi"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/raftstore"
)

const (
	// maxTransfers bounds the artifacts that a master receives at once, and so the disk space of partial files.
	maxTransfers = 8
	// probeTimeout keeps a hung peer from using up the long timeout of a transfer.
	probeTimeout = 5 * time.Second
	// scrubInterval is how often the hash of each artifact in use is verified.
	scrubInterval = time.Hour
)

// Replicator stores each artifact on a majority of the masters, and repairs this master's copies from its peers.
// It is safe for concurrent use.
type Replicator struct {
	// Local holds this master's copies.
	Local         *Store
	raft          *raftstore.Store
	peers         *peerapi.Client
	log           *slog.Logger
	transferCount atomic.Int64
}

// NewReplicator returns the replicator of a master whose artifacts are in local.
func NewReplicator(local *Store, raft *raftstore.Store, peers *peerapi.Client, log *slog.Logger) *Replicator {
	return &Replicator{Local: local, raft: raft, peers: peers, log: log}
}

// TransferCount returns the number of artifacts that are being received.
func (r *Replicator) TransferCount() int64 { return r.transferCount.Load() }

// Open is [Store.OpenFile], and logs a corrupt file.
func (r *Replicator) Open(sum string) (*os.File, error) {
	file, err := r.Local.OpenFile(sum)
	if errors.Is(err, ErrCorrupt) {
		r.log.Error("a stored artifact was damaged, and will be copied from another master if one has it; check the disk",
			"sha256", sum)
	}
	return file, err
}

// Upload checks an artifact and stores it on a majority. size is the announced size, or -1.
func (r *Replicator) Upload(ctx context.Context, content io.Reader, size int64) (api.ArtifactRef, error) {
	return r.withTransferSlot(size, func() (api.ArtifactRef, error) {
		ref, err := r.Local.Admit(content)
		if err != nil {
			return ref, err
		}
		return ref, r.Replicate(ctx, ref.SHA256)
	})
}

// AddReplica stores a copy from another master. Its program is checked when a cluster or a job first names it.
func (r *Replicator) AddReplica(sum string, content io.Reader, size int64) (api.ArtifactRef, error) {
	return r.withTransferSlot(size, func() (api.ArtifactRef, error) {
		return api.ArtifactRef{SHA256: sum}, r.Local.Add(sum, content)
	})
}

// withTransferSlot calls receive, unless the announced size or the number of transfers is over its limit.
func (r *Replicator) withTransferSlot(size int64, receive func() (api.ArtifactRef, error)) (api.ArtifactRef, error) {
	if size > api.MaxArtifactBytes {
		return api.ArtifactRef{}, api.ErrArtifactTooLarge
	}
	defer r.transferCount.Add(-1)
	if r.transferCount.Add(1) > maxTransfers {
		return api.ArtifactRef{}, api.Errorf(http.StatusTooManyRequests,
			"this master is receiving %d artifacts already; try again shortly", maxTransfers)
	}
	return receive()
}

// Replicate returns once a majority of the voters hold an artifact that this master has. The other masters copy it
// when a cluster or a job names it.
func (r *Replicator) Replicate(ctx context.Context, sum string) error {
	voters := slices.DeleteFunc(r.raft.Peers(), func(p api.Peer) bool { return !p.Voter })
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithTimeout(ctx, api.ArtifactTimeout)
	defer cancel()
	results := make(chan error, len(voters))
	for _, peer := range voters {
		wg.Go(func() {
			err := r.pushToPeer(ctx, peer, sum)
			if err != nil {
				err = fmt.Errorf("%s: %w", peer.NodeID, err)
			}
			results <- err
		})
	}
	storedCount, failures := 0, ""
	for range voters {
		if err := <-results; err != nil {
			failures += "; " + err.Error()
			continue
		}
		storedCount++
		if storedCount > len(voters)/2 {
			return nil
		}
	}
	return api.Errorf(http.StatusServiceUnavailable,
		"the artifact reached %d of %d masters, and a majority must hold it (see `mantid status`)%s",
		storedCount, len(voters), failures)
}

func (r *Replicator) buildURL(peer api.Peer, sum string) string {
	return r.peers.BuildURL(peer.HTTPAddr, api.ArtifactPath+sum)
}

func (r *Replicator) pushToPeer(ctx context.Context, peer api.Peer, sum string) error {
	if peer.RaftID == r.raft.Self().RaftID {
		return nil
	}
	if err := r.checkPeerHas(ctx, peer, sum); err == nil || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	file, err := r.Open(sum)
	if err != nil {
		return err
	}
	defer file.Close()
	response, err := sendRequest(ctx, r.peers.HTTP, http.MethodPut, r.buildURL(peer, sum), file)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// checkPeerHas returns nil if peer holds an artifact.
func (r *Replicator) checkPeerHas(ctx context.Context, peer api.Peer, sum string) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	response, err := sendRequest(ctx, r.peers.HTTP, http.MethodHead, r.buildURL(peer, sum), nil)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// EnsureLocalCopy copies an artifact from another master, unless this master has an intact copy.
func (r *Replicator) EnsureLocalCopy(ctx context.Context, sum string) error {
	if file, err := r.Open(sum); err == nil {
		return file.Close()
	}
	failures := fmt.Errorf("no master supplied artifact %s", sum)
	for _, peer := range r.raft.Peers() {
		err := r.pullFromPeer(ctx, peer, sum)
		if err == nil {
			return nil
		}
		failures = fmt.Errorf("%w; %s: %w", failures, peer.NodeID, err)
	}
	return failures
}

func (r *Replicator) pullFromPeer(ctx context.Context, peer api.Peer, sum string) error {
	if err := r.checkPeerHas(ctx, peer, sum); err != nil {
		return err
	}
	response, err := startDownload(ctx, r.peers.HTTP, r.buildURL(peer, sum))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return r.Local.Add(sum, response.Body)
}

// Run copies the artifacts of live jobs and of clusters' versions that this master lacks, until ctx ends. It verifies
// each one every scrubInterval, so that a corrupt file is replaced before a worker needs it.
func (r *Replicator) Run(ctx context.Context, loops *loop.Runner) {
	if r.raft.Self().RaftAddr == "" {
		return // a master without a Raft address has no peers
	}
	verifiedTimes := map[string]time.Time{}
	loops.Run(ctx, loop.Spec{
		Name:  "copy artifacts",
		Watch: replica.WatchKind(r.raft, raftstore.ArtifactsSubject),
		Step: func(ctx context.Context) error {
			// A step reads the whole state, so a burst of submits should share one.
			defer loop.Sleep(ctx, loop.RetryInterval/4, nil)
			return r.repairLocalCopies(ctx, verifiedTimes)
		},
	})
}

// repairLocalCopies updates verifiedTimes, which holds when each artifact was last found intact.
func (r *Replicator) repairLocalCopies(ctx context.Context, verifiedTimes map[string]time.Time) (failures error) {
	var usedSums map[string]bool
	r.raft.View(func(s *raftstore.State) { usedSums = s.ListReferencedArtifacts() })
	maps.DeleteFunc(verifiedTimes, func(sum string, verifiedTime time.Time) bool {
		return time.Since(verifiedTime) > scrubInterval || !r.Local.Has(sum)
	})
	for sum := range usedSums {
		if _, isVerified := verifiedTimes[sum]; isVerified {
			continue
		}
		if err := r.EnsureLocalCopy(ctx, sum); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%w; its jobs cannot start workers until it is uploaded again", err))
		} else {
			verifiedTimes[sum] = time.Now()
		}
	}
	return failures
}
