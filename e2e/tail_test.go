//go:build integration

package e2e

import (
	"cmp"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
)

func TestJobTail_DeliversAStoppedJobsLastRows(t *testing.T) {
	dev := testcluster.StartDev(t)
	in := dev.Installation
	jobID := runMQL(in, "Count", "query=select count(*) as n window 1h").Metadata.JobID
	address := "://" + dev.Addr + "/api/v1/jobconnectbyid/" + jobID
	events := testplane.Open(t, "http"+address)
	socket, _, err := websocket.Dial(testplane.Context(t), "ws"+address, nil) //nolint:bodyclose // Dial closes it
	testcluster.Must(t, err)
	t.Cleanup(func() { _ = socket.CloseNow() })
	mustRun(t, in, "{}\n{}\n{}\n", "publish", "--app", "shop", "--wait", "20s")
	mustRun(t, in, "", "job", "stop", jobID)

	isLastRow := func(row string) bool {
		return strings.Contains(row, `"n":3`) && strings.Contains(row, `"@partial":true`)
	}
	if rows := events.Rest(); len(rows) != 1 || !isLastRow(rows[0]) {
		t.Errorf("server-sent events gave %q and %q", rows, events.Comments)
	}
	if _, row, err := socket.Read(testplane.Context(t)); err != nil || !isLastRow(string(row)) {
		t.Errorf("the WebSocket gave %s, %v", row, err)
	}
}

func TestStreamByName_DeliversAReplacedJobsLastRows(t *testing.T) {
	dev := testcluster.StartDev(t)
	in := dev.Installation
	runMQL(in, "Count", "query=select count(*) as n window 24h")
	events := testplane.Open(t, "http://"+dev.Addr+"/api/v1/jobconnectbyname/Count")
	mustRun(t, in, "{}\n{}\n{}\n", "publish", "--app", "shop", "--wait", "20s")
	runMQL(in, "Count", "query=select count(*) as m window 24h")

	hasLastRow := func(rows []string) bool { return strings.Contains(strings.Join(rows, ""), `"n":3`) }
	if rows := events.ReadUntil(hasLastRow); !hasLastRow(rows) {
		t.Errorf("got %q and %q", rows, events.Comments)
	}
}

func waitUntilJobEnded(t *testing.T, in *testcluster.Installation, jobID string) {
	t.Helper()
	testcluster.WaitUntil(t, jobID+" to end", func() error {
		job, err := in.Client.Job(t.Context(), jobID)
		return cmp.Or(err, testcluster.Expect(!job.Metadata.State.Live(), "its state is %s", job.Metadata.State))
	})
}

func TestJobTail_FollowsAReplacementAndEndsWithTheLastJob(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	runMQL(in, "Count", "query=select first")
	tail := testcluster.Start(t, "tail", in.Env, testcluster.Binary(t), "job", "tail", "Count")
	publishUntilPrinted := func(event string) {
		testcluster.WaitUntil(t, event, func() error {
			in.Run(event+"\n", "publish", "--app", "shop", "--wait", "5s")
			return testcluster.Expect(strings.Contains(tail.Output(), event), "tail printed %s", tail.Output())
		})
	}
	publishUntilPrinted(`{"first":1}`)
	jobID := runMQL(in, "Count", "query=select second").Metadata.JobID
	waitUntilJobEnded(t, in, "Count-1")
	publishUntilPrinted(`{"second":1}`)
	mustRun(t, in, "", "job", "stop", jobID)

	code, output := tail.Wait(), tail.Output()
	hasNotices := strings.Contains(output, "now reading Count-2, in place of Count-1") &&
		strings.Contains(output, "job Count-2 has ended")
	if code != 0 || !hasNotices || strings.Contains(output, "the stream broke") {
		t.Errorf("tail exited with %d, and printed %s", code, output)
	}
}

func TestStreamByName_EndsAfterTheLastRowsOfAnIdleCluster(t *testing.T) {
	dev := testcluster.StartDev(t)
	in := dev.Installation
	jobID := runMQL(in, "Count", "query=select count(*) as n window 24h").Metadata.JobID
	events := testplane.Open(t, "http://"+dev.Addr+"/api/v1/jobconnectbyname/Count", "endWhenIdle", "true")
	mustRun(t, in, "{}\n{}\n{}\n", "publish", "--app", "shop", "--wait", "20s")
	mustRun(t, in, "", "job", "stop", jobID)

	if rows := events.Rest(); !strings.Contains(strings.Join(rows, ""), `"n":3`) {
		t.Errorf("got %q and %q", rows, events.Comments)
	}
}
