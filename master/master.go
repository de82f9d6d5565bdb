// Package master configures and wires the control plane. Its subpackages do the work:
//
//   - httpapi serves the API, and streams its long-lived responses;
//   - admission validates and completes requests;
//   - leader makes a [Scheduler] run what the Raft log asks for;
//   - membership bootstraps and joins the Raft cluster;
//   - security holds tokens, certificates and secrets;
//   - artifacts stores and replicates jobs' programs.
package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/master/internal/peerapi"
)

// shutdownTimeout is how long open requests get to finish when the master stops.
const shutdownTimeout = 2 * time.Second

// Serve runs a master with its API on listener, until ctx ends, the master is removed, or its replica fails.
// It closes listener. Workers are left running.
func Serve(ctx context.Context, listener net.Listener, cfg Config) error {
	defer listener.Close()
	cfg.Retention = cmp.Or(cfg.Retention, DefaultRetention)
	cfg.HeartbeatTimeout = cmp.Or(cfg.HeartbeatTimeout, DefaultHeartbeatTimeout)
	if cfg.Retention < time.Second || cfg.HeartbeatTimeout < time.Second {
		return fmt.Errorf("--retention and --heartbeat-timeout must be at least 1s, and are %v and %v",
			cfg.Retention, cfg.HeartbeatTimeout)
	}
	self, err := api.NewClientAs(cfg.Auth, listener.Addr().String())
	if err != nil {
		return err
	}
	defer self.Close()
	peers := peerapi.NewClient(cfg.Auth)
	defer peers.Close()
	parts := newComponents(&cfg, self, peers)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	startServer(ctx, group, listener, cfg.Auth.Server(parts.api.NewHandler()))
	if cfg.Java != nil {
		startServer(ctx, group, cfg.Java, auth.Config{Plain: true}.Server(parts.api.NewJavaHandler()))
	}
	group.Go(func() error { return cfg.Store.Failure(ctx) })
	group.Go(func() error {
		parts.membership.Run(ctx)
		stop() // unless ctx has ended, this master was removed
		return nil
	})
	for _, runLoop := range parts.loops {
		group.Go(func() error {
			runLoop(ctx)
			return nil
		})
	}
	return group.Wait()
}

// startServer serves listener in group, until ctx ends.
func startServer(ctx context.Context, group *errgroup.Group, listener net.Listener, server *http.Server) {
	server.BaseContext = func(net.Listener) context.Context { return ctx } // ends streams and blocking queries
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		shutdownCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
		defer cancel()
		_ = server.Shutdown(shutdownCtx) // Close ends the requests that outlast the timeout
		return server.Close()
	})
}
