package kafka

import (
	"testing"

	"github.com/mantid-io/mantid/internal/workerapi"
)

func TestGetDefaultGroup_EndsWithUIDSuffix(t *testing.T) {
	for uid, expected := range map[string]string{"RANDOM": "mantid-A-b", "RANDOM-0a1b2c3d": "mantid-A-b-0a1b2c3d"} {
		if got := getDefaultGroup(workerapi.Assignment{Cluster: "A-b", UID: uid}); got != expected {
			t.Errorf("the group of UID %s is %s, expected %s", uid, got, expected)
		}
	}
}

func TestIsStaleMember_MatchesOnlyEndedWorkers(t *testing.T) {
	const generation = 2
	job := workerapi.Assignment{UID: "A", Number: 4, Members: []workerapi.Member{{Number: 3}, {Number: 4}}}
	for name, c := range map[string]struct {
		clientID string
		expected bool
	}{
		"a failed worker":               {formatClientID(workerapi.Assignment{UID: "A", Number: 1}, 1), true},
		"this worker before a replay":   {formatClientID(job, 1), true},
		"this worker":                   {formatClientID(job, generation), false},
		"a live worker before a replay": {formatClientID(workerapi.Assignment{UID: "A", Number: 3}, 1), false},
		"a worker that started later":   {formatClientID(workerapi.Assignment{UID: "A", Number: 5}, generation), false},
		"another job's worker":          {formatClientID(workerapi.Assignment{UID: "B", Number: 1}, 1), false},
		"another program":               {"1-1", false},
	} {
		if got := isStaleMember(c.clientID, job, generation); got != c.expected {
			t.Errorf("%s: isStaleMember(%q) = %v", name, c.clientID, got)
		}
	}
}
