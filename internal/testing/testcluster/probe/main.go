// Command probe is a job of two stages that handles no events. It keeps the
// workers' side of the contract with the masters, so that tests can steer it:
//
//   - mode=fail fails the job, mode=stall never starts, and mode=linger does not
//     finish draining until it is stopped. Its description refuses any other mode.
//   - Its report's problem is the text of note.txt in its working directory.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/workerapi"
)

func main() {
	switch strings.Join(os.Args[1:], " ") {
	case workerapi.DescribeArgument:
		describe()
	case workerapi.WorkerArgument:
		work()
	default:
		log.Fatalf("unexpected arguments %q", os.Args[1:])
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func modeOf(parameters []api.Pair) string {
	if i := slices.IndexFunc(parameters, func(p api.Pair) bool { return p.Name == "mode" }); i >= 0 {
		return parameters[i].Value
	}
	return ""
}

func describe() {
	var parameters []api.Pair
	must(json.NewDecoder(os.Stdin).Decode(&parameters))
	d := workerapi.Description{Stages: 2, Parameters: []workerapi.Parameter{{Name: "mode", Usage: "how to misbehave"}}}
	if mode := modeOf(parameters); !slices.Contains([]string{"", "fail", "stall", "linger"}, mode) {
		d.Error = fmt.Sprintf("there is no mode %q", mode)
	}
	must(json.NewEncoder(os.Stdout).Encode(d))
}

func work() {
	stopped, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if os.Getenv(workerapi.EnvParentPipe) != "" {
		go func() {
			_, _ = os.Stdin.Read(make([]byte, 1)) // a byte and the end both mean stop
			stop()
		}()
	}
	client, err := api.NewClient(api.ClientConfig{})
	must(err)
	reg := workerapi.Registration{
		JobID:   os.Getenv(workerapi.EnvJobID),
		AllocID: os.Getenv(workerapi.EnvAllocID),
		BootID:  fmt.Sprint(time.Now().UnixNano()),
		Addr:    "127.0.0.1:9",
	}
	reg.Stage, err = strconv.Atoi(os.Getenv(workerapi.EnvStage))
	must(err)
	reg.Index, err = strconv.Atoi(os.Getenv(workerapi.EnvIndex))
	must(err)
	note, _ := os.ReadFile("note.txt") // only a zip has one
	report := api.Report{
		EventsIn:  12,
		EventsOut: 5,
		Dropped:   map[string]int64{"late": 3, "panic": 4},
		Idle:      true,
		Gauges:    map[string]float64{"depth": 1.5},
		Problem:   string(note),
	}

	for tick := time.Tick(50 * time.Millisecond); stopped.Err() == nil; <-tick {
		a, err := workerapi.NewClient(client).Register(stopped, reg)
		if err != nil {
			continue
		}
		_, _ = workerapi.NewClient(client).Report(stopped, reg.JobID, reg.BootID, report) // the next one makes up for it
		reg.IsRepeat = true
		switch mode, surplus := modeOf(a.Parameters), a.Index >= a.StageWorkers; {
		case mode == "fail":
			reg.Failure = "told to fail"
		case surplus && mode == "linger":
			reg.Phase = api.PhaseLeaving
		case surplus:
			reg.Phase = api.PhaseDrained
		case reg.Phase > api.PhaseStarted:
			return // its index is desired again
		case mode != "stall":
			reg.Phase = api.PhaseStarted
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	reg.Phase = api.PhaseDrained
	_, _ = workerapi.NewClient(client).Register(ctx, reg) // the job may have ended
}
