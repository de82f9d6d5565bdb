package publish

import (
	"cmp"
	"context"
	"log/slog"
)

// LogHandler returns a handler that publishes each record as [slog.JSONHandler]
// writes it. Records are not even built while no query reads the stream, so
// unless opts sets a level, debug records are offered too. To keep an existing
// log as well, combine the two with [slog.NewMultiHandler].
func (s *Stream) LogHandler(opts *slog.HandlerOptions) slog.Handler {
	withLevel := *cmp.Or(opts, &slog.HandlerOptions{})
	if withLevel.Level == nil {
		withLevel.Level = slog.LevelDebug
	}
	return logHandler{slog.NewJSONHandler(recordWriter{s}, &withLevel), s}
}

type logHandler struct {
	slog.Handler
	stream *Stream
}

func (h logHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.stream.Active() && h.Handler.Enabled(ctx, level)
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logHandler{h.Handler.WithAttrs(attrs), h.stream}
}

func (h logHandler) WithGroup(name string) slog.Handler {
	return logHandler{h.Handler.WithGroup(name), h.stream}
}

// recordWriter relies on the JSON handler making one Write for each record.
type recordWriter struct{ stream *Stream }

func (w recordWriter) Write(record []byte) (int, error) {
	w.stream.Publish(record)
	return len(record), nil
}
