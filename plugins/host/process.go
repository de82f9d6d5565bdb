package host

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mantid-io/mantid/plugins"
	"github.com/mantid-io/mantid/plugins/internal/protocol"
)

const (
	startTimeout = 5 * time.Second
	// The backoff before a restart doubles, and is reset once the plugin has run for backoffResetUptime.
	initialBackoff, maxBackoff = 250 * time.Millisecond, 15 * time.Second
	backoffResetUptime         = time.Minute
)

// process is one plugin, through all its restarts.
type process struct {
	path string
	log  *slog.Logger

	mu         sync.Mutex
	current    *session
	downErr    error // why current is nil
	faultCount int
}

// session is one run of a plugin.
type session struct {
	conn   *grpc.ClientConn
	cancel context.CancelCauseFunc
}

// call sends a request. It restarts a plugin that does not respond, or whose response is invalid.
func (p *process) call(
	ctx context.Context, request protocol.Request,
) (response protocol.Response[plugins.Wish], err error) {
	p.mu.Lock()
	s, downErr := p.current, p.downErr
	p.mu.Unlock()
	if s == nil {
		return response, downErr
	}
	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err = protocol.Call[plugins.Wish](callCtx, s.conn, request)
	switch {
	case ctx.Err() != nil:
		return response, ctx.Err()
	case status.Code(err) == codes.DeadlineExceeded || err != nil && callCtx.Err() != nil:
		err = fmt.Errorf("it did not answer within %v", callTimeout)
	case status.Code(err) == codes.ResourceExhausted:
		err = fmt.Errorf("its answer is over the limit of %d bytes", protocol.MaxResponseBytes)
	case err != nil:
		err = fmt.Errorf("it crashed or broke its connection (%.200s)", status.Convert(err).Message())
	case response.Wish.Workers < 0 || response.Wish.Workers > maxRecommendedWorkers:
		err = fmt.Errorf("it asked for %d workers", response.Wish.Workers)
	default:
		return response, nil
	}
	s.cancel(err)
	return protocol.Response[plugins.Wish]{}, p.recordFailure(s, err)
}

// recordFailure takes a session out of use, and returns the error for the plugin's callers.
func (p *process) recordFailure(s *session, err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == s {
		p.current, p.downErr = nil, fmt.Errorf("%w, and is being restarted", err)
		p.faultCount++
		p.log.Warn("a plugin has failed, and will be restarted", "error", err)
	}
	return p.downErr
}

func (p *process) supervise(ctx context.Context) {
	// Linux kills the child when the thread that started it exits, so this goroutine must keep its thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for delay := initialBackoff; ; delay = min(2*delay, maxBackoff) {
		startTime := time.Now()
		if err := p.run(ctx); err != nil && ctx.Err() == nil {
			_ = p.recordFailure(nil, fmt.Errorf("it did not start (%.300s)", strings.Join(strings.Fields(err.Error()), " ")))
		}
		if time.Since(startTime) > backoffResetUptime {
			delay = initialBackoff
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
	}
}

// run returns once the plugin has ended, with an error only if it never served.
func (p *process) run(parent context.Context) error {
	checksum, err := readChecksum(p.path + checksumSuffix)
	if err != nil {
		return err
	}
	socketDirectory, err := os.MkdirTemp("", "mantid-plugin")
	if err != nil {
		return err
	}
	defer os.RemoveAll(socketDirectory)
	ctx, cancel := context.WithCancelCause(parent)
	// A plugin that hangs would ignore a request to stop, so it is always killed, with its children.
	cmd := exec.CommandContext(ctx, p.path)
	cmd.SysProcAttr = childAttributes()
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.Env = append(slices.DeleteFunc(os.Environ(), isCredential), plugin.EnvUnixSocketDir+"="+socketDirectory)
	output := slog.NewLogLogger(p.log.Handler(), slog.LevelDebug).Writer()
	client := plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig: protocol.Handshake, Plugins: plugin.PluginSet{
			protocol.Kind: &protocol.Service[plugins.Wish]{},
		}, AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		Cmd: cmd, SkipHostEnv: true, AutoMTLS: true, SecureConfig: checksum, StartTimeout: startTimeout,
		Logger: hclog.NewNullLogger(), Stderr: output, SyncStderr: output, SyncStdout: output,
	})
	defer client.Kill()
	defer cancel(nil)
	startTimer := time.AfterFunc(startTimeout-100*time.Millisecond, func() {
		cancel(fmt.Errorf("it stalled for %v", startTimeout))
	})
	conn, err := connect(client)
	startTimer.Stop()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	s := &session{conn, cancel}
	p.mu.Lock()
	p.current = s
	p.mu.Unlock()
	p.log.Info("plugin started", "pid", cmd.Process.Pid)
	for !client.Exited() {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(initialBackoff):
		}
	}
	if ctx.Err() == nil {
		_ = p.recordFailure(s, errors.New("it exited"))
	}
	return nil
}

func connect(client *plugin.Client) (*grpc.ClientConn, error) {
	protocol, err := client.Client()
	if errors.Is(err, plugin.ErrChecksumsDoNotMatch) {
		return nil, fmt.Errorf("its SHA-256 is not the one in its %s file", checksumSuffix)
	} else if err != nil {
		return nil, err
	}
	return protocol.(*plugin.GRPCClient).Conn, nil
}

// isCredential reports whether an environment entry holds one of the master's credentials.
func isCredential(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return slices.Contains([]string{
		"MANTID_TOKEN", "NOMAD_TOKEN", "NOMAD_HTTP_AUTH", "CONSUL_HTTP_TOKEN", "CONSUL_TOKEN", "CONSUL_HTTP_AUTH",
		"VAULT_TOKEN",
	}, name)
}

// readChecksum reads what sha256sum prints. With no such file it returns nil.
func readChecksum(path string) (*plugin.SecureConfig, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	first := append(strings.Fields(strings.TrimPrefix(string(text), "\uFEFF")), "")[0]
	sum, err := hex.DecodeString(first)
	if err != nil || len(sum) != sha256.Size {
		return nil, fmt.Errorf("%s does not begin with a SHA-256 in hex; write it with sha256sum", path)
	}
	return &plugin.SecureConfig{Checksum: sum, Hash: sha256.New()}, nil
}
