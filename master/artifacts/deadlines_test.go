package artifacts

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testpipe"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/master/internal/loop"
)

func TestDownload_TimesOutOnStalledOrSlowServer(t *testing.T) {
	for _, c := range []struct {
		interval, timeout time.Duration
		expected          string
	}{{time.Hour, StallTimeout, "no data arrived for 30s"},
		{StallTimeout * 7 / 10, api.ArtifactTimeout, "the transfer took over 10m"}} {
		synctest.Test(t, func(t *testing.T) {
			s := testpipe.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				for stream, err := wire.StartSSE(w); err == nil &&
					r.Context().Err() == nil; loop.Sleep(r.Context(), c.interval, nil) {
					err = stream.Write([]byte{0}, false)
				}
			}))
			startTime := time.Now()
			resp, err := startDownload(t.Context(),
				&http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
					return s.Dial(), nil
				}}}, "http://localhost/job")
			testcluster.Must(t, err)
			defer resp.Body.Close()
			if _, err := io.Copy(io.Discard, resp.Body); !strings.Contains(fmt.Sprint(err), c.expected) ||
				time.Since(startTime) > c.timeout {
				t.Errorf("got %v after %v, expected %s", err, time.Since(startTime), c.expected)
			}
		})
	}
}
