package deploy

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// newMasterWithJob returns a master whose job C-1 has 2 workers in stage 1, and 1 in stage 2.
func newMasterWithJob(t *testing.T) *fakeMaster {
	m := newFakeMaster(t)
	_, err := m.applyBaseFile(t)
	testcluster.Must(t, err)
	return m
}

func TestLogs_SelectsAndPrefixesWorkers(t *testing.T) {
	m := newMasterWithJob(t)
	m.update(func() { m.jobs[0].Metadata.State = api.JobFailed })
	m.mux.HandleFunc("/api/v1/jobs/C-1/logs", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("workerIndex") == "1" {
			http.Error(w, `{"error": "it never ran"}`, http.StatusNotFound)
			return
		}
		fmt.Fprint(w, "line")
	})
	for expected, opts := range map[string]LogOptions{
		"[1/0] line\n[2/0] line\nnote: it never ran": {Index: -1},
		"[2/0] line\n":        {Stage: 2, Index: -1},
		"line\n":              {Stage: 1},
		"error: it never ran": {Stage: 1, Index: 1},
		"error: job C-1 has no worker at that stage and index; see `mantid job status C-1`": {Stage: 3},
	} {
		var output bytes.Buffer
		err := CopyLogs(t.Context(), m.client, "C", opts, &output, func(s string) { output.WriteString("note: " + s) })
		if err != nil {
			fmt.Fprint(&output, "error: ", err)
		}
		if output.String() != expected {
			t.Errorf("%+v gave %q, expected %q", opts, &output, expected)
		}
	}
}

func TestLogs_FollowMovesToAReplacementWorker(t *testing.T) {
	t.Parallel() // it waits for three polls
	m := newMasterWithJob(t)
	m.update(func() { m.jobs[0].Workers = []api.Worker{{Stage: 2, AllocID: "first"}} })
	m.mux.HandleFunc("/api/v1/jobs/C-1/logs", func(w http.ResponseWriter, _ *http.Request) {
		m.update(func() {
			worker := &m.jobs[0].Workers[0]
			fmt.Fprintln(w, worker.AllocID)
			if worker.AllocID == "second" {
				m.jobs[0].Metadata.State = api.JobCompleted
			}
			worker.AllocID = "second"
		})
	})
	var output bytes.Buffer
	testcluster.Must(t,
		CopyLogs(t.Context(), m.client, "C-1", LogOptions{Stage: 2, Follow: true}, &output, func(string) {}))
	if output.String() != "first\nsecond\n" {
		t.Errorf("got %q", &output)
	}
}

func TestTail_ReconnectsUntilTheJobEnds(t *testing.T) {
	m := newMasterWithJob(t)
	connectionCount := 0
	m.mux.HandleFunc("/api/v1/jobconnectbyid/C-1", func(w http.ResponseWriter, _ *http.Request) {
		m.update(func() {
			connectionCount++
			fmt.Fprintf(w, "data: row %d\n\n", connectionCount)
			if connectionCount == 2 {
				m.jobs[0].Metadata.State, m.jobs[0].Messages = api.JobCompleted, []string{"stopped"}
			}
		})
	})
	var messages []string
	receiver := api.Receiver{
		Row:    func(row []byte) error { messages = append(messages, string(row)); return nil },
		Flush:  func() error { return nil },
		Notice: func(text string) { messages = append(messages, text) },
	}
	testcluster.Must(t, Tail(t.Context(), m.client, "C-1", "", receiver))
	const expected = "row 1|the stream broke (EOF), and events may be missing; connecting again|row 2|" +
		"job C-1 has ended: stopped"
	if actual := strings.Join(messages, "|"); actual != expected {
		t.Errorf("got %q, expected %q", actual, expected)
	}
	expectError(t, Tail(t.Context(), m.client, "C-1", "", receiver), "job C-1 has ended")
}
