package wire

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
)

const (
	// Path is where a worker or an application accepts the upgrade.
	Path = "/mantid"
	// SenderPath is where a worker accepts it from another of its job.
	SenderPath = "/mantid/stage"
	// protocol names the version. A change that old peers cannot skip needs a new one.
	protocol = "mantid/1"

	handshakeTimeout = 3 * time.Second
)

// upgradeResponse accepts the upgrade.
const upgradeResponse = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + protocol + "\r\n\r\n"

// Dial connects to the worker at addr, and verifies that it is the one that hello names. If the worker rejects the
// connection, the error is a [*Refusal].
func Dial(ctx context.Context, credentials auth.Config, addr string, hello Hello) (*Conn, HelloResponse, error) {
	timeout, path := handshakeTimeout, Path
	if hello.Sender != nil {
		// A failed link makes windows partial, so a busy worker gets as long as it would once connected.
		timeout, path = IdleTimeout, SenderPath
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if hello.Collector == nil { // a collector dials an application
		credentials = credentials.ToWorker(hello.JobID)
	}
	conn, err := credentials.Dial(ctx, addr)
	if err != nil {
		return nil, HelloResponse{}, err
	}
	stopClosing := context.AfterFunc(ctx, func() { conn.Close() })
	var response HelloResponse
	c, err := requestUpgrade(ctx, conn, credentials, addr+path)
	if err == nil {
		response, err = c.exchangeHello(hello)
	}
	if !stopClosing() {
		err = fmt.Errorf("no answer to the handshake: %w", ctx.Err())
	}
	if err != nil {
		conn.Close()
		return nil, response, err
	}
	return c, response, nil
}

func requestUpgrade(ctx context.Context, conn net.Conn, credentials auth.Config, target string) (*Conn, error) {
	const maxResponseBytes = 16 << 10
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, credentials.URL(target), nil)
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {protocol}}
	credentials.Sign(req.Header)
	if err := req.Write(conn); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(io.LimitReader(conn, maxResponseBytes))
	resp, err := http.ReadResponse(reader, req)
	if err != nil {
		return nil, fmt.Errorf("the server is not a Mantid worker: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusSwitchingProtocols && resp.Header.Get("Upgrade") == protocol {
		return newConn(conn, reader), nil
	}
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBodyBytes)) // the status suffices without a body
	refusal := &Refusal{resp.StatusCode, strings.TrimSpace(string(body))}
	switch {
	case refusal.IsAuthFailure():
		return nil, refusal
	case auth.IsTLSRequiredResponse(body):
		return nil, fmt.Errorf("the server requires TLS: set %s to the installation's ca.pem, "+
			"or for an application, the parameter servers.tls", auth.EnvCA)
	}
	return nil, fmt.Errorf("the server does not support %s: status %d, %q", protocol, resp.StatusCode, body)
}

func (c *Conn) exchangeHello(hello Hello) (response HelloResponse, err error) {
	if err := c.Write(hello); err != nil {
		return response, err
	}
	f, err := c.read()
	if err != nil {
		return response, err
	}
	if f.Kind == KindRefusal {
		refusal := &Refusal{}
		if err := f.Decode(func(decoded Refusal) { *refusal = decoded }); err != nil {
			return response, err
		}
		return response, refusal
	}
	if err := f.Decode(func(decoded HelloResponse) { response = decoded }); err != nil {
		return response, err
	}
	if f.Kind != KindHelloResponse || response.Cluster != hello.Cluster || response.JobID != hello.JobID {
		return response, fmt.Errorf("the server is not a worker of job %s", hello.JobID)
	}
	return response, nil
}

// Accept upgrades a request and reads its hello. The caller responds with [Conn.Write]. After an error there is nothing
// left to do. The connection is closed if the dialer's token expires or is revoked.
func Accept(w http.ResponseWriter, r *http.Request) (*Conn, Hello, error) {
	if requested := r.Header.Get("Upgrade"); requested != protocol {
		err := fmt.Errorf("this worker speaks %s, not %.40q: upgrade the older side", protocol, requested)
		http.Error(w, err.Error(), http.StatusUpgradeRequired)
		return nil, Hello{}, err
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, Hello{}, err
	}
	c := newConn(conn, buffered.Reader)
	context.AfterFunc(r.Context(), func() {
		if auth.CheckRevocation(r.Context()) != nil {
			conn.Close()
		}
	})
	hello, err := c.readHello()
	if err != nil {
		conn.Close()
		return nil, Hello{}, err
	}
	return c, hello, nil
}

// readHello completes the upgrade. It bounds the hello's size and duration, since the dialer counts against no other
// limit yet.
func (c *Conn) readHello() (hello Hello, err error) {
	defer time.AfterFunc(IdleTimeout, c.Close).Stop()
	if err := c.write([]byte(upgradeResponse), false); err != nil {
		return hello, err
	}
	c.limit = maxHelloBytes
	f, err := c.read()
	c.limit = maxFrameBytes
	if err != nil {
		return hello, err
	}
	if f.Kind != KindHello {
		return hello, fmt.Errorf("the first frame is of kind %d, expected a hello", f.Kind)
	}
	err = f.Decode(func(decoded Hello) { hello = decoded })
	return hello, err
}

// WriteAuthError responds to a request whose caller is not authorized.
func WriteAuthError(w http.ResponseWriter, err error) {
	status := auth.Status(err)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	http.Error(w, err.Error(), cmp.Or(status, http.StatusServiceUnavailable))
}
