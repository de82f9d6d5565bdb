package worker

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// minRefreshInterval bounds how often unknown tokens make a worker call the masters.
const minRefreshInterval = 200 * time.Millisecond

// accessCache holds the tokens and certificates that a worker has from the masters. It is also stored in a file, so
// it outlasts an outage of the masters and a restart.
type accessCache struct {
	env       Env
	log       *slog.Logger
	getClient func() *api.Client

	keyring      auth.Keyring
	certificates atomic.Pointer[auth.Certificates]
	version      atomic.Uint64 // 0 until there is one

	refreshMu sync.Mutex
	// lastRefreshTime is when the last call to the masters began, and lastRefreshErr is its result.
	lastRefreshTime time.Time
	lastRefreshErr  error
	tokens          []api.Token // those in keyring
}

func (c *accessCache) path() string { return filepath.Join(c.env.StateDir, "access.json") }

// load reads the certificates in the job's credential, and then the file, unless that is missing or corrupt.
func (c *accessCache) load() error {
	certificates, err := auth.ParseCertificates([]byte(c.env.Credential.CA), []byte(c.env.Credential.Own))
	if err != nil {
		return fmt.Errorf("%s: %w", workerapi.EnvCredential, err)
	}
	c.certificates.Store(certificates)
	var cached workerapi.WorkerAccess
	data, err := os.ReadFile(c.path())
	if c.env.StateDir != "" && err == nil && json.Unmarshal(data, &cached) == nil {
		_ = c.apply(cached) // the credential's certificate then stays
	}
	return nil
}

// apply installs the tokens of access, and its certificate if that is valid.
func (c *accessCache) apply(access workerapi.WorkerAccess) error {
	c.tokens = access.Tokens
	c.keyring.Set(access.Tokens)
	c.version.Store(access.Version)
	if access.Chain == "" {
		return nil
	}
	chainAndKey := []byte(access.Chain)
	for block, rest := pem.Decode([]byte(c.env.Credential.Own)); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			chainAndKey = append(chainAndKey, pem.EncodeToMemory(block)...)
		}
	}
	renewed, err := auth.ParseCertificates([]byte(access.CA), chainAndKey)
	if err == nil {
		err = renewed.Check(time.Now())
	}
	if err == nil {
		c.certificates.Store(renewed)
	}
	return err
}

// refresh returns the result of a request to the masters that began after this call did.
func (c *accessCache) refresh(ctx context.Context) error {
	callTime := time.Now()
	c.refreshMu.Lock()
	defer c.refreshMu.Unlock()
	if !c.lastRefreshTime.After(callTime) {
		time.Sleep(time.Until(c.lastRefreshTime.Add(minRefreshInterval)))
		c.lastRefreshTime = time.Now()
		// Other callers share the result, so this one's cancellation must not affect it.
		c.lastRefreshErr = c.fetch(context.WithoutCancel(ctx))
	}
	return c.lastRefreshErr
}

func (c *accessCache) fetch(ctx context.Context) error {
	client := c.getClient()
	if client == nil {
		return errors.New("no master has been found")
	}
	access, err := workerapi.NewClient(client).WorkerAccess(ctx, c.env.JobID)
	if err != nil || access.Version == c.version.Load() {
		return err
	}
	if access.Partial {
		access.Tokens = appendUnlisted(access.Tokens, c.tokens)
	}
	if err := c.apply(access); err != nil {
		c.log.Error("the renewed certificate is invalid, so the current one stays", "error", err)
	}
	if err := c.env.writeStateFile(c.path(), access); err != nil {
		c.log.Warn("cannot cache the tokens' hashes, so a restart will need a master", "error", err)
		_ = os.Remove(c.path()) // an older list may have a token that is revoked
	}
	return nil
}

// appendUnlisted appends the cached tokens whose names are not in listed. That list is from masters that have lost
// their state, and dropping those tokens would disconnect applications until a restore.
func appendUnlisted(listed, cached []api.Token) []api.Token {
	isListed := map[string]bool{}
	for _, token := range listed {
		isListed[token.Name] = true
	}
	unlisted := slices.DeleteFunc(slices.Clone(cached), func(token api.Token) bool { return isListed[token.Name] })
	return append(listed, unlisted...)
}

// findToken looks hash up, and refreshes the cache if it is unknown, since the token may be new.
func (c *accessCache) findToken(ctx context.Context, hash string) (auth.Caller, context.Context, error) {
	caller, validityCtx, err := c.keyring.Find(hash)
	if !errors.Is(err, auth.ErrNoSuchToken) {
		return caller, validityCtx, err
	}
	if err := c.refresh(ctx); err != nil && c.version.Load() == 0 {
		return caller, validityCtx, errors.New("this worker has yet to learn the tokens from a master")
	}
	return c.keyring.Find(hash)
}
