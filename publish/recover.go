package publish

import (
	"context"
	"fmt"
	"time"

	"github.com/mantid-io/mantid/api"
)

// No panic may reach the host, so every goroutine of this package recovers, at the smallest scope that it can
// abandon: an event, a subscription, a connection or, as a last resort, all connections.

// restartDelay bounds the CPU time and log lines that a recurring panic costs.
const restartDelay = time.Second

// catchPanic calls f, and returns its panic as an error that names the operation.
func catchPanic(operation string, f func() error) (err error) {
	defer func() {
		if panicValue := recover(); panicValue != nil {
			err = fmt.Errorf("%s panicked, which is a bug in Mantid: %v", operation, panicValue)
		}
	}()
	return f()
}

// supervise calls run, which must start from fresh state, until it returns without a panic. After a panic it closes
// every connection, so that the workers report the loss and send their subscriptions again.
func (p *Publisher) supervise(ctx context.Context, operation string, run func()) {
	for {
		err := catchPanic(operation, func() error {
			run()
			return nil
		})
		if err == nil {
			return
		}
		p.counters.recordError(err)
		p.cfg.Log.Error("mantid: reconnecting after an internal error", "error", err)
		p.registry.closeConnections()
		select {
		case <-time.After(restartDelay):
		case <-ctx.Done():
			return
		}
		p.requestCompile()
	}
}

// recoveringDiscovery turns a panic in a discovery query into that query's error.
type recoveringDiscovery struct{ inner api.Discovery }

func (d recoveringDiscovery) StreamMap(ctx context.Context, after uint64) (m api.StreamMap, index uint64, err error) {
	err = catchPanic("reading the stream map", func() (err error) {
		m, index, err = d.inner.StreamMap(ctx, after)
		return err
	})
	return m, index, err
}

func (d recoveringDiscovery) Workers(
	ctx context.Context, cluster string, after uint64,
) (workers []api.Endpoint, index uint64, err error) {
	err = catchPanic("listing workers", func() (err error) {
		workers, index, err = d.inner.Workers(ctx, cluster, after)
		return err
	})
	return workers, index, err
}
