package api

import "fmt"

// Phase is a stage in a worker process's lifecycle. The worker itself advances it, and it never goes back.
type Phase int

// The phases, in order. A worker may skip any.
const (
	// PhaseStarting has registered, and serves nothing yet.
	PhaseStarting Phase = iota
	// PhaseListed serves, and may be discovered, but is given no work.
	PhaseListed
	// PhaseActive gets its share of the stage's events and keys.
	PhaseActive
	// PhaseStarted is also reading its source. A job is launched once all its workers are.
	PhaseStarted
	// PhaseLeaving gets no new work, and is transferring its state to its peers.
	PhaseLeaving
	// PhaseDrained holds nothing, and can be stopped with no loss.
	PhaseDrained
)

// Listed reports whether discovery shows a worker in this phase.
func (p Phase) Listed() bool { return p >= PhaseListed && p < PhaseDrained }

// Working reports whether a worker in this phase is given work.
func (p Phase) Working() bool { return p == PhaseActive || p == PhaseStarted }

func (p Phase) String() string {
	names := [...]string{"starting", "listed", "active", "started", "leaving", "drained"}
	if p < 0 || int(p) >= len(names) {
		return fmt.Sprintf("phase %d", int(p))
	}
	return names[p]
}
