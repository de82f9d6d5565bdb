package daemon

import (
	"context"
	"io"
	"log/slog"

	"github.com/mantid-io/mantid/cmd/mantid/internal/builtin"
	"github.com/mantid-io/mantid/internal/worker"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// Worker runs a worker of a built-in job, as the environment describes it.
func Worker(ctx context.Context, stdin io.Reader, stderr io.Writer, level slog.Level) error {
	env, err := worker.ReadEnv()
	if err != nil {
		return err
	}
	log := env.Logger(stderr, level)
	return worker.Run(ctx, worker.Config{Env: env, Stdin: stdin, Log: log,
		Start: func(a workerapi.Assignment, host worker.Host) (worker.Service, error) {
			return builtin.Start(a, host, log)
		}})
}
