package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/worker"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// Main is the whole of a job's main function. declare runs in every worker, and also to validate parameters, so it must
// have no side effect.
func Main(declare func(*Job)) {
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	var err error
	switch append(os.Args, "")[1] {
	case workerapi.DescribeArgument:
		err = writeDescription(declare, os.Stdin, os.Stdout, log)
	case workerapi.WorkerArgument:
		var env worker.Env
		env, err = worker.ReadEnv()
		if err == nil {
			log = env.Logger(os.Stderr, slog.LevelInfo)
			err = runWorker(declare, env, log)
		}
	default:
		_, parameters, _ := compile(declare, workerapi.Assignment{}, log)
		fmt.Fprintf(os.Stderr, "This is a Mantid job. Run it with: mantid job run %s [-p NAME=VALUE]...\n", os.Args[0])
		for _, p := range parameters {
			fmt.Fprintf(os.Stderr, "  %s=%s\t%s\n", p.Name, p.Default, p.Usage)
		}
		os.Exit(2)
	}
	if err != nil {
		log.Error("the worker has ended", "error", err)
		os.Exit(worker.ExitStatus(err))
	}
}

// writeDescription compiles the job with the parameters that in holds as JSON, and writes a [workerapi.Description].
func writeDescription(declare func(*Job), in io.Reader, out io.Writer, log *slog.Logger) error {
	var assignment workerapi.Assignment
	if err := json.NewDecoder(in).Decode(&assignment.Parameters); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	pipeline, parameters, err := compile(declare, assignment, log)
	description := workerapi.Description{Parameters: parameters}
	if err != nil {
		description.Error = err.Error()
	} else {
		description.Stages = pipeline.StageCount()
	}
	return json.NewEncoder(out).Encode(description)
}

func runWorker(declare func(*Job), env worker.Env, log *slog.Logger) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	start := func(assignment workerapi.Assignment, host worker.Host) (worker.Service, error) {
		return startService(declare, assignment, host, log)
	}
	return worker.Run(ctx, worker.Config{Env: env, Stdin: os.Stdin, Log: log, Start: start})
}

// startService starts the assignment's stage of the job.
func startService(
	declare func(*Job), assignment workerapi.Assignment, host worker.Host, log *slog.Logger,
) (worker.Service, error) {
	build := func(assignment workerapi.Assignment) (*engine.Pipeline, error) {
		pipeline, _, err := compile(declare, assignment, log)
		return pipeline, err
	}
	return engine.Start(assignment, engine.Config{Host: host, Log: log, Build: build})
}
