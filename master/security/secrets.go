package security

import (
	"context"
	"net/http"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/authority"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/raftstore"
)

// MaxSecretBytes bounds the values of a job's secret parameters, taken together.
const MaxSecretBytes = 16 << 10

// Unsealer decrypts secret parameters.
type Unsealer struct{ cfg Config }

// getStateKey returns the sealing key that masters with no security directory keep in the state, or "".
func (u Unsealer) getStateKey() (key string) {
	u.cfg.Store.View(func(s *raftstore.State) { key = s.Key })
	return key
}

// unsealValue tries stateKey first, so that it also opens a value sealed before the masters were secured.
func (u Unsealer) unsealValue(stateKey, cluster string, p api.Pair) (string, error) {
	if stateKey != "" {
		if value, err := authority.KeyOf(stateKey).Unseal(cluster, p.Name, p.Value); err == nil {
			return value, nil
		}
	}
	return u.cfg.GetMaterial().Key.Unseal(cluster, p.Name, p.Value)
}

// UnsealParameters returns a copy of a cluster's or a job's parameters, with the secret ones in plain text.
func (u Unsealer) UnsealParameters(cluster string, sealed []api.Pair) (parameters []api.Pair, err error) {
	parameters = slices.Clone(sealed)
	for i, p := range parameters {
		if p.Secret && err == nil {
			parameters[i].Value, err = u.unsealValue(u.getStateKey(), cluster, p)
		}
	}
	return parameters, err
}

// GetWorkerParameters returns a job's parameters for its assignments; see [raftstore.Job.PlainParameters].
// The caller holds the lock of s.
func (u Unsealer) GetWorkerParameters(s *raftstore.State, job *raftstore.Job) ([]api.Pair, error) {
	if len(job.PlainParameters) == 0 {
		return job.Request.Parameters, nil
	}
	parameters := slices.Clone(job.Request.Parameters)
	for i, p := range parameters {
		if !slices.Contains(job.PlainParameters, p.Name) {
			continue
		}
		value, err := u.unsealValue(s.Key, job.Cluster, p)
		if err != nil {
			return nil, err
		}
		parameters[i] = api.Pair{Name: p.Name, Value: value}
	}
	return parameters, nil
}

// Sealer encrypts secret parameters. It runs on the leader, since it may write to the Raft log.
type Sealer struct {
	Unsealer
	writer    *replica.Writer
	migration migrationState
}

// NewSealer returns a sealer that is safe for concurrent use.
func NewSealer(cfg Config, writer *replica.Writer) *Sealer {
	return &Sealer{Unsealer: Unsealer{cfg}, writer: writer}
}

// SealParameters encrypts, in place, the secret parameters of a request. A parameter that is secret in the cluster
// stays secret, and a client may send back a sealed value that it has read. Errors name the request's field.
func (s *Sealer) SealParameters(ctx context.Context, field, cluster string, parameters []api.Pair) error {
	var stored []api.Pair
	s.cfg.Store.View(func(state *raftstore.State) {
		if c := state.Clusters[cluster]; c != nil {
			stored = c.Parameters
		}
	})
	totalBytes := 0
	for i, p := range parameters {
		isSecret := p.IsSecret() ||
			slices.ContainsFunc(stored, func(old api.Pair) bool { return old.Name == p.Name && old.Secret })
		if authority.IsSealed(p.Value) {
			value, err := s.unsealValue(s.getStateKey(), cluster, p)
			if err == nil {
				p.Value, isSecret = value, true
			} else if isSecret {
				return api.Errorf(http.StatusBadRequest, "%s[%d].value: %v", field, i, err)
			}
		}
		if !isSecret {
			continue
		}
		totalBytes += len(workerapi.Credential{Secrets: []api.Pair{p}}.Encode()) * 3 / 4 // without the base64
		if totalBytes > MaxSecretBytes {
			return api.Errorf(http.StatusBadRequest,
				"%s: the secret ones are over the limit of %d bytes", field, MaxSecretBytes)
		}
		key, err := s.EnsureKey(ctx)
		if err != nil {
			return err
		}
		parameters[i] = api.Pair{Name: p.Name, Value: key.Seal(cluster, p.Name, p.Value), Secret: true}
	}
	return nil
}

// EnsureKey returns the sealing key of the security directory. With no directory it returns the key in the state,
// which the first call creates.
func (s *Sealer) EnsureKey(ctx context.Context) (_ authority.Key, err error) {
	if s.cfg.IsSecure {
		return s.cfg.GetMaterial().Key, nil
	}
	if s.getStateKey() == "" {
		_, err = s.writer.Apply(ctx, raftstore.Command{OfferKey: new(auth.NewSecret())})
	}
	return authority.KeyOf(s.getStateKey()), err
}

// GetKeyFingerprint returns the fingerprint of the sealing key, or "" if there is none yet.
// The caller holds the lock of state.
func (s *Sealer) GetKeyFingerprint(state *raftstore.State) string {
	switch {
	case s.cfg.IsSecure:
		return s.cfg.GetMaterial().Key.Fingerprint()
	case state.Key != "":
		return authority.KeyOf(state.Key).Fingerprint()
	}
	return ""
}
