package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/internal/deploy"
)

const defaultRolloutTimeout = 5 * time.Minute

func addWaitFlag(cmd *cobra.Command, defaultValue time.Duration) *time.Duration {
	return cmd.Flags().Duration("wait", defaultValue, "how long to wait for a job to launch")
}

// runWithProgress runs a deployment, and prints its upload progress and its notes on standard error.
func runWithProgress[T any](cmd *cobra.Command, wait time.Duration, change func(deploy.Options) (T, error)) (T, error) {
	bar := newProgressBar(cmd.ErrOrStderr(), "uploading")
	defer bar.close()
	return change(deploy.Options{User: currentUser(), Wait: wait, Progress: bar.update, Note: func(text string) {
		bar.erase()
		printMessages(cmd, "note:", text)
	}})
}
