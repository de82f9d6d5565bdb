package publish

import (
	"fmt"

	"github.com/mantid-io/mantid/internal/wire"
)

// subscriptionOverheadBytes is the memory that a subscription takes beyond its text, staged and in a routing table.
const subscriptionOverheadBytes = 1 << 10

// advertisedSet is the subscriptions that one worker advertises.
type advertisedSet struct {
	// These are as of the worker's last [wire.Sync], and guarded by the registry's lock.
	byHandle map[wire.Handle]wire.Subscribe
	version  uint64
	isSynced bool

	// The session's reading goroutine owns the changes since that Sync, and sizeBytes, which includes them.
	staged    []subscriptionChange
	sizeBytes int
}

// subscriptionChange is a [wire.Subscribe], or a [wire.Unsubscribe], which has only a handle.
type subscriptionChange struct {
	wire.Subscribe
	isRemoval bool
}

// stage records a frame of KindSubscribe or KindUnsubscribe for the next commit.
func (a *advertisedSet) stage(f wire.Frame) error {
	change := subscriptionChange{isRemoval: f.Kind == wire.KindUnsubscribe}
	if err := f.Decode(func(message wire.Subscribe) { change.Subscribe = message }); err != nil {
		return err
	}
	a.sizeBytes += estimateSize(change.Subscription)
	if a.sizeBytes > wire.MaxQueryMemory {
		return fmt.Errorf("the worker's subscriptions are over the limit of %d bytes", wire.MaxQueryMemory)
	}
	if len(change.FencingTokens) > wire.MaxFencingScopes {
		change.FencingTokens = nil
	}
	a.staged = append(a.staged, change)
	return nil
}

// commit applies the staged changes. The caller holds the registry's lock.
func (a *advertisedSet) commit(version uint64) {
	for _, change := range a.staged {
		if change.isRemoval {
			delete(a.byHandle, change.Handle)
		} else {
			a.byHandle[change.Handle] = change.Subscribe
		}
	}
	a.staged = nil
	a.version, a.isSynced = version, true
	a.sizeBytes = 0
	for _, sub := range a.byHandle {
		a.sizeBytes += estimateSize(sub.Subscription)
	}
}

// estimateSize returns about the lowest weight that sub's query can have, so that the worker's own quota is hit first.
func estimateSize(sub wire.Subscription) int {
	return subscriptionOverheadBytes + len(sub.Query) + len(sub.ClientID) + len(sub.ID) + len(sub.App) + len(sub.Instance)
}
