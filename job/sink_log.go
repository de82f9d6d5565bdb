package job

import (
	"context"
	"log/slog"
	"time"
)

type logSink struct{ log *slog.Logger }

// Log returns a sink that writes each result to the worker's log, regardless of the log level.
func Log(j *Job) Sink { return logSink{j.Log} }

func (s logSink) Send(ctx context.Context, batch []Output) error {
	for _, out := range batch {
		record := slog.NewRecord(time.Now(), slog.LevelInfo, "result", 0)
		record.AddAttrs(slog.String("row", string(out.JSON)))
		if err := s.log.Handler().Handle(ctx, record); err != nil {
			return err
		}
	}
	return nil
}

func (logSink) Close() {}
