package raftstore

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// logRepeatInterval is the minimum interval between identical messages. Raft repeats one several times a second while a
// peer is down.
const logRepeatInterval = 10 * time.Second

// installedSnapshotMessage is Raft's only informational message that matters to an operator: it means that this master
// had fallen far behind.
const installedSnapshotMessage = "Installed remote snapshot"

// newRaftLogger passes Raft's warnings and errors on to log.
func newRaftLogger(log *slog.Logger) hclog.Logger {
	l := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	l.RegisterSink(&logSink{log: log, lastLogTimes: map[string]time.Time{}})
	return l
}

type logSink struct {
	log          *slog.Logger
	mu           sync.Mutex
	lastLogTimes map[string]time.Time // by message; Raft's are constants
}

func (s *logSink) Accept(_ string, from hclog.Level, msg string, args ...any) {
	level := slog.LevelDebug
	switch {
	case msg == installedSnapshotMessage:
		level = slog.LevelInfo
	case from == hclog.Warn && s.shouldLog(msg):
		level = slog.LevelInfo // such as every election
	case from == hclog.Error && s.shouldLog(msg):
		level = slog.LevelWarn
	}
	if !s.log.Enabled(context.Background(), level) {
		return
	}
	attrs := make([]any, len(args))
	for i, arg := range args {
		if format, ok := arg.(hclog.Format); ok && len(format) > 0 {
			arg = fmt.Sprintf(fmt.Sprint(format[0]), format[1:]...)
		}
		attrs[i] = arg
	}
	s.log.Log(context.Background(), level, "raft: "+msg, attrs...)
}

func (s *logSink) shouldLog(msg string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.lastLogTimes[msg]) < logRepeatInterval {
		return false
	}
	s.lastLogTimes[msg] = time.Now()
	return true
}
