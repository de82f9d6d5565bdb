//go:build integration

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/deploy"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// operator runs commands, and keeps a job file.
type operator struct {
	*testcluster.Installation
	t          *testing.T
	path, text string
}

func newOperator(t *testing.T, in *testcluster.Installation, text string) *operator {
	o := &operator{in, t, filepath.Join(t.TempDir(), "job.hcl"), text}
	o.edit()
	return o
}

func (o *operator) edit(replacements ...string) {
	o.text = strings.NewReplacer(replacements...).Replace(o.text)
	testcluster.Must(o.t, os.WriteFile(o.path, []byte(o.text), 0o600))
}

// expectExit checks a command's status, and that it printed expected on either stream, with any spacing.
func (o *operator) expectExit(code int, expected string, args ...string) testcluster.Result {
	o.t.Helper()
	got := o.Run("", args...)
	if got.Code != code || !strings.Contains(strings.Join(strings.Fields(got.Stdout+got.Stderr), " "), expected) {
		o.t.Fatalf("mantid %q exited with %d, expected %d and %q:\n%s%s", args, got.Code, code, expected, got.Stdout,
			got.Stderr)
	}
	return got
}

// apply checks that the plan has these actions, that apply takes just those, and that none is left. It returns the live
// jobs.
func (o *operator) apply(actions string) (jobs []api.Job) {
	o.t.Helper()
	for _, command := range []string{"plan", "apply"} {
		var result deploy.Result
		testcluster.Must(o.t, json.Unmarshal([]byte(o.expectExit(0, "", command, "--json", "-f", o.path).Stdout), &result))
		var got []string
		for _, step := range result.Steps {
			got = append(got, string(step.Action))
		}
		if strings.Join(got, " ") != actions {
			o.t.Fatalf("%s has the steps %+v, expected %s", command, result.Steps, actions)
		}
		for _, id := range result.Jobs {
			jobs = append(jobs, o.getJob(id))
		}
	}
	o.expectExit(0, "No changes", "plan", "--exit-code", "-f", o.path)
	return jobs
}

func (o *operator) getJob(id string) api.Job {
	o.t.Helper()
	job, err := o.Client.Job(o.t.Context(), id)
	testcluster.Must(o.t, err)
	return job
}

// expectOnlyJob checks that there is one launched job, and its id, counts and modes.
func (o *operator) expectOnlyJob(jobs []api.Job, expected string) {
	o.t.Helper()
	var got []string
	for _, job := range jobs {
		got = append(got, job.Metadata.JobID)
		for _, s := range job.Stages {
			got = append(got, fmt.Sprint(s.NumWorkers, " ", s.Mode))
		}
	}
	if strings.Join(got, ", ") != expected ||
		!slices.ContainsFunc(jobs, func(job api.Job) bool { return job.Metadata.State == api.JobLaunched }) {
		o.t.Fatalf("the jobs are %q, expected %s", got, expected)
	}
}

func TestApply_ConvergesOnDev(t *testing.T) {
	t.Parallel()
	dev := testcluster.StartDev(t)

	t.Run("changes take the least that they need", func(t *testing.T) {
		o := newOperator(t, dev.Installation, `cluster "Load" {
			artifact = "builtin:synthetic"
			version  = "v1"
			parameters = { rate = 10, waitMs = "0,0" }
			owner { name = "me" }
			stage "1" { count = 1 }
			stage "2" {
				scaling {
					max      = 2
					cooldown = "1h"
				}
			}
		}`)
		o.edit("rate = 10", `rate = "fast"`)
		o.expectExit(1, "job.hcl:4: parameter rate", "apply", "-f", o.path)
		o.edit(`"fast"`, "10")
		o.expectExit(2, "+ parameters.rate", "plan", "--exit-code", "-f", o.path)
		o.expectOnlyJob(o.apply("create start await"), "Load-1, 1 manual, 1 autoscaled")
		o.expectExit(0, "No changes. Load is at version v1, and runs Load-1.", "apply", "-f", o.path)

		o.edit("count = 1", "count = 2", `"1h"`, `"2h"`, `"me"`, `"you"`)
		o.expectOnlyJob(o.apply("update set-policy scale"), "Load-1, 2 manual, 1 autoscaled")

		o.expectExit(0, "", "cluster", "scale", "Load", "3", "--stage", "2", "--pin")
		o.edit("rate = 10", "rate = 20")
		jobs := o.apply("update start await retire")
		o.expectOnlyJob(jobs, "Load-2, 2 manual, 3 pinned")
		if old, p := o.getJob(
			"Load-1"), jobs[0].Stages[1].ScalingPolicy; old.TerminatedAt < jobs[0].Metadata.StartedAt || p == nil ||
			p.Max != 2 {
			t.Errorf("the old job ended at %d, and the new one is %+v", old.TerminatedAt, jobs[0])
		}
		o.expectExit(0, "Pinned by", "cluster", "explain", "Load")

		o.expectExit(0, "runs Load-3.", "cluster", "rollback", "Load")
		o.expectOnlyJob([]api.Job{o.getJob("Load-3")}, "Load-3, 2 manual, 3 pinned")
		o.expectExit(2, `~ parameters.rate "10" => "20"`, "plan", "--exit-code", "-f", o.path)
		o.expectExit(0, `rolled back parameters.rate "20"`, "cluster", "status", "Load")
		o.expectExit(0, "go back to version", "cluster", "rollback", "Load", "--dry-run")
		o.expectExit(0, "", "cluster", "stop", "Load")
	})

	t.Run("a local artifact, and one that cannot start", func(t *testing.T) {
		o := newOperator(t, dev.Installation, `cluster "Words" {
			artifact = "words"
			parameters { window = "5s" }
			sla { min = 1 }
			stage "1" {}
			stage "2" {}
		}`)
		program := filepath.Join(filepath.Dir(o.path), "words")
		o.expectExit(1, "job.hcl:2: artifact: stat "+program, "apply", "-f", o.path)
		content, err := os.ReadFile(testcluster.Build(t, "./examples/wordcount"))
		testcluster.Must(t, err)
		// It may not be run here, so only its workers can find fault with a parameter.
		testcluster.Must(t, os.WriteFile(program, content, 0o600))
		first := o.apply("upload create start set-sla await")[0]

		o.edit(`"5s"`, `"soon"`)
		for _, id := range []string{"Words-2", "Words-3"} {
			if got := o.expectExit(1, "job "+id+" is Failed", "apply", "-f",
				o.path); !strings.Contains(got.Stderr, "window") ||
				!strings.Contains(got.Stderr, "Still running: Words-1.") {
				t.Errorf("it said %s", got.Stderr)
			}
		}
		o.expectExit(0, "runs Words-1.", "job", "rollback", "Words")
		o.edit(`"soon"`, `"5s"`)
		o.expectOnlyJob(o.apply(""), "Words-1, 1 manual, 1 manual")

		testcluster.Must(t, os.WriteFile(program, append(content, 0), 0o600))
		second := o.apply("upload update start await retire")[0]
		o.expectExit(0, "runs Words-5.", "cluster", "rollback", "Words")
		if sum := o.getJob("Words-5").Metadata.ArtifactSHA256; sum != first.Metadata.ArtifactSHA256 ||
			sum == second.Metadata.ArtifactSHA256 {
			t.Errorf("the rollback runs %s", sum)
		}
		o.expectExit(1, "version quick was withdrawn", "job", "update", "Words", testcluster.Binary(t), "--version", "quick")
		o.expectExit(0, "Words-7", "job", "update", "Words", program, "--version", "quick")
		o.WaitJob("Words", "only the update",
			func(job api.Job) bool { return job.Metadata.ArtifactSHA256 == second.Metadata.ArtifactSHA256 })

		// The program would refuse the sealed text of the secret, but must still check the other parameters.
		runnable := testcluster.Build(t, "./examples/wordcount")
		o.expectExit(0, "Words-8", "job", "run", runnable, "--name", "Words", "--secret", "window=5s")
		o.expectExit(1, `no parameter "typo"`, "job", "run", runnable, "--name", "Words", "-p", "typo=1")
		o.expectExit(0, "Words-9", "job", "run", runnable, "--name", "Words")
		o.expectExit(0, "", "cluster", "disable", "Words")
	})

	t.Run("upgrades keep what an operator set", func(t *testing.T) {
		o := newOperator(t, dev.Installation, "")
		run := []string{"job", "run", api.SyntheticArtifact}
		named := slices.Concat(run, []string{"--name", "synthetic", "-p"})
		o.expectExit(0, "synthetic-1", append(run, "-p", "rate=1", "--secret", "keys=7")...)
		o.expectExit(0, "", "job", "autoscale", "synthetic", "--min", "2", "--max", "3", "--cooldown", "1h")
		o.expectExit(0, "", "job", "scale", "synthetic", "1", "--pin")
		o.expectExit(1, "give --name NAME", append(run, "-p", "rate=2")...)
		o.expectExit(0, "these parameters are kept: keys", append(named, "rate=2")...)
		o.WaitJob("synthetic", "only the upgrade", func(job api.Job) bool { return job.Metadata.JobID == "synthetic-2" })
		o.expectExit(0, "runs synthetic-3.", "job", "rollback", "synthetic")
		o.expectExit(0, "synthetic-4", append(named, "rate=3", "--remove-param", "keys")...)
		for n, parameterCount := range map[int]int{2: 2, 3: 2, 4: 1} {
			job := o.getJob(api.JobID("synthetic", n))
			actual := fmt.Sprint(len(job.Metadata.Parameters), job.Stages[0].Mode, job.Stages[0].ScalingPolicy.Describe())
			if expected := fmt.Sprint(parameterCount, api.ModePinned, "a policy of 2 to 3 workers"); actual != expected {
				t.Errorf("job %d has %s, expected %s", n, actual, expected)
			}
		}

		o.expectExit(0, "", "cluster", "disable", "synthetic")
		view, err := o.Client.Cluster(t.Context(), "synthetic")
		testcluster.Must(t, err)
		view.SLA.Min = 1
		text, err := json.Marshal(view)
		testcluster.Must(t, err)
		o = newOperator(t, dev.Installation, string(text))
		o.edit(`"name":"synthetic"`, `"name":"Copy"`)
		o.apply("create disable set-sla")
		o.edit("Copy", "Second")
		o.expectExit(0, "", "cluster", "create", "-f", o.path)
		o.apply("")
	})

	t.Run("a URL whose file changes", func(t *testing.T) {
		content, err := os.ReadFile(testcluster.Probe(t))
		testcluster.Must(t, err)
		var fetches atomic.Int32
		files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(append(slices.Clip(content), byte(fetches.Add(1))))
		}))
		defer files.Close()
		o := newOperator(t, dev.Installation, `cluster "Far" {
			artifact = "`+files.URL+`/probe"
			version  = "v1"
			stage "1" {
				constraint {
					attribute = "${meta.rack}"
					operator  = "is_not_set"
				}
			}
		}`)
		first := o.apply("create start await")[0]
		o.edit("v1", "v2")
		second := o.apply("update start await retire")[0]
		o.expectExit(0, "runs Far-3.", "cluster", "rollback", "Far", "v1")
		if sum := o.getJob("Far-3").Metadata.ArtifactSHA256; sum != first.Metadata.ArtifactSHA256 ||
			sum == second.Metadata.ArtifactSHA256 {
			t.Errorf("the rollback runs %s", sum)
		}
		if job := o.RunJob(files.URL+"/probe", "--name", "Far"); len(job.Stages[0].Constraints) != 1 {
			t.Errorf("job run lost the constraint: %+v", job.Stages)
		}
		o.expectExit(0, "", "cluster", "disable", "Far")
	})

	t.Run("the other commands", func(t *testing.T) {
		o := newOperator(t, dev.Installation, `cluster "Night" {
			artifact = "builtin:synthetic"
			parameters { rate = 10 }
			cron { schedule = "0 0 2 1 1 ? 2099" }
			stage "1" {}
			rule "new year" {
				schedule = "0 0 0 1 1 ? 2099"
				stage "1" { count = 2 }
			}
		}`)
		o.apply("create add-rule")
		o.expectExit(0, `SLA cron "0 0 2 1 1 ? 2099", KEEP_NEW`, "cluster", "status", "Night")
		o.expectExit(0, "1 new year from", "cluster", "status", "Night")
		o.expectExit(0, "Night-1", "cluster", "submit", "Night", "--transient", "--runtime-limit", "1h", "-p", "keys=5")
		if m := o.getJob("Night-1").Metadata; m.SLA.DurationType != api.Transient || m.SLA.RuntimeLimitSecs != 3600 ||
			len(m.Parameters) != 2 {
			t.Errorf("the job is %+v", m)
		}
		o.WaitWorkers("Night", 1)
		o.expectExit(0, "Night-1 Night :4", "__complete", "job", "logs", "Ni")
		o.expectExit(0, "", "job", "stop", "Night-1")
		o.expectExit(0, "1 0 1 Completed Killed", "job", "status", "Night-1", "--all")

		// The cron's next job is the file's, and not the last one again.
		o.edit("rate = 10", "rate = 30")
		o.apply("update")
		o.expectExit(0, "", "cluster", "sla", "Night", "--cron", "0/1 * * * * ?")
		o.WaitWorkers("Night", 1)
		if m := o.getJob("Night-2").Metadata; m.SLA.DurationType != api.Perpetual ||
			!slices.Equal(m.Parameters, []api.Pair{{Name: "rate", Value: "30"}}) {
			t.Errorf("the job is %+v", m)
		}
		o.expectExit(0, "Job Night-2", "job", "status", "Night")
		o.expectExit(1, "its newest live job is Night-2", "job", "stop", "Night")

		o.expectExit(0, "a 1 b 2", "cluster", "labels", "Night", "a=1", "b=2")
		o.expectExit(0, "VALUE b 2", "cluster", "labels", "Night", "--remove", "a")
		o.expectExit(0, "", "cluster", "sla", "Night", "--cron", "0 0 3 1 1 ? 2099")
		o.expectExit(0, "", "cluster", "rules", "delete", "Night", "1")
		if got := o.Run(`{"triggerConfig": {"triggerType": "perpetual"}}`, "cluster", "rules", "add", "Night",
			"-"); got.Stdout != "2\n" {
			t.Errorf("adding a rule gave %+v", got)
		}
		o.expectExit(1, "live job", "cluster", "delete", "Night")
		o.expectExit(0, "", "cluster", "disable", "Night")
		o.expectExit(0, "KEEP_EXISTING disabled", "cluster", "list")
		o.apply("set-labels add-rule delete-rule set-sla")
		o.expectExit(0, "", "cluster", "enable", "Night")
		o.expectExit(0, "State enabled", "cluster", "status", "Night")
		o.expectExit(0, "", "cluster", "delete", "Night")

		o.edit("builtin:synthetic", "http://"+testcluster.FreeAddr(t)+"/night.zip")
		o.expectExit(0, "until its artifact has been fetched", "cluster", "create", "-f", o.path)
	})

	t.Run("a query through a master", func(t *testing.T) {
		query := testcluster.Start(t, "query", dev.Env, testcluster.Binary(t), "query", "--proxy",
			"select path where status = 500")
		o := newOperator(t, dev.Installation, `{"path": "/pay", "status": 500}`)
		testcluster.WaitUntil(t, "a row", func() error {
			o.expectExit(0, "", "publish", "--app", "shop", "--wait", "30s", o.path)
			return testcluster.Expect(strings.Contains(query.Output(), `{"path":"/pay"}`), "it printed %s", query.Output())
		})
		if code := query.Stop(); code != 0 {
			t.Errorf("it exited with %d", code)
		}
	})
}

func TestApply_LaunchesEveryShippedFile(t *testing.T) {
	t.Parallel()
	dev, brokers := testcluster.StartDev(t), startFake(t).ListenAddrs()[0]
	paths, err := filepath.Glob(readShippedFile("*.*"))
	testcluster.Must(t, err)
	// The others are for Nomad, and named as in masters.nomad.hcl.
	paths = slices.DeleteFunc(paths, func(path string) bool {
		return strings.Count(filepath.Base(path), ".") > 1 || filepath.Ext(path) == ".go"
	})
	if len(paths) == 0 {
		t.Fatal("there are no job files")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			testcluster.Must(t, err)
			o := newOperator(t, dev.Installation, string(text))
			o.edit("127.0.0.1:9092", brokers, `"events"`, `"`+connect(t, brokers).topic+`"`)
			var result deploy.Result
			testcluster.Must(t, json.Unmarshal([]byte(o.expectExit(0, "", "apply", "--json", "-f", o.path).Stdout), &result))
			o.expectExit(0, "No changes", "apply", "-f", o.path)
			if len(result.Jobs) == 0 {
				o.expectExit(0, "SLA cron", "cluster", "status", result.Cluster)
				o.expectExit(0, result.Cluster, "job", "submit", result.Cluster, "--quick")
			}
			o.WaitJob(result.Cluster, "a launched job", func(job api.Job) bool { return job.Metadata.State == api.JobLaunched })
		})
	}
}

func TestApply_ConvergesOnNomad(t *testing.T) {
	t.Parallel()
	o := newOperator(t, testcluster.StartCluster(t, testcluster.Options{}).Installation, `cluster "Placed" {
		artifact = "builtin:publish-source"
		stage "1" {
			count = 2
			resources {
				cores  = 0.05
				memory = 128
			}
			constraint {
				attribute = "${attr.kernel.name}"
				value     = "linux"
			}
		}
	}`)
	o.expectExit(2, "There is room", "plan", "--exit-code", "-f", o.path)
	job := o.apply("create start await")[0]

	follower := testcluster.Start(t, "logs", o.Env, testcluster.Binary(t), "cluster", "logs", "Placed", "-f")
	testcluster.WaitUntil(t, "both workers' logs", func() error {
		all, followed := o.Run("", "job", "logs", "Placed-1").Stdout, follower.Output()
		has := func(logs string) bool { return strings.Contains(logs, "[1/0] ") && strings.Contains(logs, "[1/1] ") }
		return testcluster.Expect(has(all) && has(followed), "they are %q and %q", all, followed)
	})
	if one := o.expectExit(0, "", "job", "logs", "Placed-1", "--worker",
		fmt.Sprint(job.Workers[0].Number)).Stdout; one == "" ||
		strings.Contains(one, "[1/") {
		t.Errorf("one worker's log is %q", one)
	}

	o.expectExit(0, "", "job", "restart", "Placed-1", fmt.Sprint(job.Workers[0].Number))
	testcluster.WaitUntil(t, "the log of the replacement worker", func() error {
		followed := follower.Output()
		return testcluster.Expect(strings.Count(followed, "msg=serving") == 3, "logs -f has printed %q", followed)
	})

	o.edit("count = 2", "count = 1000")
	o.expectExit(3, "of 998 workers", "plan", "--exit-code", "-f", o.path)
	o.edit("count = 1000", "count = 1", "linux", "plan9")
	o.expectExit(3, "cannot place 1 of 1", "plan", "--exit-code", "-f", o.path)
	o.expectExit(1, "Still running: Placed-1.", "apply", "--wait", "1s", "-f", o.path)
	o.edit("count = 1", "count = 2", "plan9", "linux")
	o.expectOnlyJob(o.apply("update stop"), "Placed-1, 2 manual")

	o.expectExit(0, "", "cluster", "stop", "Placed")
	if code := follower.Wait(); code != 0 || !strings.Contains(follower.Output(), "has ended") {
		t.Errorf("logs -f exited with %d: %s", code, follower.Output())
	}
}
