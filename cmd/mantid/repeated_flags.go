package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// selectorFlags choose what a command reads or acts on. Someone who gives two values expects both, so keeping the last
// would silently leave out part of the request. For a setting, such as --format, the last value wins as usual.
var selectorFlags = []string{
	"app", "instance", "stream", "file", "queries", "follow-rotated", "time-field", "stream-field",
	"stage", "index", "worker", "name", "version", "cron", "policy", "trace", "config", "plugin-dir",
}

// rejectRepeatedFlags makes a second, different value of a single-valued selector an error, in cmd and below it.
func rejectRepeatedFlags(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		_, isList := flag.Value.(pflag.SliceValue)
		if !isList && slices.Contains(selectorFlags, flag.Name) {
			flag.Value = singleValue{flag.Value, flag}
		}
	})
	for _, subcommand := range cmd.Commands() {
		rejectRepeatedFlags(subcommand)
	}
}

type singleValue struct {
	pflag.Value
	flag *pflag.Flag
}

func (v singleValue) Set(text string) error {
	if v.flag.Changed && text != v.String() {
		return fmt.Errorf("it takes one value, and already has %q", v.String())
	}
	return v.Value.Set(text)
}
