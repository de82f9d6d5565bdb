package chaos

import (
	"fmt"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// MaxEntries is how many a list holds. A list is a cluster's scaler rules: an
// append returns its position, so one that is lost or applied twice shows.
const MaxEntries = 100

// Outcome is what a client learned of a call.
type Outcome int

// A read that fails tells nothing, and is not recorded.
const (
	Done Outcome = iota
	// Full is the refusal of an append to a list of [MaxEntries].
	Full
	// Unsent is a failure that the client vouches has changed nothing.
	Unsent
	// Unknown is a failure that may take effect at any later time, or never.
	Unknown
)

// Call is an append to one list or, with no Entry, a read of it.
type Call struct {
	Client     int
	Begin, End time.Duration // since any fixed time
	Entry      string        // unique to the call
	Outcome    Outcome
	// Position, from 1, is where an append that is Done went.
	Position int
	Read     []string
}

// History is the calls on one list, which began empty.
type History []Call

var listModel = porcupine.Model{
	Init:  func() any { return []string(nil) },
	Equal: func(a, b any) bool { return slices.Equal(a.([]string), b.([]string)) },
	Step:  func(state, call, _ any) (bool, any) { return applyCall(state.([]string), call.(Call)) },
}

func applyCall(list []string, c Call) (possible bool, next []string) {
	switch full := len(list) == MaxEntries; {
	case c.Entry == "":
		return slices.Equal(c.Read, list), list
	case c.Outcome == Unsent:
		return true, list
	case full:
		return c.Outcome != Done, list
	}
	return c.Outcome == Unknown || c.Outcome == Done && c.Position == len(list)+1, append(slices.Clip(list), c.Entry)
}

// Check returns nil if the history is linearizable. It must end with a read, which shows that no acknowledged write was
// lost.
func (h History) Check() error {
	if len(h) == 0 || h[len(h)-1].Entry != "" {
		return fmt.Errorf("the history of %d calls does not end with a read", len(h))
	}
	last := h[len(h)-1]
	var operations []porcupine.Operation
	for _, c := range h {
		end := c.End
		if c.Outcome == Unknown {
			// One that the last read lacks took effect after it, if ever. Leaving it out spares the search every other place.
			if end = last.End; !slices.Contains(last.Read, c.Entry) {
				continue
			}
		}
		operations = append(operations,
			porcupine.Operation{ClientId: c.Client, Input: c, Call: int64(c.Begin), Return: int64(end)})
	}
	if result := porcupine.CheckOperationsTimeout(listModel, operations, time.Minute); result != porcupine.Ok {
		return fmt.Errorf("porcupine finds the history of %d calls %s", len(h), result)
	}
	return nil
}
