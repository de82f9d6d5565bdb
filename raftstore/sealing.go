package raftstore

import (
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"maps"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/redact"
)

// An earlier release stored in plain text some parameters that are now secret. They are replaced everywhere in one
// command, because equal parameters must stay equal: a job's limits and a plan both depend on that.

// ValueID identifies the plain value of a cluster's parameter without holding it.
type ValueID struct {
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	SHA256  string `json:"sha256"`
}

// NewValueID returns the id of a parameter that is in plain text.
func NewValueID(cluster string, p api.Pair) ValueID {
	sum := sha256.Sum256([]byte(p.Value))
	return ValueID{cluster, p.Name, hex.EncodeToString(sum[:])}
}

// SealedValue is what replaces a plain value.
type SealedValue struct {
	ValueID
	Sealed string `json:"sealed"`
}

// ListPlainSecrets yields each secret parameter that is not sealed, with its cluster's name, once for each use.
func (s *State) ListPlainSecrets() iter.Seq2[string, api.Pair] {
	return func(yield func(string, api.Pair) bool) {
		for cluster, parameters := range s.listParameters() {
			for _, p := range slices.Concat(parameters...) {
				if !p.Secret && p.IsSecret() && !yield(cluster, p) {
					return
				}
			}
		}
	}
}

// listParameters returns every stored list of parameters, by cluster.
func (s *State) listParameters() map[string][][]api.Pair {
	lists := map[string][][]api.Pair{}
	for name, c := range s.Clusters {
		lists[name] = append(lists[name], c.Parameters)
		for _, v := range c.Versions {
			lists[name] = append(lists[name], v.Parameters)
		}
		if c.RetainedJob != nil {
			lists[name] = append(lists[name], c.RetainedJob.Request.Parameters)
		}
	}
	for _, j := range s.Jobs {
		lists[j.Cluster] = append(lists[j.Cluster], j.Request.Parameters)
	}
	return lists
}

type sealedValues map[ValueID]string

func (s *State) sealValues(list []SealedValue) {
	values := sealedValues{}
	for _, v := range list {
		values[v.ValueID] = v.Sealed
	}
	for _, old := range slices.Collect(maps.Values(s.Clusters)) {
		c := *old
		c.Parameters, _ = values.sealParameters(c.Name, c.Parameters)
		c.Versions = slices.Clone(c.Versions)
		for i, v := range c.Versions {
			c.Versions[i].Parameters, _ = values.sealParameters(c.Name, v.Parameters)
		}
		if c.RetainedJob != nil {
			c.RetainedJob = values.sealJob(c.RetainedJob)
		}
		s.putCluster(&c)
	}
	for _, old := range slices.Collect(maps.Values(s.Jobs)) {
		if j := values.sealJob(old); j != old {
			s.putJob(j)
		}
	}
}

// sealParameters returns a sealed copy of parameters, and the plain ones that it replaced.
func (values sealedValues) sealParameters(cluster string, parameters []api.Pair) (sealed, replaced []api.Pair) {
	sealed = slices.Clone(parameters)
	for i, p := range parameters {
		if value, found := values[NewValueID(cluster, p)]; found && !p.Secret {
			sealed[i] = api.Pair{Name: p.Name, Value: value, Secret: true}
			replaced = append(replaced, p)
		}
	}
	return sealed, replaced
}

// sealJob returns old if it has none of the values. A job's messages may quote them too.
func (values sealedValues) sealJob(old *Job) *Job {
	sealed, replaced := values.sealParameters(old.Cluster, old.Request.Parameters)
	if len(replaced) == 0 {
		return old
	}
	j, redactor := *old, redact.NewReplacer(replaced)
	j.Request.Parameters, j.EndReason, j.Notes = sealed, redactor.Replace(j.EndReason), slices.Clone(j.Notes)
	for i, note := range j.Notes {
		j.Notes[i] = redactor.Replace(note)
	}
	for _, p := range replaced {
		j.PlainParameters = append(slices.Clip(j.PlainParameters), p.Name)
	}
	return &j
}
