//go:build integration

package e2e

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
)

// masterVolume is as in docs/operating.md.
const masterVolume = `
type      = "host"
name      = "mantid[%d]"
plugin_id = "mkdir"
parameters { uid = 65534 }
`

func TestOperator_RunsTheMastersAsANomadJob(t *testing.T) {
	t.Parallel()
	binary, err := os.ReadFile(testcluster.Binary(t))
	testcluster.Must(t, err)
	download := testplane.Serve(t,
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(binary) }))
	archive := filepath.Join(t.TempDir(), "plugins.tar.gz")
	plugin := writeFile(t, "headroom",
		testcluster.Read(t, filepath.Join(testcluster.PluginDir(t), "headroom"))) // tar refuses a file that is touched meanwhile
	runProgram(t, nil, "tar", "-czf", archive, "--mode=755", "-C", filepath.Dir(plugin), "headroom")
	plugins := testplane.Serve(t, http.FileServer(http.Dir(filepath.Dir(archive))))
	consul := testcluster.StartConsul(t)
	nomad := testcluster.StartNomad(t, consul, 0)
	run := func(stdin string, args ...string) {
		t.Helper()
		if result := testcluster.Run(
			t,
			[]string{"NOMAD_ADDR=" + nomad.Addr},
			stdin,
			append([]string{"nomad"}, args...)...); result.Code != 0 {
			t.Fatalf("nomad %v: %+v", args, result)
		}
	}
	ports := testcluster.FreePorts(t, 6)
	for ports[5] != ports[0]+5 {
		ports = testcluster.FreePorts(t, 6)
	}
	var addrs []string
	for i := range 3 {
		run(fmt.Sprintf(masterVolume, i), "volume", "create", "-detach", "-")
		addrs = append(addrs, fmt.Sprint("127.0.0.1:", ports[i]))
	}
	security := testcluster.NewSecurity(t)
	items := []string{"var", "put", "nomad/jobs/mantid", "CONSUL_HTTP_ADDR=" + consul.Addr}
	files, err := os.ReadDir(security.Dir)
	testcluster.Must(t, err)
	for _, file := range files {
		items = append(items, strings.ReplaceAll(file.Name(), ".", "_")+"=@"+filepath.Join(security.Dir, file.Name()))
	}
	run("", items...)
	in := testcluster.Connect(t, addrs, security.Env(security.Admin)...)
	start := func(more ...string) []api.Peer {
		t.Helper()
		run(
			"",
			slices.Concat([]string{
				"job",
				"run",
				"-detach",
				"-var",
				"binary_url=http://" + download + "/mantid",
				"-var",
				fmt.Sprintf("binary_sha256=%x", sha256.Sum256(binary)),
				"-var",
				fmt.Sprint("http_port=", ports[0]),
				"-var",
				fmt.Sprint("raft_port=", ports[3]),
				"-var",
				"nomad_addr=" + nomad.Addr,
				"-var",
				"workers_namespace=default",
			}, more, []string{readShippedFile("masters.nomad.hcl")})...)
		var status api.Status
		testcluster.WaitUntil(t, "three healthy masters with a leader", func() (err error) {
			status, err = in.Client.Status(t.Context())
			passing, _, consulErr := consul.API.Health().Service(discovery.MasterService, "", true, nil)
			return cmp.Or(
				err,
				consulErr,
				testcluster.Expect(status.Leader != "" && len(status.Peers) == 3 && len(passing) == 3, "%+v, %d passing",
					status, len(passing)),
			)
		})
		return status.Peers
	}
	bootstrapVoters := start()
	job := in.CreateSource(api.DefaultSourceCluster, 1)
	original := listWorkerProcesses(in, job)

	checkMasterConfigOnIPv6(t, nomad, ports[0])

	t.Log("new allocations find the same state on the volumes, and bring plugins")
	run("", "job", "stop", "-detach", "mantid")
	testcluster.WaitUntil(t, "the masters to stop",
		func() error { return testcluster.Expect(len(nomad.Allocations("mantid")) == 0, "some run") })
	peers := start("-var", "plugins_url=http://"+plugins+"/plugins.tar.gz", "-var",
		fmt.Sprintf("plugins_sha256=%x", sha256.Sum256(testcluster.Read(t, archive))))
	if !slices.Equal(peers, bootstrapVoters) {
		t.Errorf("the masters are %+v, and were %+v", peers, bootstrapVoters)
	}
	expectSameProcesses(t, "under the new allocations", listWorkerProcesses(in, in.Scale(job, 2))[:1], original)
	testcluster.WaitUntil(t, "the plugin to start and take a policy", func() error {
		r := in.Run(`{"min": 2, "max": 3, "strategies": {"headroom": {"reason": "Plugin", "config": {"target": 0.5}}}}`,
			"job", "autoscale", api.DefaultSourceCluster, "-f", "-")
		return testcluster.Expect(r.Code == 0, "%+v", r)
	})

	t.Log("the shipped sidecar takes its token from its job's variable")
	web := in.WithToken(api.TokenRequest{Name: "web", Role: api.RolePublish, Apps: []string{"web"}})
	run("", "var", "put", "nomad/jobs/web", "ca=@"+security.CA, "token="+web.Token())
	run("", "job", "run", "-detach", "-var", "mantid="+testcluster.Binary(t), "-var", "driver=raw_exec", "-var",
		"mantid_addr="+addrs[0], readShippedFile("sidecar.nomad.hcl"))
	if rows := mustRun(t, in, "", "query", "--app", "web", "select status limit 1").Stdout; rows != `{"status":200}`+"\n" {
		t.Errorf("the query gave %q", rows)
	}
}

// checkMasterConfigOnIPv6 has Nomad render the running masters' server.hcl for a node whose address is ::1.
func checkMasterConfigOnIPv6(t *testing.T, nomad *testcluster.Nomad, httpPort int) {
	masters, _, err := nomad.API.Jobs().Info("mantid", nil)
	testcluster.Must(t, err)
	template := masters.TaskGroups[0].Tasks[0].Templates[0]
	*template.EmbeddedTmpl = strings.Replace(*template.EmbeddedTmpl, `env "attr.unique.network.ip-address"`, `"::1"`, 1)
	task := nomadapi.NewTask("render", "raw_exec").SetConfig("command", "/bin/true")
	task.Templates = []*nomadapi.Template{template}
	job := nomadapi.NewBatchJob("render", "render", "global", 50)
	job.AddTaskGroup(nomadapi.NewTaskGroup("render", 1).AddTask(task))
	_, _, err = nomad.API.Jobs().Register(job, nil)
	testcluster.Must(t, err)

	expected := fmt.Sprintf(`"[::1]:%d"`, httpPort)
	testcluster.WaitUntil(t, "the template to be rendered", func() error {
		allocs, _, err := nomad.API.Jobs().Allocations("render", false, nil)
		if len(allocs) == 0 {
			return fmt.Errorf("there is no allocation (%w)", err)
		}
		file, err := nomad.API.Raw().Response("/v1/client/fs/cat/"+allocs[0].ID+"?path=render/local/server.hcl", nil)
		if err != nil {
			return err
		}
		defer file.Close()
		config, err := io.ReadAll(file)
		return cmp.Or(err, testcluster.Expect(strings.Contains(string(config), expected), "%s lacks %s", config, expected))
	})
}
