package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/workerapi"
)

const fleetJobs, fleetJobWorkers = 2000, 10

// fleet is a master in a process of its own, whose workers this one plays.
type fleet struct {
	*api.Client
	dir, addr string
	cmd       *exec.Cmd
	proc      procfs.Proc
}

func newFleet() *fleet {
	f := &fleet{dir: must(os.MkdirTemp("", "mantid-fleet"))}
	f.start()
	return f
}

func (f *fleet) close() {
	defer os.RemoveAll(f.dir)
	f.kill()
}

func (f *fleet) start() {
	f.cmd = exec.Command(must(os.Executable()))
	f.cmd.Env, f.cmd.Stderr = append(os.Environ(), simulatedVariable+"="+f.dir), os.Stderr
	out := must(f.cmd.StdoutPipe())
	check(f.cmd.Start())
	must(fmt.Fscan(out, &f.addr))
	f.Client, f.proc = must(api.NewClient(api.ClientConfig{Addrs: []string{f.addr}})), must(
		procfs.NewProc(f.cmd.Process.Pid))
}

func (f *fleet) kill() {
	check(f.cmd.Process.Kill())
	_ = f.cmd.Wait() // it says that the process was killed
}

// measureCPU returns the master's CPU time during some work.
func (f *fleet) measureCPU(work func()) time.Duration {
	before := must(f.proc.Stat()).CPUTime()
	work()
	return time.Duration((must(f.proc.Stat()).CPUTime() - before) * float64(time.Second))
}

func (f *fleet) peakMB() float64 { return float64(must(f.proc.NewStatus()).VmHWM) / 1e6 }

func fleetJob(i int) string { return api.JobID(fmt.Sprintf("Cluster%04d", i), 1) }

func bootID(index int) string { return fmt.Sprintf("%026d", index) }

// join takes a worker through the phases of a real one, as soon as the scheduler has it.
func (f *fleet) join(id string, index int) {
	reg := workerapi.Registration{
		JobID:   id,
		Stage:   1,
		Index:   index,
		AllocID: allocID(id, index),
		BootID:  bootID(index),
		Addr:    "127.0.0.1:9",
	}
	for reg.Phase = range api.PhaseStarted + 1 {
		_, err := workerapi.NewClient(f.Client).Register(context.Background(), reg)
		for ; api.StatusOf(err) == http.StatusConflict; _, err = workerapi.NewClient(f.Client).Register(context.Background(), reg) {
			time.Sleep(20 * time.Millisecond)
		}
		check(err)
	}
}

// runConcurrently runs do for from to to, on several goroutines.
func runConcurrently(from, to int, do func(i int)) {
	var group errgroup.Group
	group.SetLimit(16)
	for i := from; i < to; i++ {
		group.Go(func() error { do(i); return nil })
	}
	check(group.Wait())
}

func (f *fleet) add(from, to int) {
	stage := api.Stage{
		NumberOfInstances: fleetJobWorkers,
		Scalable:          true,
		Machine:           api.Machine{CPUCores: 1, MemoryMB: 512},
		ScalingPolicy:     &api.ScalingPolicy{Min: fleetJobWorkers, Max: 50},
	}
	runConcurrently(from, to, func(i int) {
		name, _, _ := api.SplitJobID(fleetJob(i))
		must(f.CreateCluster(context.Background(), api.ClusterDefinition{JobDefinition: api.JobDefinition{
			Name:           name,
			Artifact:       api.SyntheticArtifact,
			SLAMax:         1,
			SchedulingInfo: api.SchedulingInfo{Stages: map[int]api.Stage{1: stage}},
		}}))
		must(f.Submit(context.Background(), api.SubmitRequest{Name: name}))
	})
	runConcurrently(from*fleetJobWorkers, to*fleetJobWorkers,
		func(i int) { f.join(fleetJob(i/fleetJobWorkers), i%fleetJobWorkers) })
}

// measureChangeCost is the master's CPU time for growing a job by one worker, until that has started.
func (f *fleet) measureChangeCost(index int) time.Duration {
	const changes = 200
	return f.measureCPU(func() {
		for i := range changes {
			check(f.Scale(context.Background(), api.ScaleRequest{JobID: fleetJob(i), Stage: 1, Workers: index + 1}))
			f.join(fleetJob(i), index)
		}
	}) / changes
}

// sendReports sends each worker's sendReports once a second, or as near as the machine allows, and returns how many it sent.
func (f *fleet) sendReports(period time.Duration) int64 {
	var sent atomic.Int64
	for startTime, round := time.Now(), int64(1); time.Since(startTime) < period; round++ {
		r := api.Report{
			UptimeSeconds: float64(round),
			Arrived:       float64(900 * round),
			EventsIn:      900 * round,
			EventsOut:     900 * round,
			BusySeconds:   0.9 * float64(round),
			IdleSeconds:   0.1 * float64(round),
		}
		runConcurrently(0, fleetJobs*fleetJobWorkers, func(i int) {
			if _, err := workerapi.NewClient(f.Client).
				Report(context.Background(), fleetJob(i/fleetJobWorkers), bootID(i%fleetJobWorkers), r); err == nil {
				sent.Add(1)
			}
		})
		time.Sleep(time.Until(startTime.Add(time.Duration(round) * time.Second)))
	}
	return sent.Load()
}

// holdConnections has some workers wait for their next assignment, each on a connection of its own, while do runs.
func (f *fleet) holdConnections(workers int, do func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer cancel()
	runConcurrently(0, workers, func(i int) {
		id, boot := fleetJob(i/fleetJobWorkers), bootID(i%fleetJobWorkers)
		a, _, err := workerapi.NewClient(f.Client).Assignment(ctx, id, boot, 0)
		check(err)
		waiting.Go(func() {
			for ctx.Err() == nil {
				_, _, _ = workerapi.NewClient(f.Client).
					Assignment(ctx, id, boot, a.Epoch)
				// nothing changes, so only time or ctx ends it
			}
		})
	})
	do()
}

func (f *fleet) timePages(size int) (times []time.Duration) {
	for i := range 300 {
		startTime := time.Now()
		//nolint:bodyclose // closed below; the linter cannot see through must
		resp := must(http.Get(fmt.Sprintf("http://%s/api/v1/jobs?pageSize=%d&offset=%d", f.addr, size, i*37%(fleetJobs-size))))
		bytes := must(io.Copy(io.Discard, resp.Body))
		check(resp.Body.Close())
		times = append(times, time.Since(startTime))
		require(resp.StatusCode == http.StatusOK && bytes > int64(size)*fleetJobWorkers*300,
			"a page of %d bytes came with %s", bytes, resp.Status)
	}
	return times
}

func (b *bench) measureFleet() {
	f := newFleet()
	defer f.close()
	f.add(0, fleetJobs/10)
	few := f.measureChangeCost(fleetJobWorkers)
	f.add(fleetJobs/10, fleetJobs)
	many := f.measureChangeCost(fleetJobWorkers + 1)
	share := func(work func()) float64 {
		startTime := time.Now()
		return 100 * f.measureCPU(work).Seconds() / time.Since(startTime).Seconds()
	}
	b.printTable(
		fmt.Sprintf("One master with %d jobs and %d workers, on a simulated scheduler", fleetJobs, fleetJobs*fleetJobWorkers),
		"Measure", "Figure")
	b.printRow("CPU for one change, among %d jobs and among %d | %.2f ms, %.2f ms", fleetJobs/10, fleetJobs, millis(few),
		millis(many))
	b.printRow("At rest, with no reports | %.1f%% of a core", share(func() { time.Sleep(2 * b.hold) }))
	var sent int64
	startTime := time.Now()
	used := f.measureCPU(func() { sent = f.sendReports(b.hold) })
	b.printRow("With %.0f reports/s arriving | %.0f%% of a core, or %.0f µs for each",
		float64(sent)/time.Since(startTime).Seconds(), 100*used.Seconds()/time.Since(startTime).Seconds(),
		1000*millis(used)/float64(sent))
	b.printRow("A page of 25 jobs, and of 100, at p99 | %.1f ms, %.1f ms", millis(quantile(f.timePages(25), 0.99)),
		millis(quantile(f.timePages(100), 0.99)))
	b.printRow("Peak memory | %.0f MB", f.peakMB())
	const held = 10_000 // well within a usual limit on open files
	f.holdConnections(held, func() {
		cpu := share(func() { time.Sleep(b.hold) })
		b.printRow("With %d workers' connections waiting for assignments | %.0f MB, %.1f%% of a core", held, f.peakMB(), cpu)
	})
	f.kill()
	startTime = time.Now()
	f.start()
	job := must(f.Job(context.Background(), fleetJob(0)))
	require(job.Started(1) == fleetJobWorkers+2, "after the restart the job is %+v", job)
	b.printRow("From a start after kill -9 to the first answer | %.2f s", time.Since(startTime).Seconds())
}
