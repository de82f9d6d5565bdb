//go:build integration

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/jobspecs"
)

func TestDev_LeavesNoProcess(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testing.T, *testcluster.Dev){
		"Ctrl-C": func(t *testing.T, dev *testcluster.Dev) {
			for _, pid := range dev.PIDs() { // as a terminal does
				_ = syscall.Kill(pid, syscall.SIGINT) // a worker may have exited already
			}
			if code, left := dev.Wait(), dev.PIDs(); code != 0 || len(left) > 0 {
				t.Errorf("it exited with %d, leaving %v", code, left)
			}
		},
		"SIGTERM": func(t *testing.T, dev *testcluster.Dev) {
			dev.Signal(syscall.SIGTERM)
			if code, left := dev.Wait(), dev.PIDs(); code != 0 || len(left) > 0 {
				t.Errorf("it exited with %d, leaving %v", code, left)
			}
		},
		"kill -9": func(t *testing.T, dev *testcluster.Dev) {
			dev.Kill()
			testcluster.WaitUntil(t, "the workers to exit", func() error { return testcluster.Expect(len(dev.PIDs()) == 0, "left: %v", dev.PIDs()) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			testcluster.Binary(t)
			startTime := time.Now()
			dev := testcluster.StartDev(t)
			t.Logf("ready after %v", time.Since(startTime).Round(time.Millisecond))
			dev.Scale(dev.WaitWorkers(api.DefaultSourceCluster, 1), 3)
			if pids := dev.PIDs(); len(pids) != 4 {
				t.Fatalf("the processes are %v, expected a master and 3 workers", pids)
			}
			startTime = time.Now()
			end(t, dev)
			t.Logf("gone after %v", time.Since(startTime).Round(time.Millisecond))
		})
	}
}

func TestDev_KeepsItsDataAndRestartsWorkers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	dev := testcluster.StartDev(t, "--data-dir", dir)
	job := dev.Scale(dev.WaitWorkers(api.DefaultSourceCluster, 1), 2)

	testcluster.Must(t, syscall.Kill(dev.WorkerPID(job.Workers[1]), syscall.SIGKILL))
	dev.WaitJob(api.DefaultSourceCluster, "a new worker at index 1", func(j api.Job) bool {
		return j.Started(1) == 2 && j.Workers[0].Number == job.Workers[0].Number && j.Workers[1].Number == 3
	})

	for expected, args := range map[string][]string{
		"already in use":             {"dev", "--http", dev.Addr},
		"another master is using it": {"dev", "--http", "127.0.0.1:0", "--data-dir", dir},
		"only loopback is allowed":   {"dev", "--http", "0.0.0.0:0"},
	} {
		expectFailure(t, dev.Run("", args...), expected)
	}

	dev.Kill()
	dev = testcluster.StartDev(t, "--data-dir", dir) // on another port
	again := dev.WaitJob(api.DefaultSourceCluster, "2 new workers", func(j api.Job) bool {
		return j.Started(1) == 2 && j.Workers[0].Number > 3 && j.Workers[1].Number > 3
	})
	if again.Metadata.JobID != job.Metadata.JobID {
		t.Errorf("the job is now %s", again.Metadata.JobID)
	}
	testcluster.Must(t, checkWorkerHealth(again.Workers[1]))
}

// expectFailure checks for exit code 1, no data, and one error that contains expected.
func expectFailure(t *testing.T, got testcluster.Result, expected string) {
	t.Helper()
	if got.Code != 1 || got.Stdout != "" || strings.Count(got.Stderr, "mantid: ") != 1 ||
		!strings.Contains(got.Stderr, expected) {
		t.Errorf("got %+v, expected a failure that says %q", got, expected)
	}
}

func TestCLI_ManagesClustersAndJobs(t *testing.T) {
	t.Parallel()
	dev := testcluster.StartDev(t)
	in := dev.Installation
	file := func(name string, replacements ...string) string {
		return strings.NewReplacer(append(replacements, `"PublishSource"`, `"`+name+`"`, `"slaMin": 1`, `"slaMin": 0`)...).
			Replace(string(jobspecs.PublishSource))
	}

	t.Run("files as people save them", func(t *testing.T) {
		wide := []byte{0xFF, 0xFE}
		for _, unit := range utf16.Encode([]rune(file("UTF16"))) {
			wide = append(wide, byte(unit), byte(unit>>8))
		}
		for name, text := range map[string]string{
			"Windows": "\uFEFF" + file("Windows", "\n", "\r\n"),
			"Quoted":  file("Quoted", "512", `"512"`, "true", `"true"`),
			"UTF16":   string(wide),
		} {
			path := filepath.Join(t.TempDir(), "job.json")
			testcluster.Must(t, os.WriteFile(path, []byte(text), 0o600))
			var made api.Cluster
			testcluster.Must(t, json.Unmarshal([]byte(runCommand(t, in, "cluster", "create", "--json", "-f", path)), &made))
			if stage := made.Versions[0].SchedulingInfo.Stages[1]; made.Name != name || stage.Machine.MemoryMB != 512 ||
				!stage.Scalable {
				t.Errorf("%s became %+v", name, made)
			}
		}
		if got := in.Run(file("Typo", "slaMax", "slaMaks"), "cluster", "create", "-f", "-"); got.Code != 0 ||
			!strings.Contains(got.Stderr, `"jobDefinition.slaMaks" is unknown`) {
			t.Errorf("a misspelt key gave %+v", got)
		}
	})

	t.Run("mistakes change nothing", func(t *testing.T) {
		before := runCommand(t, in, "cluster", "list", "--json")
		for expected, text := range map[string]string{
			"line 3, column 19":                   file("Bad", `"PublishSource",`, `"Bad",,`),
			"stages.1.machineDefinition.cpuCores": file("Bad", "0.5", "9"),
			"stages.1.numberOfInstances":          file("Bad", `"numberOfInstances": 2`, `"numberOfInstances": "two"`),
			"jobDefinition.name":                  file("${HOME}"),
			"exists already":                      file("Windows"),
		} {
			expectFailure(t, in.Run(text, "cluster", "create", "-f", "-"), expected)
		}
		for expected, args := range map[string][]string{
			`no cluster is named "Nope"`: {"job", "submit", "Nope"},
			`no job has the id "Nope-1"`: {"job", "stop", "Nope-1"},
			`"Nope-1" is neither a job`:  {"job", "status", "Nope-1"},
			"NumWorkers: is 0":           {"job", "scale", "PublishSource-1", "0"},
			"has no stage 2":             {"job", "scale", "PublishSource-1", "2", "--stage", "2"},
			"usage: mantid job scale":    {"job", "scale", "PublishSource-1"},
			`unknown command "lsit"`:     {"job", "lsit"},
			"no such file":               {"cluster", "create", "-f", filepath.Join(t.TempDir(), "absent")},
			"defines a cluster":          {"job", "submit", "Quoted", "-f", readShippedFile("publish-source.json")},
			"--node-id":                  {"server"},
			"MANTID_JOB_ID":              {"worker"},
		} {
			expectFailure(t, in.Run("", args...), expected)
		}
		expectFailure(t, testcluster.Connect(t, []string{testcluster.FreeAddr(t)}).Run("", "status"), "no master answers")
		if after := runCommand(t, in, "cluster", "list", "--json"); after != before {
			t.Errorf("the clusters changed from\n%s to\n%s", before, after)
		}
	})

	t.Run("a job's life", func(t *testing.T) {
		says := func(expected string, args ...string) {
			t.Helper()
			if got := strings.Join(strings.Fields(runCommand(t, in, args...)), " "); !strings.Contains(got, expected) {
				t.Errorf("mantid %v printed %q, expected %q in it", args, got, expected)
			}
		}
		says("Leader dev", "status")
		says("Quoted-1", "job", "submit", "Quoted")
		in.WaitWorkers("Quoted", 2)
		says("Quoted-1 Launched 2/2", "cluster", "status", "Quoted")
		says("Quoted 1 builtin:publish-source 0 to 1 job", "cluster", "list")
		says("Quoted-2", "job", "submit", "Quoted")
		in.WaitJob("Quoted", "only the newer job", func(j api.Job) bool { return j.Metadata.JobID == "Quoted-2" })
		says("retired by newer jobs", "job", "status", "Quoted-1")
		runCommand(t, in, "job", "stop", "Quoted-2", "--reason", "all done")
		says("all done", "job", "list", "Quoted", "--all")
		says("[]", "job", "list", "Quoted", "--json")
		testcluster.WaitUntil(t, "its workers to exit",
			func() error { return testcluster.Expect(len(dev.PIDs()) == 2, "%v", dev.PIDs()) })

		runCommand(t, in, "job", "stop", "PublishSource-1")
		in.WaitJob(api.DefaultSourceCluster, "a replacement",
			func(j api.Job) bool { return j.Metadata.JobID == "PublishSource-2" && j.Started(1) == 1 })
	})
}
