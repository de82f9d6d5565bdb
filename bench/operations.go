package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/humanize"
)

// measureOperations times an operator's commands, each against the least that does the same work.
func (b *bench) measureOperations() {
	in := install()
	defer in.close()
	ctx, client := context.Background(), must(api.NewClient(api.ClientConfig{}))
	defer client.Close()
	mantid := func(args ...string) func() { return newCommandRunner(append([]string{in.mantid}, args...)...) }
	file := func(name string, content []byte) string {
		path := filepath.Join(in.dir, name)
		check(os.WriteFile(path, content, 0o600))
		return path
	}
	compare := func(name, input, floor string, work, minimum func()) {
		t := b.measureMedians(work, minimum)
		b.printRow("%s | %s | %.0f ms | %s | %.2f", name, input, millis(t[0]), floor, float64(t[0])/float64(t[1]))
	}
	waitUntil("the master", func() bool { _, err := client.Job(ctx, rigJob); return err == nil })
	b.printTable("An operator's commands", "Operation", "Input", "Time", "Floor", "Against it")

	for _, stages := range []int{1, 10} {
		text := `cluster "Load" {` + "\n" + `artifact = "builtin:synthetic"` + "\n" + fmt.Sprintf(
			"parameters = { rate = 10, waitMs = %q }\n", strings.Repeat("0,", stages-1)+"0")
		for n := range stages {
			text += fmt.Sprintf("stage \"%d\" {}\n", n+1)
		}
		path, input := file("load.hcl", []byte(text+"}\n")), humanize.Quantity(int64(stages), "stage")
		mantid("apply", "-f", path)()
		compare("`plan`", input, "`mantid status`", mantid("plan", "-f", path), mantid("status"))
		compare("`job logs`", input, "`mantid status`", mantid("job", "logs", "Load"), mantid("status"))
		compare("`cluster labels`, a write", input, "`mantid status`", mantid("cluster", "labels", "Load", "a=b"),
			mantid("status"))
		mantid("cluster", "stop", "Load")()
	}
	mantid("cluster", "delete", "Load")()

	program := must(os.ReadFile(in.build(".", "./hopjob")))
	for _, copies := range []int{1, 10} {
		content := bytes.Repeat(program, copies) // what follows a program is ignored
		input, snapshot, packed := fmt.Sprintf("%.0f MB", float64(len(content))/1e6), filepath.Join(in.dir,
			"snapshot"), filepath.Join(
			in.dir,
			"packed",
		)
		var pin api.ArtifactRef
		compare(
			"`Client.Upload`",
			input,
			"Hash, write and sync",
			func() { pin = must(client.Upload(ctx, bytes.NewReader(content), int64(len(content)))) },
			func() {
				f := must(os.Create(filepath.Join(in.dir, "copy")))
				must(io.MultiWriter(sha256.New(), f).Write(content))
				check(f.Sync())
				check(f.Close())
			},
		)
		stage := api.Stage{NumberOfInstances: 1, Machine: api.Machine{CPUCores: 1, MemoryMB: 512}}
		must(client.CreateCluster(ctx, api.ClusterDefinition{JobDefinition: api.JobDefinition{
			Name: "Stored", Artifact: pin.Location(), SchedulingInfo: api.SchedulingInfo{Stages: map[int]api.Stage{1: stage}},
		}}))
		compare("`operator snapshot save`", input+", and the binary", "`tar`, `gzip -1`",
			mantid("operator", "snapshot", "save", snapshot),
			newCommandRunner("tar", "-I", "gzip -1", "-cPf", packed, file("artifact", content), in.mantid))
		compare("`operator snapshot restore --dry-run`", input+", and the binary", "`gzip -t`",
			mantid("operator", "snapshot", "restore", "--dry-run", snapshot), newCommandRunner("gzip", "-t", packed))
		mantid("cluster", "delete", "Stored")()
	}

	b.printTable("`autoscale simulate`", "Days", "Time", "For a simulated second")
	for _, days := range []int{1, 10} {
		trace := []byte("seconds,rate\n")
		for minute := range days * 24 * 60 {
			trace = fmt.Appendf(trace, "%d,%.0f\n", 60*minute, 1000+800*math.Sin(float64(minute)/229))
		}
		duration := b.measureMedians(mantid("autoscale", "simulate", "--trace", file("trace.csv", trace), "--max", "50"))[0]
		b.printRow("%d | %.0f ms | %v", days, millis(duration), duration/time.Duration(days*24*3600))
	}
}
