package loop

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mantid-io/mantid/raftstore"
)

func TestRunner_RetriesSoonerAfterFailureAndLogsItOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		var stepSeconds []int
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		results := []error{io.EOF, io.EOF, raftstore.ErrNotLeader, nil, nil}
		startTime := time.Now()
		NewRunner(slog.New(slog.NewTextHandler(&log, nil)), nil).Run(ctx, Spec{
			Name:  "copy",
			Watch: func() <-chan struct{} { return nil },
			Step: func(context.Context) error {
				stepSeconds = append(stepSeconds, int(time.Since(startTime).Seconds()))
				if len(stepSeconds) == len(results) {
					cancel()
				}
				return results[len(stepSeconds)-1]
			},
		})
		if expected := []int{0, 1, 2, 7, 12}; !slices.Equal(stepSeconds, expected) {
			t.Errorf("the steps ran at the seconds %v, expected %v", stepSeconds, expected)
		}
		if count := strings.Count(log.String(), "cannot copy"); count != 1 {
			t.Errorf("%d failures were logged, expected 1: %s", count, &log)
		}
	})
}
