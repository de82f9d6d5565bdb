package nomad

import (
	"context"
	"crypto/rand"

	nomadapi "github.com/hashicorp/nomad/api"
)

// writeItem holds a random value, so that every write changes the variable. Nomad keeps the modify index of an
// unchanged variable, and a deposed leader's check-and-set would then pass.
const writeItem = "write_id"

// Fence sets confirm, which is called between the read and the write of a job's variable, and must fail unless this
// master is still the leader. Call it before any other method.
func (s *Scheduler) Fence(confirm func(context.Context) error) { s.confirm = confirm }

// putVariable writes by check-and-set, so a deposed leader's write cannot follow its successor's, however late it
// comes.
func (s *Scheduler) putVariable(ctx context.Context, variable *nomadapi.Variable) error {
	stored, _, err := s.client.Variables().Peek(variable.Path, newQueryOptions(ctx))
	if stored != nil {
		variable.ModifyIndex = stored.ModifyIndex
	}
	if err == nil && s.confirm != nil {
		err = s.confirm(ctx)
	}
	if err == nil {
		variable.Items[writeItem] = rand.Text()
		_, _, err = s.client.Variables().CheckedUpdate(variable, newWriteOptions(ctx))
	}
	return err
}
