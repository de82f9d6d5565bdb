package main

import (
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/cmd/mantid/internal/daemon"
	"github.com/mantid-io/mantid/master"
)

const pluginDirUsage = "directory of scaling plugins, each an executable file"

func addTuningFlags(cmd *cobra.Command, t *daemon.Tuning) {
	cmd.Flags().StringVar(&t.PluginDir, "plugin-dir", "", pluginDirUsage)
	cmd.Flags().StringVar(&t.SecurityDir, "security-dir", "",
		"certificates and keys from 'mantid operator init'; it turns TLS and tokens on")
	cmd.Flags().StringVar(&t.JavaAddr, "insecure-java", "", "address at which Mantis's Java publisher, which has no "+
		"TLS or token, finds Source Jobs; it also opens their plain ports")
	cmd.Flags().DurationVar(&t.Retention, "retention", master.DefaultRetention,
		"how long ended jobs and unused artifacts are kept")
	cmd.Flags().DurationVar(&t.HeartbeatTimeout, "heartbeat-timeout", master.DefaultHeartbeatTimeout,
		"how long a worker may be silent before it is replaced")
	cmd.Flags().IntVar(&t.MaxConnections, "max-connections", master.DefaultMaxConnections,
		"the most connections to the API that stay open at once")
}

// logLevel is the value of a --log-level flag.
type logLevel struct{ slog.Level }

func addLogLevelFlag(cmd *cobra.Command, initial slog.Level) *logLevel {
	level := &logLevel{initial}
	cmd.Flags().Var(level, "log-level", "debug, info, warn or error")
	return level
}

func (*logLevel) Type() string { return "level" }

func (l *logLevel) Set(text string) error {
	if l.UnmarshalText([]byte(text)) != nil {
		return errors.New("use debug, info, warn or error")
	}
	return nil
}

func (l *logLevel) newLogger(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: l.Level}))
}
