package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/raftstore"
)

// Writer commits commands to the Raft log, and raises the format version when every master supports that.
type Writer struct {
	store         *raftstore.Store
	getPeerHealth func(context.Context) []api.PeerHealth
	log           *slog.Logger
}

// NewWriter returns a writer. getPeerHealth probes every member of the installation.
func NewWriter(store *raftstore.Store, getPeerHealth func(context.Context) []api.PeerHealth, log *slog.Logger) *Writer {
	return &Writer{store: store, getPeerHealth: getPeerHealth, log: log}
}

// Apply commits cmd, and first raises the format version if cmd needs that. It returns the id of what cmd created.
func (w *Writer) Apply(ctx context.Context, cmd raftstore.Command) (id string, err error) {
	id, err = w.propose(ctx, cmd)
	if !errors.Is(err, raftstore.ErrFormatNotEnabled) {
		return id, err
	}
	if err := w.RaiseFormat(ctx); err != nil {
		return "", err
	}
	return w.propose(ctx, cmd)
}

func (w *Writer) propose(ctx context.Context, cmd raftstore.Command) (id string, err error) {
	ctx, cancel := context.WithTimeout(ctx, WriteTimeout)
	defer cancel()
	cmd.At = time.Now().UnixMilli()
	return w.store.Apply(ctx, cmd)
}

// CanUseFormat reports whether commands may have the fields of a format version. It is for an optional field, which a
// rolling upgrade can do without.
func (w *Writer) CanUseFormat(version int) bool { return w.store.Format() >= version }

// RaiseFormat moves the installation to [raftstore.LatestFormat], unless it is there. While some master does not read
// that version, the error names that master and satisfies [IsMixedVersions].
func (w *Writer) RaiseFormat(ctx context.Context) error {
	if w.CanUseFormat(raftstore.LatestFormat) {
		return nil
	}
	if err := checkPeersReadFormat(w.getPeerHealth(ctx), raftstore.LatestFormat); err != nil {
		return err
	}
	w.log.Info("every master is upgraded, so the data moves to a new format", "version", raftstore.LatestFormat)
	_, err := w.propose(ctx, raftstore.Command{RaiseFormat: raftstore.LatestFormat})
	return err
}

type mixedVersionsError struct {
	version int
	reasons []string
}

func (e *mixedVersionsError) Error() string {
	return fmt.Sprintf(
		"this change needs data format %d on every master, but %s; finish the upgrade, or remove a master that is gone",
		e.version, strings.Join(e.reasons, ", and "))
}

// IsMixedVersions reports whether err means that some master is not known to read the format that a change needs.
func IsMixedVersions(err error) bool {
	_, ok := errors.AsType[*mixedVersionsError](err)
	return ok
}

func checkPeersReadFormat(peers []api.PeerHealth, version int) error {
	var reasons []string
	for _, peer := range peers {
		if peer.Problem != "" {
			reasons = append(reasons, fmt.Sprintf("master %s does not answer", peer.NodeID))
		} else if peer.Format < version {
			reasons = append(reasons, fmt.Sprintf("master %s runs an older release", peer.NodeID))
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	return &mixedVersionsError{version: version, reasons: reasons}
}
