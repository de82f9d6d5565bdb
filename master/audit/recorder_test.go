package audit

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
)

func TestRecorder_DropsDuplicateWorkerEntries(t *testing.T) {
	log := Open(t.TempDir())
	defer log.Close()
	recorder := NewRecorder(RecorderConfig{
		Log: log, NodeID: "m1", OnFailure: func(_ api.AuditEntry, err error) { t.Error(err) },
	})
	startTime := time.Now()
	future := startTime.Add(time.Hour)
	for _, elapsed := range []time.Duration{0, time.Second, duplicatePeriod} {
		recorder.RecordWorkerEntries("Shop-1", []api.AuditEntry{
			{Who: "reader", Time: future, Via: "Other-1"},
			{Who: "rejected", Time: future, Status: http.StatusForbidden},
		}, startTime.Add(elapsed))
	}
	entries, err := recorder.Read(t.Context(), Query{Limit: 10})
	var actual []string
	for _, entry := range entries {
		actual = append(actual, fmt.Sprint(entry.Master, " ", entry.Via, " ", entry.Who, " ", entry.Time.Sub(startTime)))
	}
	expected := []string{"m1 Shop-1 reader 0s", "m1 Shop-1 rejected 0s", "m1 Shop-1 reader 5s"}
	if err != nil || !slices.Equal(actual, expected) {
		t.Errorf("the log has %q (%v), expected %q", actual, err, expected)
	}
}
