package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

var flagInExample = regexp.MustCompile(` --([a-z-]+)`)

func TestCommands_HaveHelpAndValidExamples(t *testing.T) {
	exempt := []string{"mantid operator", "mantid doctor", "mantid status", "mantid server"}
	var checkCommand func(*cobra.Command)
	checkCommand = func(cmd *cobra.Command) {
		path := cmd.CommandPath()
		if cmd.Hidden || slices.Contains(exempt, path) {
			return
		}
		if cmd.Short == "" || !strings.Contains(cmd.Example, path) {
			t.Errorf("%s has the help %q and the example %q", path, cmd.Short, cmd.Example)
		}
		for line := range strings.Lines(cmd.Example) {
			_, args, _ := strings.Cut(line, path)
			args, _, _ = strings.Cut(args, "|")
			for _, flag := range flagInExample.FindAllStringSubmatch(args, -1) {
				if !cmd.HasSubCommands() && cmd.Flags().Lookup(flag[1]) == nil {
					t.Errorf("an example of %s has --%s, and the command does not", path, flag[1])
				}
			}
		}
		for _, sub := range cmd.Commands() {
			checkCommand(sub)
		}
	}
	checkCommand(newRootCommand())
}
