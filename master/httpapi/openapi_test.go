package httpapi_test

import (
	"flag"
	"os"
	"slices"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmaster"
	"github.com/mantid-io/mantid/master"
	"github.com/mantid-io/mantid/master/httpapi"
)

var update = flag.Bool("update", false, "write api/openapi.json afresh")

func TestOpenAPI_MatchesTypesAndRoutes(t *testing.T) {
	t.Parallel()
	text, err := buildOpenAPI()
	testcluster.Must(t, err)
	if *update {
		testcluster.Must(t, os.WriteFile("../../api/openapi.json", text, 0o644))
		return
	} else if string(text) != api.OpenAPI {
		t.Fatal("api/openapi.json is behind the types or the operations; run: go test ./master/httpapi -run OpenAPI -update")
	}
	doc, err := testmaster.LoadOpenAPI()
	testcluster.Must(t, err)
	testcluster.Must(t, doc.Validate(t.Context()))

	var served []string
	for _, route := range httpapi.ListRoutes(nil) { // the console is no part of the API
		served = append(served, route.Method+" "+route.Path)
	}
	for path, item := range doc.Paths.Map() {
		for method := range item.Operations() {
			if i := slices.Index(served, method+" "+path); i >= 0 {
				served = slices.Delete(served, i, i+1)
			} else {
				t.Errorf("%s %s is described, and not served", method, path)
			}
		}
	}
	if len(served) > 0 {
		t.Errorf("add these routes to operations: %q", served)
	}
}

// The other tests reach many routes through the Go client, whose replies are not checked.
func TestRoutes_RespondAsDescribed(t *testing.T) {
	t.Parallel()
	m := testmaster.Start(t, "m1", master.Config{BootstrapExpect: 1})
	job := "/api/v1/jobs/" + m.Launch("Shop", "127.0.0.1:1").Metadata.JobID
	const cluster = "/api/v1/jobClusters/Shop"
	m.Expect(204, "", "PUT", job+"/workers/b/report", `{"eventsIn":7,"gauges":{"g":1.5}}`)
	m.Expect(200, `"max":3`, "PUT", job+"/stages/1/scalingPolicy", `{"min":1,"max":3}`)
	m.Expect(204, "", "POST", job+"/actions/scaleStage", `{"StageNumber":1,"NumWorkers":2,"Pin":true}`)
	m.Expect(204, "", "DELETE", job+"/stages/1/pin", "")
	m.Expect(200, `"1"`, "POST", cluster+"/scalerRules",
		`{"triggerConfig":{"triggerType":"custom","customTrigger":"x"},`+
			`"scalerConfig":{"stageConfigMap":{"1":{"desireSize":2}}}}`)
	for path, expected := range map[string]string{
		"/api/v1/openapi.json": `"openapi":"3.0.3"`, "/api/v1/status": "m1", "/api/v1/artifacts": `["`,
		"/api/v1/mql/parse?criterion=select": `"success":false`,
		"/api/v1/jobClusters":                "Shop", cluster: "Shop", cluster + "/healthcheck": "unreadyWorkers",
		cluster + "/scalerRules": "desireSize",
		cluster + "/endpoints":   "addr", cluster + "/latestJobDiscoveryInfo": "hosts",
		"/api/v1/mantis/publish/streamJobClusterMap": "mappings",
		"/api/v1/jobs": "Shop-1", "/api/v1/jobs?compact=true": "totCPUs", job: `"eventsIn":7`,
		job + "/archivedWorkers":  "list",
		job + "/scalingDecisions": "Pinned", job + "/loadHistory": "list", job + "/workers/b": "members",
		"/api/v1/peers": "lastIndex", "/healthcheck": "OK", "/metrics": "mantid_",
	} {
		m.Expect(200, expected, "GET", path, "")
	}
}
