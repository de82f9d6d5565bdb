// Command mantid is Mantid's master, worker and command-line client.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/internal/worker"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal starts a graceful shutdown; a second kills the process.
	context.AfterFunc(ctx, stop)
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		if code, ok := errors.AsType[exitCode](err); ok {
			os.Exit(int(code))
		}
		// An error may have several lines, and may quote text from a job.
		fmt.Fprint(os.Stderr, "mantid: ")
		for line := range strings.SplitSeq(err.Error(), "\n") {
			fmt.Fprintln(os.Stderr, sanitizeText(line))
		}
		os.Exit(worker.ExitStatus(err))
	}
}

// exitCode is an error that sets the process's exit status and prints no message.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit status ", int(c)) }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "mantid",
		Short: "On-demand stream processing on Nomad and Consul",
		Long: `On-demand stream processing on Nomad and Consul.

Clients find the masters in MANTID_ADDR (comma-separated; by default
http://127.0.0.1:8100). To see it work, run: mantid dev --demo`,
		Example: `  mantid query 'select path, status where status >= 500'
  mantid apply -f jobspecs/error-rates.hcl
  source <(mantid completion bash)`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(newDevCommand(), newServerCommand(), newWorkerCommand(), newClusterCommand(), newJobCommand(),
		newStatusCommand(), newVersionCommand())
	root.AddCommand(newPublishCommand(), newQueryCommand(), newStreamsCommand(), newFieldsCommand(), newAutoscaleCommand())
	root.AddCommand(newOperatorCommand(), newDoctorCommand())
	root.AddCommand(newPlanCommand(), newApplyCommand())
	rejectRepeatedFlags(root)
	return root
}
