//go:build integration

package e2e

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func TestPublish_DeliversOrFailsAfterItWasPaused(t *testing.T) {
	t.Parallel()
	in := testcluster.StartDev(t).Installation
	query := startQuery(t, in, "select n")
	var output strings.Builder
	cmd := exec.CommandContext(t.Context(), testcluster.Binary(t), "publish", "--app", "web")
	cmd.Env, cmd.Stderr = in.Env, &output
	pipe, err := cmd.StdinPipe()
	testcluster.Must(t, err)
	testcluster.Must(t, cmd.Start())
	writeEvents := func(eventCount int) {
		_, err := pipe.Write([]byte(strings.Repeat(`{"n":1}`+"\n", eventCount)))
		testcluster.Must(t, err)
	}
	waitForOutput := func(text string) {
		testcluster.WaitUntil(t, text, func() error {
			return testcluster.Expect(strings.Contains(query.Output(), text), "%s", query.Output())
		})
	}
	writeEvents(1)
	waitForOutput(`{"n":1}`)
	testcluster.Must(t, cmd.Process.Signal(syscall.SIGSTOP))
	writeEvents(5000)
	waitForOutput("connection broke")
	testcluster.Must(t, pipe.Close())
	testcluster.Must(t, cmd.Process.Signal(syscall.SIGCONT))
	err = cmd.Wait()
	t.Log(output.String())
	isComplete := strings.Contains(output.String(), " 5001 delivered")
	if !strings.Contains(output.String(), " 0 with no subscriber") || (err == nil) != isComplete {
		t.Errorf("got %q and the error %v; expected every event to be delivered, or a failure", &output, err)
	}
}
