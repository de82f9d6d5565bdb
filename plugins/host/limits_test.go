//go:build integration

package host

import (
	"testing"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmem"
)

func TestHost_RejectsOversizedResponseBeforeReading(t *testing.T) {
	dir := testcluster.PluginDir(t, "fixed")
	s := startHost(t, dir).Strategy("fixed", []byte(`{"workers": 3}`))
	waitForResponse(t, s, "{3 Answer")
	testcluster.SetFault(t, dir, "fixed", "verbose")
	testmem.AtMost(t, 4<<20, "an answer of 8 MiB", func() {
		waitForResponse(t, s, "its answer is over the limit of 65536 bytes")
	})
}
