package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
)

// readMetric reads one value from a worker.
func readMetric(w api.Worker, name string) float64 {
	resp := must(http.Get(fmt.Sprintf("http://%s:%d/metrics", w.Host, w.MetricsPort))) //nolint:bodyclose // closed below
	defer resp.Body.Close()
	m := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (\S+)$`).FindSubmatch(must(io.ReadAll(resp.Body)))
	require(m != nil, "worker %d has no %s", w.Number, name)
	return must(strconv.ParseFloat(string(m[1]), 64))
}

// measureStages measures jobs in real worker processes.
func (b *bench) measureStages() {
	in := install()
	defer in.close()
	ctx, client, hop := context.Background(), must(api.NewClient(api.ClientConfig{})), in.build(".", "./hopjob")
	defer client.Close()
	run := func(args ...string) (id string, job func() api.Job) {
		id = strings.TrimSpace(string(must(exec.Command(in.mantid, append([]string{"job", "run"}, args...)...).Output())))
		return id, func() api.Job { return must(client.Job(ctx, id)) }
	}
	keyed := func(job api.Job) []api.Worker {
		return slices.DeleteFunc(job.Workers, func(w api.Worker) bool { return w.Stage != 2 })
	}
	stop := func(id string, job api.Job) {
		for _, w := range job.Workers {
			require(w.Report == nil || len(w.Report.Dropped) == 0, "worker %d dropped events: %+v", w.Number, w.Report)
		}
		check(client.Kill(ctx, id, "bench", "measured"))
		for _, w := range job.Workers {
			waitUntil("a worker to stop", func() bool {
				resp, err := http.Get(fmt.Sprintf("http://%s:%d/healthz", w.Host, w.MetricsPort))
				return err != nil || resp.Body.Close() != nil
			})
		}
	}

	b.printTable(fmt.Sprintf("A keyed hop: 100-byte events counted by 1,000 keys, held for %v", b.hold), "Path",
		"Events/s", "Against NATS")
	events, natsRate := make([][]byte, 1000), 0.0
	for i := range events {
		events[i] = fmt.Appendf(nil, `{"key":"%08d","pad":"%073d"}`, i, 0)
	}
	for _, window := range natsWindows {
		counts := map[string]*int{}
		for _, e := range events {
			counts[string(e[8:16])] = new(int)
		}
		f, subscriber := newCountingFlow(func(e []byte) { *counts[string(e[8:16])]++ })
		send, stop := startNATS(subscriber)
		rate, _ := f.run(b.hold, window, events, send)
		stop()
		natsRate = max(natsRate, rate)
	}
	b.printRow("Core NATS | %.0f | 1", natsRate)
	id, job := run(hop, "--name", "Hop")
	counter := keyed(job())[0]
	before, startTime := readMetric(counter, "mantid_stage_events_in_total"), time.Now()
	time.Sleep(b.hold)
	rate := (readMetric(counter, "mantid_stage_events_in_total") - before) / time.Since(startTime).Seconds()
	stop(id, job())
	b.printRow("Mantid, two processes | %.0f | %.2f", rate, rate/natsRate)

	const keys = 1_600_000
	b.printTable("Resizing a keyed stage that holds 1,600,000 keys, at 50,000 events/s", "Change", "Keys moved",
		"Longest hand-over in a worker", "Longest delay of an event so far")
	id, job = run(hop, "--name", "Resize", "--workers", "1,6", "-p", fmt.Sprint("keys=", keys), "-p", "rate=50000")
	held := func(workers []api.Worker) (total int) {
		for _, w := range workers {
			if w.Report != nil {
				total += int(w.Report.Keys)
			}
		}
		return total
	}
	const delay = `mantid_stage_gauge{name="worst_delay_ms"}`
	waitUntil("all keys", func() bool { return held(keyed(job())) == keys && readMetric(keyed(job())[0], delay) > 0 })
	worst := 0.0
	for _, count := range []int{2, 6} {
		const handingOver = "mantid_stage_handover_seconds_total"
		before, stayed := map[int]float64{}, held(keyed(job())[:2])
		for _, w := range keyed(job()) {
			before[w.Number], worst = readMetric(w, handingOver), max(worst, readMetric(w, delay))
		}
		check(client.Scale(ctx, api.ScaleRequest{JobID: id, Stage: 2, Workers: count}))
		waitUntil("the keys to have moved", func() bool {
			workers := keyed(job())
			return len(workers) == count && held(workers) == keys && held(workers[:2]) != stayed &&
				!slices.ContainsFunc(workers, func(w api.Worker) bool { return w.Report == nil || w.Report.Keys == 0 })
		})
		duration := 0.0
		for _, w := range keyed(job()) {
			duration, worst = max(duration, readMetric(w, handingOver)-before[w.Number]), max(worst, readMetric(w, delay))
		}
		moved := held(keyed(job())[:2]) - stayed
		b.printRow("%d workers to %d | %d | %.2f s | %.0f ms", len(before), count, max(moved, -moved), duration, worst)
	}
	stop(id, job())

	b.printTable("An idle worker", "Job", "Resident memory of the largest")
	for _, args := range [][]string{
		{in.build("..", "./examples/wordcount")}, {"builtin:mql", "--name", "Idle", "-p", "query=select k, count(*) window 1s group by k"},
	} {
		id, job = run(args...)
		time.Sleep(b.hold)
		maximum := 0.0
		for _, w := range job().Workers {
			maximum = max(maximum, readMetric(w, "process_resident_memory_bytes"))
		}
		stop(id, job())
		b.printRow("%s | %.1f MB", args[0][strings.LastIndex(args[0], "/")+1:], maximum/1e6)
	}
}
