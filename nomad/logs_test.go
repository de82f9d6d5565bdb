package nomad

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/api"
)

var followRequest = api.LogRequest{JobID: "Shop-1", Stage: 1, Follow: true}

// serveEndlessLog serves allocation "a", whose log has the lines sent to the result and, as in Nomad, never ends.
func serveEndlessLog(nomad fakeNomad, hasEnded *atomic.Bool) chan<- string {
	lines := make(chan string)
	nomad.replyWith("/v1/job/mantid-Shop-1/allocations", []*nomadapi.AllocationListStub{newAllocation("a", "0")})
	nomad.reply("/v1/allocation/a", func(*http.Request) any {
		if hasEnded.Load() {
			return nomadapi.Allocation{ClientStatus: nomadapi.AllocClientStatusComplete}
		}
		return nomadapi.Allocation{ClientStatus: nomadapi.AllocClientStatusRunning}
	})
	nomad.HandleFunc("/v1/client/fs/logs/a", func(w http.ResponseWriter, r *http.Request) {
		for {
			select {
			case line := <-lines:
				_, _ = io.WriteString(w, line)
				_ = http.NewResponseController(w).Flush()
			case <-r.Context().Done():
				return
			}
		}
	})
	return lines
}

func TestLogs_FollowEndsAfterTheAllocationsLastLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, nomad := newTestScheduler(t)
		var hasEnded atomic.Bool
		lines := serveEndlessLog(nomad, &hasEnded)
		var output bytes.Buffer
		result := make(chan error, 1)
		go func() { result <- s.Logs(t.Context(), followRequest, &output) }()

		time.Sleep(time.Minute)
		if len(result) > 0 {
			t.Fatalf("the idle log of a running allocation ended with %v", <-result)
		}
		hasEnded.Store(true)
		for range 8 {
			lines <- "x"
			time.Sleep(logPollInterval * 3 / 4)
		}
		time.Sleep(3 * logPollInterval)
		if len(result) == 0 {
			t.Fatal("the log is still open after its allocation has ended")
		}
		if err := <-result; err != nil || output.String() != "xxxxxxxx" || len(s.logs.followedLogs) > 0 {
			t.Errorf("got %q and %v, and %d slots are held", &output, err, len(s.logs.followedLogs))
		}
	})
}

func TestLogs_LimitsFollowersAndReleasesTheirSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, nomad := newTestScheduler(t)
		serveEndlessLog(nomad, new(atomic.Bool))
		ctx, cancel := context.WithCancel(t.Context())
		for range maxFollowedLogs {
			go s.Logs(ctx, followRequest, io.Discard) //nolint:errcheck // it ends with ctx
		}
		synctest.Wait()
		if err := s.Logs(ctx, followRequest, io.Discard); api.StatusOf(err) != http.StatusTooManyRequests {
			t.Errorf("a follower above the limit got %v", err)
		}
		cancel()
		synctest.Wait()
		if len(s.logs.followedLogs) > 0 {
			t.Errorf("%d slots are still held", len(s.logs.followedLogs))
		}
	})
}

func TestLogs_ReadsTheNewestStartedAllocation(t *testing.T) {
	s, nomad := newTestScheduler(t)
	old, current, pending := newAllocation("old", "0"), newAllocation("current", "0"), newAllocation("pending", "0")
	current.CreateIndex, pending.CreateIndex, pending.TaskStates = 2, 3, nil
	nomad.replyWith("/v1/job/mantid-Shop-1/allocations", []*nomadapi.AllocationListStub{pending, current, old})
	nomad.HandleFunc("/v1/client/fs/logs/{id}", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.PathValue("id")+" "+r.FormValue("type"))
	})
	for expected, request := range map[string]api.LogRequest{
		"current stderr": {Stage: 1},
		"old stdout":     {AllocID: "old", Stdout: true},
		"":               {Stage: 1, Index: 1},
	} {
		var output bytes.Buffer
		request.JobID = "Shop-1"
		err := s.Logs(t.Context(), request, &output)
		if output.String() != expected || (api.StatusOf(err) == http.StatusNotFound) != (expected == "") {
			t.Errorf("%+v gave %q and %v, expected %q", request, &output, err, expected)
		}
	}
}
