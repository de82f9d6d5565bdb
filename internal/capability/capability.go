// Package capability declares what each built-in job needs from the masters, the scheduler and the worker runtime.
// That code tests a capability, and never an artifact's name.
package capability

import (
	"github.com/mantid-io/mantid/api"
)

// Set holds the capabilities of a job. The zero value is that of a user's program.
type Set struct {
	// IsSourceJob is set if the job has no output but what a subscription selects. The live jobs of its cluster
	// divide the events between them, so a consumer must read from all of them.
	IsSourceJob bool
	// NeedsCustomPort is set if each worker listens on a second port, for Mantis's Java publisher.
	NeedsCustomPort bool
	// StartsFromCachedAssignment is set if a restarted worker may serve before a master has answered it.
	StartsFromCachedAssignment bool
}

var byArtifact = map[string]Set{
	api.PublishSourceArtifact: {IsSourceJob: true, NeedsCustomPort: true, StartsFromCachedAssignment: true},
	api.KafkaSourceArtifact:   {IsSourceJob: true},
}

// Get returns the capabilities of the jobs that run an artifact.
func Get(artifact string) Set { return byArtifact[artifact] }
