package discovery

import (
	"context"

	"github.com/mantid-io/mantid/internal/backoff"
)

// Watch repeats a blocking query until ctx ends, and passes each result or error to report. After an error it backs
// off, for at most a second.
func Watch[T any](
	ctx context.Context, query func(ctx context.Context, after uint64) (T, uint64, error), report func(T, error),
) {
	var after uint64
	var retry backoff.Backoff
	for {
		value, index, err := query(ctx, after)
		if ctx.Err() != nil {
			return
		}
		report(value, err)
		if err == nil {
			after, retry = index, backoff.Backoff{}
			continue
		}
		after = 0
		if !retry.Wait(ctx) {
			return
		}
	}
}
