package api

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// SnapshotTimeout bounds the saving or the restoring of a snapshot.
const SnapshotTimeout = 30 * time.Minute

const (
	peersPath       = "/api/v1/peers"
	snapshotPath    = "/api/v1/snapshot"
	unknownJobsPath = "/api/v1/unknownJobs"
)

// Status is one master's view of the masters.
type Status struct {
	NodeID string `json:"nodeId"`
	Leader string `json:"leader"` // a node id; empty during an election
	Peers  []Peer `json:"peers"`  // includes this master, once it has joined
}

// Peer is a master.
type Peer struct {
	NodeID   string `json:"nodeId"`
	RaftID   string `json:"raftId"` // random; lost with the data directory
	HTTPAddr string `json:"httpAddr"`
	RaftAddr string `json:"raftAddr"`
	Voter    bool   `json:"voter"`
}

// PeerHealth is a master, and the status that it reports.
type PeerHealth struct {
	Peer
	Leader bool `json:"leader"`
	// Problem says why the master did not answer. The fields below are then zero.
	Problem string `json:"problem,omitempty"`
	// LastIndex is that of the last entry in its log.
	LastIndex uint64 `json:"lastIndex"`
	// StateHash is the SHA-256 of its state, as of the command at StateIndex. Masters at one index have the same.
	StateIndex uint64 `json:"stateIndex"`
	StateHash  string `json:"stateHash"`
	// Format is the newest version of the data format that it reads.
	Format int `json:"format"`
	// Binary is the SHA-256 of its mantid.
	Binary string `json:"binary"`
	// BinaryGrant lets that be downloaded with no token.
	BinaryGrant string   `json:"binaryGrant,omitempty"`
	Settings    Settings `json:"settings"`
}

// Settings are what all the masters of an installation must agree on. Those of
// `mantid dev` are zero.
type Settings struct {
	Installation string `json:"installation"`
	Driver       string `json:"driver"`
	MHzPerCore   int    `json:"mhzPerCore"`
	ArtifactURL  string `json:"artifactUrl"`
	// Platform is the GOOS/GOARCH of the master, and so of its workers. Older masters do not report it.
	Platform string `json:"platform,omitempty"`
	// Secured is set if there are TLS and tokens, and Java if Mantis's Java publisher is let in without them.
	Secured bool `json:"secured,omitempty"`
	Java    bool `json:"java,omitempty"`
}

// UnknownJob is a job of this installation that the scheduler runs and the
// masters have no record of. They leave it alone unless told to stop it.
type UnknownJob struct {
	JobID string `json:"jobId"`
	// Running is its number of running workers.
	Running int `json:"running"`
}

// RestoreOptions qualify [Client.RestoreSnapshot]. The zero value is the cautious choice.
type RestoreOptions struct {
	// Replace allows the masters' present clusters and jobs to be discarded.
	Replace bool
	// Relaunch starts the snapshot's live jobs that the scheduler has no record
	// of. Without it they end, since they may have been stopped long ago.
	Relaunch bool
	// DryRun checks the snapshot and reports, but changes nothing.
	DryRun bool
}

// RestoreOutcome is what a restore does with a job.
type RestoreOutcome string

// The outcomes of a restore.
const (
	RestoreResumed    RestoreOutcome = "resumed"
	RestoreRelaunched RestoreOutcome = "relaunched"
	RestoreEnded      RestoreOutcome = "ended"
	RestoreUnknown    RestoreOutcome = "unknown"
)

// RestoredJob is a job that is live in a snapshot, or runs in the scheduler.
type RestoredJob struct {
	JobID   string         `json:"jobId"`
	Outcome RestoreOutcome `json:"outcome"`
	Detail  string         `json:"detail"`
}

// Peers returns the masters, as the first that answers finds them. It needs no leader.
func (c *Client) Peers(ctx context.Context) ([]PeerHealth, error) {
	return c.call[[]PeerHealth](ctx, http.MethodGet, peersPath, nil)
}

// RemovePeer takes a master out of the installation. One that still runs then
// exits. It is a 409 if the others would be left without a majority.
func (c *Client) RemovePeer(ctx context.Context, nodeID string) error {
	return c.write(ctx, http.MethodDelete, peersPath+"/"+url.PathEscape(nodeID), nil)
}

// UnknownJobs returns the unknown jobs, sorted by id.
func (c *Client) UnknownJobs(ctx context.Context) ([]UnknownJob, error) {
	return c.call[[]UnknownJob](ctx, http.MethodGet, unknownJobsPath, nil)
}

// StopUnknownJob stops one of [Client.UnknownJobs]. Any other id is a 404.
func (c *Client) StopUnknownJob(ctx context.Context, jobID string) error {
	return c.write(ctx, http.MethodDelete, unknownJobsPath+"/"+url.PathEscape(jobID), nil)
}

// SaveSnapshot copies an archive of the state and its artifacts to w. It does
// not check the archive, and does not try again once it has written to w.
func (c *Client) SaveSnapshot(ctx context.Context, w io.Writer) error {
	// This waits out an election, and finds a master that answers.
	if _, _, err := c.StreamMap(ctx, 0); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, SnapshotTimeout)
	defer cancel()
	_, err := c.streamFrom(ctx, c.baseURLs[c.preferred.Load()], snapshotPath, SnapshotTimeout,
		func(archive io.Reader) error {
			_, err := io.Copy(w, archive)
			if errors.Is(err, io.ErrUnexpectedEOF) {
				return errors.New("the master broke off; see its log, and try again")
			}
			return err
		})
	return err
}

// RestoreSnapshot atomically replaces the masters' state with an archive's.
func (c *Client) RestoreSnapshot(
	ctx context.Context, archive io.ReaderAt, size int64, opts RestoreOptions,
) (jobs []RestoredJob, err error) {
	query := url.Values{
		"replace": {strconv.FormatBool(opts.Replace)}, "relaunch": {strconv.FormatBool(opts.Relaunch)},
		"dryRun": {strconv.FormatBool(opts.DryRun)},
	}
	_, err = c.send(ctx, request{
		method: http.MethodPut, path: snapshotPath + "?" + query.Encode(), file: io.NewSectionReader(archive, 0, size),
		key: rand.Text(), wait: SnapshotTimeout,
	}, &jobs)
	return jobs, err
}
