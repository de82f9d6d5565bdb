package httpapi_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmaster"
	"github.com/mantid-io/mantid/master"
	"github.com/mantid-io/mantid/master/httpapi"
	"github.com/mantid-io/mantid/raftstore"
)

const refundsDefinition = `{"jobDefinition": {"name": "Refunds", "user": "ops", "version": "1.4.0",
	"url": "builtin:publish-source",
	"parameters": [{"name": "windowSecs", "value": 20}], "migrationConfig": {"strategy": "ONE_WORKER"},
	"schedulingInfo": {"stages": {"1": {"numberOfInstances": "1", "scalable": true, "softConstraints": ["ZoneBalance"],
		"machineDefinition": {"cpuCores": "0.5", "memoryMB": 768}, "scalingPolicy": {"min": 1, "max": 9}}}}},
	"owner": {"teamName": "billing"}}`

func gzipText(t *testing.T, text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := io.WriteString(w, text)
	testcluster.Must(t, err)
	testcluster.Must(t, w.Close())
	return b.String()
}

// Every request goes through a follower, so each is also a check of forwarding.
func TestRoutes_RespondThroughFollower(t *testing.T) {
	t.Parallel()
	m := testmaster.StartThree(t)[1]
	const (
		clusters = "/api/v1/jobClusters"
		job      = "/api/v1/jobs/Refunds-1"
		scale    = job + "/actions/scaleStage"
		streams  = "/api/v1/mantis/publish/streamJobClusterMap"
	)
	for _, step := range []struct {
		method, path, body string
		status             int
		expected           string
	}{
		{"GET", clusters, "", 200, `{"list":[],"prev":null,"next":null,"total":0}`},
		{"POST", clusters, strings.Replace(refundsDefinition, "768", "-1", 1), 400,
			`"error":"jobDefinition.schedulingInfo.stages.1.machineDefinition.memoryMB: is -1`},
		{"POST", clusters, "{\n,", 400, "line 2, column 1"},
		{"GET", clusters + "/Refunds", "", 404, `no cluster is named \"Refunds\"`},
		{"POST", clusters, refundsDefinition, 201,
			`"machineDefinition":{"cpuCores":0.5,"memoryMB":768,"networkMbps":128,"diskMB":0,"numPorts":1}`},
		{"POST", clusters, refundsDefinition, 409, "exists already"},
		{"POST", clusters, strings.Replace(refundsDefinition, "Refunds", "Sales", 1), 201, `"latestVersion":"1.4.0"`},
		{"GET", clusters + "?pageSize=1", "", 200, `"prev":null,"next":"/api/v1/jobClusters?offset=1&pageSize=1","total":2`},
		{"GET", clusters + "?pageSize=1&offset=1", "", 200, `{"list":[{"name":"Sales"`},
		{"GET", clusters + "?matching=FUND", "", 200, `"total":1`},
		{"GET", clusters + "?matching=(", "", 400, "matching"},
		{"GET", clusters + "?offset=-1", "", 400, "offset"},
		{"POST", clusters + "/Refunds/actions/updateSla", `{"min": 2, "max": 1}`, 400, "max: is 1"},
		{"POST", clusters + "/Refunds/actions/updateSla", `{"name": "Refunds", "max": "7"}`, 204, ""},
		{"GET", clusters + "/Refunds", "", 200, `"sla":{"min":0,"max":7,"cronSpec":null,"cronPolicy":null}`},

		{"POST", clusters + "/Nope/jobs", `{"name": "Refunds"}`, 400, "in the path"},
		{"POST", clusters + "/Nope/jobs", `{}`, 404, "Nope"},
		{"POST", "/api/v1/jobs", `{"name": "Refunds", "version": "9"}`, 400, "version: "},
		{"POST", "/api/v1/jobs", `{"name": "Refunds"}`, 201,
			`"jobId":"Refunds-1","name":"Refunds","user":"ops","state":"Accepted"`},
		{"GET", job, "", 200, `scheduler unreachable","windowSecs is 20 in 1 stages"`},
		{"GET", clusters + "/Sales/jobs/Refunds-1", "", 404, "not of the cluster"},
		{"GET", clusters + "/Refunds/latestJobDiscoveryInfo", "", 404, "no launched job"},
		{"POST", scale, `{"StageNumber": 1, "NumWorkers": 2}`, 409, "cannot grow"},
		{"POST", job + "/actions/resubmitWorker", `{"workerNumber": 1}`, 400, "has not launched"},

		{"POST", job + "/workers", `{"stageNum": 1, "allocId": "a", "bootId": "b", "addr": "127.0.0.1:9", "phase": 3}`, 200,
			`"parameters":[{"name":"windowSecs","value":"20"}]`},
		{"POST", job + "/actions/resubmitWorker", `{"workerNumber": 9}`, 404, "no worker with the number 9"},
		{"GET", job + "/workers/c", "", 404, "must register"},
		{"GET", "/jobClusters/discoveryInfo/Refunds", "", 200,
			`{"jobId":"Refunds-1","workerAssignments":{"1":{"stage":1,"numWorkers":1,"activeWorkers":1,` +
				`"hosts":{"1":{"host":"127.0.0.1","workerIndex":0,"workerNumber":1,"state":"Started","port":[9]`},
		{"POST", scale, `{"JobId": "Refunds-2", "StageNumber": 1, "NumWorkers": 2}`, 400, "JobId"},
		{"POST", scale, `{"StageNumber": 0, "NumWorkers": 2}`, 400, "StageNumber"},
		{"POST", scale, `{"JobId": "Refunds-1", "StageNumber": 1, "NumWorkers": 2}`, 204, ""},
		{"GET", job + "/workers/b", "", 200, `"numWorkers":2`},
		{"GET", "/api/v1/jobs?labels=a", "", 400, "labels"},
		{"GET", clusters + "/Sales/jobs", "", 200, `"total":0`},

		{"DELETE", job + "?user=ops", "", 400, "reason"},
		{"DELETE", job + "?user=ops&reason=done", "", 202, ""},
		{"DELETE", job + "?user=ops&reason=done", "", 404, "has ended"},
		{"POST", scale, `{"StageNumber": 1, "NumWorkers": 1}`, 400, "has ended"},
		{"GET", "/api/v1/jobs", "", 200, `"total":0`},
		{"GET", "/api/v1/jobs?jobState=Terminal", "", 200, `"messages":["stopped by ops: done"]`},
		{"GET", clusters + "/Refunds/endpoints", "", 200, "[]"},

		{"GET", streams + "?app=shop", "", 200, `"mappings":{"shop":{"__default__":"PublishSource"}}`},
		{"PUT", streams, `{"mappings": {"shop": {"log": ""}}}`, 400, "mappings.shop.log"},
		{"PUT", streams, `{"mappings": {"shop": {"log": "Sales"}}}`, 200, `"version":"1"`},
		{"GET", streams + "?app=other", "", 200, `"mappings":{}`},
		{"GET", streams + "?index=x", "", 400, "index"},

		{"GET", "/api/v1/artifacts/..", "", 404, "no artifact"},
		{"GET", "/api/v2", "", 404, "no route"},
		{"PATCH", job, "", 405, "PATCH"},
		{"GET", "/healthcheck", "", 200, "OK"},
		{"GET", "/metrics", "", 200, `mantid_master_requests_total{code="409",method="post",route="/api/v1/jobClusters"} 1`},
	} {
		m.Expect(step.status, step.expected, step.method, step.path, step.body)
	}
	huge := `{"name": "` + strings.Repeat("a", httpapi.MaxBodyBytes) + `"}`
	m.Expect(415, "application/json", "POST", clusters, refundsDefinition, "Content-Type", "text/plain")
	m.Expect(201, "Sales-1", "POST", "/api/v1/jobs", gzipText(t, `{"name": "Sales"}`), "Content-Encoding", "gzip")
	m.Expect(413, "over the limit", "POST", "/api/v1/jobs", gzipText(t, huge), "Content-Encoding", "gzip")
}

func TestJobView_ReportsDifferentBinary(t *testing.T) {
	t.Parallel()
	m := testmaster.Start(t, "m1", master.Config{})
	m.Launch("A", "127.0.0.1:9")
	_, err := m.Store.Apply(t.Context(), raftstore.Command{At: 1, Submit: &raftstore.Submit{
		Request: api.SubmitRequest{Name: "A"}, UID: "older", SHA256: strings.Repeat("0", 64),
	}})
	testcluster.Must(t, err)
	jobs, err := m.Jobs(t.Context(), api.JobFilter{})
	testcluster.Must(t, err)
	compact, err := m.CompactJobs(t.Context(), api.JobFilter{})
	testcluster.Must(t, err)
	for i, expected := range []string{"", m.Artifacts.Builtin()} {
		if jobs[i].MastersBinary != expected || compact[i].MastersBinary != expected {
			t.Errorf("job %d reports %q and %q, expected %q", i+1, jobs[i].MastersBinary, compact[i].MastersBinary, expected)
		}
	}
}
