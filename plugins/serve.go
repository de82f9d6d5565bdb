package plugins

import (
	"context"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/go-plugin"

	"github.com/mantid-io/mantid/plugins/internal/protocol"
)

// instanceIdleTimeout is how long a stage's strategy is kept after its last request.
const instanceIdleTimeout = 10 * time.Minute

// Serve is the whole of a plugin's main function. It returns when the master
// ends the plugin, and exits if the master dies. What a plugin writes to
// standard error goes to the master's log at the debug level.
func Serve(factory Factory) {
	s := &server{factory: factory, instances: map[string]*instance{}}
	go func() {
		for masterPID := os.Getppid(); os.Getppid() == masterPID; time.Sleep(time.Second) {
			s.evictIdleInstances(time.Now())
		}
		os.Exit(1)
	}()
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: protocol.Handshake, GRPCServer: plugin.DefaultGRPCServer,
		Plugins: plugin.PluginSet{protocol.Kind: &protocol.Service[Wish]{Handle: s.handleRequest}},
	})
}

type server struct {
	factory   Factory
	mu        sync.Mutex
	instances map[string]*instance
}

type instance struct {
	sync.Mutex
	strategy Strategy
	lastUsed time.Time // under the server's lock
}

// handleRequest turns a panic into an error, so that one job's config cannot end the plugin for all.
func (s *server) handleRequest(ctx context.Context, request protocol.Request) (response protocol.Response[Wish]) {
	defer func() {
		if failure := recover(); failure != nil {
			response = protocol.Response[Wish]{Error: fmt.Sprint("panic: ", failure)}
		}
	}()
	var err error
	if request.Observation == nil {
		_, err = s.factory(request.Config)
	} else {
		response.Wish, err = s.decide(ctx, request)
	}
	if err != nil {
		response.Error = err.Error()
	}
	return response
}

func (s *server) decide(ctx context.Context, request protocol.Request) (_ Wish, err error) {
	s.mu.Lock()
	entry := s.instances[request.Instance]
	if entry == nil {
		entry = new(instance)
		s.instances[request.Instance] = entry
	}
	entry.lastUsed = time.Now()
	s.mu.Unlock()
	entry.Lock()
	defer entry.Unlock()
	if entry.strategy == nil {
		strategy, err := s.factory(request.Config)
		if err != nil {
			return Wish{}, err
		}
		entry.strategy = strategy
	}
	return entry.strategy.Decide(ctx, request.Observation)
}

func (s *server) evictIdleInstances(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.instances, func(_ string, entry *instance) bool {
		return now.Sub(entry.lastUsed) > instanceIdleTimeout
	})
}
