package httpapi

import (
	"net/http"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/internal/params"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/raftstore"
)

// serveBlockingQuery waits until the index that read returns differs from the request's parameter "index". Indexes
// are those of the Raft log, so they mean the same on every master.
func serveBlockingQuery[T any](
	r *request, store *raftstore.Store, subject raftstore.Subject, read func(*raftstore.State) (T, uint64, error),
) (response, error) {
	clientIndex, err := params.GetInt(r.Request, "index")
	if err != nil {
		return response{}, err
	}
	timeout := time.After(api.MaxWait)
	for {
		changed, leaderChanged := store.Watch(subject), store.LeaderChanged()
		result, err := replica.Read(store, func(s *raftstore.State) (response, error) {
			value, index, err := read(s)
			// No command has index 1, which holds the first list of members.
			return response{status: http.StatusOK, body: value, index: max(index, 1)}, err
		})
		if err != nil || result.index != uint64(clientIndex) {
			return result, err
		}
		// A follower may be partitioned, and would keep its client from changes that the other masters have.
		if !store.IsLeader() {
			return result, raftstore.ErrNotLeader
		}
		select {
		case <-changed:
		case <-leaderChanged:
		case <-timeout:
			return result, nil
		case <-r.Context().Done():
			return response{}, r.Context().Err()
		}
	}
}
