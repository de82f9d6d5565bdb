package chaos

import (
	"fmt"
	"testing"
	"time"
)

func TestHistory_DetectsNonLinearizableCalls(t *testing.T) {
	add := func(begin, end time.Duration, entry string, outcome Outcome, position int) Call {
		return Call{Begin: begin, End: end, Entry: entry, Outcome: outcome, Position: position}
	}
	read := func(begin, end time.Duration, entries ...string) Call {
		return Call{Begin: begin, End: end, Read: entries}
	}
	var full History
	var all []string
	for i := range time.Duration(MaxEntries) {
		all = append(all, fmt.Sprint("e", int(i)))
		full = append(full, add(2*i, 2*i+1, all[i], Done, len(all)))
	}
	for name, c := range map[string]struct {
		history History
		good    bool
	}{
		"in order":                        {History{add(1, 2, "a", Done, 1), add(3, 4, "b", Done, 2), read(5, 6, "a", "b")}, true},
		"overlapping, in the other order": {History{add(1, 4, "a", Done, 2), add(2, 3, "b", Done, 1), read(5, 6, "b", "a")}, true},
		"an unknown write lands late":     {History{add(1, 2, "a", Unknown, 0), read(3, 4), read(5, 6, "a")}, true},
		"an unknown write never lands":    {History{add(1, 2, "a", Unknown, 0), add(3, 4, "b", Done, 1), read(5, 6, "b")}, true},
		"a full list refuses":             {append(full, add(300, 301, "x", Full, 0), read(302, 303, all...)), true},

		"an acknowledged write is lost":   {History{add(1, 2, "a", Done, 1), read(3, 4)}, false},
		"a stale read":                    {History{add(1, 2, "a", Done, 1), read(3, 4), read(5, 6, "a")}, false},
		"a write is applied twice":        {History{add(1, 2, "a", Done, 2), read(3, 4, "a", "a")}, false},
		"two leaders give one position":   {History{add(1, 4, "a", Done, 1), add(2, 3, "b", Done, 1), read(5, 6, "a", "b")}, false},
		"writes change places":            {History{add(1, 2, "a", Done, 2), add(3, 4, "b", Done, 1), read(5, 6, "b", "a")}, false},
		"an unknown write comes and goes": {History{add(1, 2, "a", Unknown, 0), read(3, 4, "a"), read(5, 6)}, false},
		"an unsent write lands":           {History{add(1, 2, "a", Unsent, 0), read(3, 4, "a")}, false},
		"a list with room refuses":        {History{add(1, 2, "a", Full, 0), read(3, 4)}, false},
		"no read at the end":              {History{add(1, 2, "a", Done, 1)}, false},
	} {
		if err := c.history.Check(); (err == nil) != c.good {
			t.Errorf("%s: the verdict is %v", name, err)
		}
	}
}
