// Command faulty is a scaling plugin that fails on request. While a file named
// after it with ".fault" exists, it does what that says: crash, hang, billion,
// verbose, panic, or, at its start, stall. Otherwise it asks for the "workers" of its config.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/plugins"
)

type fixed struct {
	Workers int
	asked   int
}

func fault() string {
	text, _ := os.ReadFile(os.Args[0] + ".fault")
	return string(text)
}

func (f *fixed) Decide(context.Context, *api.Observation) (plugins.Wish, error) {
	switch fault() {
	case "crash":
		os.Exit(3)
	case "hang":
		time.Sleep(time.Hour)
	case "billion":
		return plugins.Wish{Workers: 1e9, Urgent: true}, nil
	case "verbose":
		return plugins.Wish{Reason: strings.Repeat("x", 8<<20)}, nil
	case "panic":
		panic("on request")
	}
	f.asked++
	return plugins.Wish{
		Workers: f.Workers,
		Reason:  fmt.Sprintf("Answer %d, with the token %q", f.asked, os.Getenv("NOMAD_TOKEN")),
	}, nil
}

func main() {
	if fault() == "stall" {
		time.Sleep(time.Hour)
	}
	plugins.Serve(func(config json.RawMessage) (plugins.Strategy, error) {
		f := new(fixed)
		return f, json.Unmarshal(config, f)
	})
}
