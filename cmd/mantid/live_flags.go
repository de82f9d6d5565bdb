package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/consul"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/live"
)

// addDiscoveryFlag adds --discovery, and returns a function that creates the selected client.
func addDiscoveryFlag(cmd *cobra.Command) func() (api.Discovery, error) {
	choice := cmd.Flags().String("discovery", "master",
		"where to find workers: master (MANTID_ADDR) or consul (CONSUL_HTTP_ADDR)")
	return func() (api.Discovery, error) {
		switch *choice {
		case "master":
			return api.NewClient(api.ClientConfig{})
		case "consul":
			return consul.New(consul.Config{})
		}
		return nil, fmt.Errorf("--discovery is %q: use master or consul", *choice)
	}
}

func addMaskFlags(cmd *cobra.Command, rules *[]string, noDefault *bool) {
	cmd.Flags().StringSliceVar(rules, "mask", nil,
		"`keys` or dotted paths to mask as well as the usual secrets, comma-separated")
	cmd.Flags().BoolVar(noDefault, "no-default-mask", false, "do not mask the usual secrets")
}

func addTargetFlags(cmd *cobra.Command, cfg *live.Config) {
	cmd.Flags().StringVar(&cfg.App, "app", "", "ask only this application")
	cmd.Flags().StringVar(&cfg.Instance, "instance", "", "ask only the instances with this name")
}

// configureConnection sets a live query's service discovery and credentials.
func configureConnection(cfg *live.Config, discover func() (api.Discovery, error)) (err error) {
	if cfg.Discovery, err = discover(); err == nil {
		cfg.Auth, err = auth.ForClient("", "")
	}
	return err
}
