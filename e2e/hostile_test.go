//go:build integration

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/consul"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/publish"
)

const (
	hostileMark = "HOSTILE"
	// templateText has all that is special to Nomad's templates, HCL, JSON and shells, but for "${".
	templateText = hostileMark + " {{ env \"PATH\" }} {{ %{ if } $(id) `id` '\"\\ \\n\r\n\t\x00\x1b[2J <&> é\u0301\u2028\U0001F600 "
	hostileText  = templateText + "${NOMAD_ALLOC_ID} $${PATH} ${"
	// specialCharacterName has every sign that a cluster's name may.
	specialCharacterName = "a$$_.*+:@&=,!~';-$"
)

// forEachText visits the strings that a value holds, with their paths.
func forEachText(path string, v reflect.Value, visit func(path string, text reflect.Value)) {
	switch v.Kind() {
	case reflect.String:
		visit(path, v)
	case reflect.Pointer:
		forEachText(path, v.Elem(), visit)
	case reflect.Struct:
		for field, value := range v.Fields() {
			forEachText(strings.TrimPrefix(path+"."+field.Name, "."), value, visit)
		}
	case reflect.Slice:
		for i := range v.Len() {
			forEachText(fmt.Sprintf("%s[%d]", path, i), v.Index(i), visit)
		}
	case reflect.Map: // the stages, whose texts are all in lists, and so can be set
		for key, value := range v.Seq2() {
			forEachText(fmt.Sprint(path, ".", key), value, visit)
		}
	}
}

func TestHostileText_ArrivesUnchangedOrIsRefused(t *testing.T) {
	t.Parallel()
	c, ctx := testcluster.StartCluster(t, testcluster.Options{}), t.Context()
	_, err := c.Client.CreateCluster(ctx, testcluster.SourceDefinition(t, api.DefaultSourceCluster, 1, nil))
	testcluster.Must(t, err)
	parrot := testcluster.Build(t, "./internal/testing/testcluster/parrot")
	files := testplane.Serve(t,
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, parrot) }))

	t.Log("each text of a definition is made as hostile as the masters allow")
	def := testcluster.SourceDefinition(t, specialCharacterName, 1, func(s *api.Stage) {
		s.HardConstraints, s.SoftConstraints = []string{api.UniqueHost}, []string{api.ZoneBalance}
		s.Constraints = []api.Constraint{
			{Attribute: "${attr.kernel.name}", Operator: "!=", Value: "none"},
			{Operator: "distinct_hosts"},
		}
	})
	d := &def.JobDefinition
	d.SLAMin, d.Artifact, d.SchedulingInfo.Datacenters = 0, "http://"+files+"/job?"+hostileMark+"=${PATH}{{.}}", []string{
		"*",
	}
	d.Parameters, d.Labels = []api.Pair{{Name: "text"}}, []api.Pair{{Name: "label"}}
	d.MigrationConfig, def.Principal = &api.MigrationConfig{Strategy: "PERCENTAGE"}, &api.Principal{Type: "USER"}
	var refused []string
	forEachText("", reflect.ValueOf(&def), func(path string, field reflect.Value) {
		before := field.String()
		for _, text := range []string{hostileText, templateText} {
			field.SetString(text)
			if _, err := c.Client.Plan(ctx, def); err == nil {
				return
			} else if status := api.StatusOf(err); status != http.StatusBadRequest {
				t.Errorf("%s gave %d, %v", path, status, err)
			}
		}
		field.SetString(before)
		refused = append(refused,
			strings.NewReplacer("JobDefinition.", "", "SchedulingInfo.", "", "Stages.1.", "").Replace(path))
	})
	if expected := strings.Fields(
		`Name Artifact URL HardConstraints[0] SoftConstraints[0] Constraints[0].Attribute Constraints[0].Operator Constraints[1].Attribute
		Constraints[1].Operator NodePool Datacenters[0] CronSpec CronPolicy MigrationConfig.Strategy MigrationConfig.ConfigString Principal.Type`,
	); !slices.Equal(refused, expected) {
		t.Errorf("the refused fields are %q", refused)
	}
	d.Parameters = append(d.Parameters, api.Pair{Name: "name", Value: hostileText})
	_, err = c.Client.CreateCluster(ctx, def)
	testcluster.Must(t, err)
	if _, err := c.Client.Submit(ctx,
		api.SubmitRequest{Name: specialCharacterName, Parameters: []api.Pair{{Name: "text", Value: "Latin-1 \xe9"}}}); api.StatusOf(
		err,
	) != http.StatusBadRequest {
		t.Errorf("a parameter that is not UTF-8 gave %v", err)
	}
	_, err = c.Client.Submit(
		ctx,
		api.SubmitRequest{
			Name: specialCharacterName,
			User: hostileText,
			SLA:  api.JobSLA{SLAType: hostileText, UserProvidedType: hostileText},
		},
	)
	testcluster.Must(t, err)

	t.Log("the worker and the API have them whole")
	job := c.WaitWorkers(specialCharacterName, 1)
	env := c.WorkerEnv(job.Workers[0])
	stateDir := strings.TrimPrefix(
		env[slices.IndexFunc(env, func(v string) bool { return strings.HasPrefix(v, workerapi.EnvStateDir+"=") })],
		workerapi.EnvStateDir+"=")
	received := testcluster.Read(t, fmt.Sprintf("/proc/%d/root%s/heard", c.WorkerPID(job.Workers[0]), stateDir))
	if expected := fmt.Sprintf("%q",
		[]string{specialCharacterName, specialCharacterName + "-1", hostileText, hostileText}); string(
		received,
	) != expected {
		t.Errorf("the worker heard %s, expected %s", received, expected)
	}
	if m := job.Metadata; m.User != hostileText || api.Value(m.Labels, hostileText) != hostileText ||
		api.Value(m.Parameters, hostileText) != hostileText ||
		m.Artifact != d.Artifact {
		t.Errorf("the job is %+v", m)
	}

	t.Log("Nomad has only the constraints' values, which it does not expand")
	alloc, _, err := c.Nomad.API.Allocations().Info(job.Workers[0].AllocID, nil)
	testcluster.Must(t, err)
	spec, err := json.Marshal(alloc.Job)
	testcluster.Must(t, err)
	value, _ := json.Marshal(templateText)
	if rest := strings.ReplaceAll(string(spec), `"RTarget":`+string(value), ""); rest == string(spec) ||
		strings.Contains(rest+strings.Join(env, ""), hostileMark) {
		t.Errorf("the job in Nomad is %s, and the environment %q", spec, env)
	}

	t.Log("Consul has the cluster's name and the stream map whole")
	registry, err := consul.New(consul.Config{Addr: c.Consul.Addr})
	testcluster.Must(t, err)
	mappings := map[string]map[string]string{
		hostileText:  {api.DefaultKey: api.DefaultSourceCluster},
		templateText: {hostileText: specialCharacterName},
	}
	_, err = c.Client.SetStreamMap(ctx, api.StreamMap{Mappings: mappings})
	testcluster.Must(t, err)
	testcluster.WaitUntil(t, "Consul's answers", func() error {
		workers, _, workersErr := registry.Workers(ctx, specialCharacterName, 0)
		streams, _, streamsErr := registry.StreamMap(ctx, 0)
		return testcluster.Expect(
			len(workers) == 1 && workers[0].JobID == job.Metadata.JobID && reflect.DeepEqual(streams.Mappings, mappings),
			"%v, %v, %v, %v", workers, workersErr, streams, streamsErr)
	})

	t.Log("a query finds an application and an instance of such names")
	c.WaitWorkers(api.DefaultSourceCluster, 1)
	p, err := publish.New(publish.Config{App: hostileText, Instance: hostileText, Discovery: c.Client})
	testcluster.Must(t, err)
	defer p.Close(ctx) //nolint:errcheck // its event has arrived by then
	stream := p.Stream(publish.DefaultStream)
	testcluster.Must(t, p.WaitReady(ctx))
	rows := testplane.Open(t, masterURL(c.Installation)+"/api/v1/query", "criterion",
		`select text where tag == "${a} {{b}} '"`, "targetApp", hostileText, "targetInstance", hostileText)
	testcluster.Must(t, stream.WaitActive(testplane.Context(t)))
	stream.PublishValue(map[string]string{"tag": "${a} {{b}} '", "text": hostileText})
	var row struct{ Text string }
	if got := rows.ReadUntil(
		func(got []string) bool { return len(got) == 1 }); len(got) != 1 || json.Unmarshal([]byte(got[0]), &row) != nil ||
		row.Text != hostileText {
		t.Errorf("the rows are %q", got)
	}
}
