package security

import (
	"context"
	"encoding/json"
	"regexp"
	"sync"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/raftstore"
)

// migrationState records that the state has no secret parameter in plain text. Only a leader of an earlier release or
// a restore can add one, and either ends the term. A term is identified by its [raftstore.Store.LeaderChanged].
type migrationState struct {
	mu sync.Mutex
	// checkedTerm is the term in which the state was found to have none.
	checkedTerm <-chan struct{}
	// deferredTerm is a term in which a master of an earlier release was a member. Sealing then waits for format 2.
	deferredTerm <-chan struct{}
}

// SealStoredSecrets seals the secret parameters that an earlier release stored in plain text. The leader calls it
// before each response, so that no view shows one. It reads the state once in a term.
func (s *Sealer) SealStoredSecrets(ctx context.Context) error {
	store, migration := s.cfg.Store, &s.migration
	term := store.LeaderChanged()
	migration.mu.Lock()
	isChecked := migration.checkedTerm == term || migration.deferredTerm == term && !s.writer.CanUseFormat(2)
	migration.mu.Unlock()
	if isChecked {
		return nil
	}
	if err := replica.ConfirmLeadership(ctx, store, replica.WriteTimeout); err != nil {
		return err
	}
	plainValues := map[raftstore.ValueID]string{}
	store.View(func(state *raftstore.State) {
		for cluster, p := range state.ListPlainSecrets() {
			plainValues[raftstore.NewValueID(cluster, p)] = p.Value
		}
	})
	var err error
	if len(plainValues) > 0 {
		err = s.applySealedValues(ctx, plainValues)
	}
	migration.mu.Lock()
	defer migration.mu.Unlock()
	switch {
	case err == nil:
		migration.checkedTerm = term
	case replica.IsMixedVersions(err):
		migration.deferredTerm = term
	default:
		return err
	}
	return nil
}

// applySealedValues may run in several requests at once: sealing is deterministic, and the command is idempotent.
func (s *Sealer) applySealedValues(ctx context.Context, plainValues map[raftstore.ValueID]string) error {
	key, err := s.EnsureKey(ctx)
	if err != nil {
		return err
	}
	var cmd raftstore.Command
	for id, value := range plainValues {
		sealed := raftstore.SealedValue{ValueID: id, Sealed: key.Seal(id.Cluster, id.Name, value)}
		cmd.SealedValues = append(cmd.SealedValues, sealed)
	}
	_, err = s.writer.Apply(ctx, cmd)
	return err
}

// plainPairPattern matches an encoded [api.Pair] that is not marked secret.
var plainPairPattern = regexp.MustCompile(`\{"name":"(?:[^"\\]|\\.)*","value":"(?:[^"\\]|\\.)*"\}`)

// MaskPlainSecrets masks the secret parameters that an earlier release recorded in an audit entry's command.
func MaskPlainSecrets(change json.RawMessage) json.RawMessage {
	return plainPairPattern.ReplaceAllFunc(change, func(encoded []byte) []byte {
		var p api.Pair
		if json.Unmarshal(encoded, &p) != nil || !p.IsSecret() {
			return encoded
		}
		masked, _ := json.Marshal(api.Pair{Name: p.Name, Value: "***"}) // strings always encode
		return masked
	})
}
