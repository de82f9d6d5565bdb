package worker

import (
	"context"
	"slices"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
)

// MasterResolver returns the masters' current addresses.
type MasterResolver func(context.Context) ([]string, error)

// masterList holds the last known addresses of the masters, and a client for them.
type masterList struct {
	addrs           []string
	client          *api.Client
	lastResolveTime time.Time
}

// resolveClient returns a client for the masters. During an outage it resolves their addresses again, at an interval
// that grows with outageDuration, since every worker does. If that fails, it keeps the last list.
func (l *masterList) resolveClient(
	ctx context.Context, credentials auth.Config, env Env, outageDuration time.Duration,
) (*api.Client, error) {
	const maxResolveInterval = 15 * time.Second
	addrs := env.Masters
	if l.client != nil {
		addrs = l.addrs
	}
	isResolveDue := outageDuration > 0 && time.Since(l.lastResolveTime) > min(outageDuration/4, maxResolveInterval)
	if l.client != nil && env.ResolveMasters != nil && isResolveDue {
		if resolved, err := env.ResolveMasters(ctx); err == nil {
			addrs = resolved
		}
		l.lastResolveTime = time.Now()
	}
	if l.client != nil && slices.Equal(addrs, l.addrs) {
		return l.client, nil
	}
	client, err := api.NewClientAs(credentials, addrs...)
	if err != nil {
		return nil, err
	}
	l.close()
	l.addrs, l.client = addrs, client
	return client, nil
}

func (l *masterList) close() {
	if l.client != nil {
		l.client.Close()
	}
}
