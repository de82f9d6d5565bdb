package httpapi_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmaster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/master"
)

type step struct {
	method, path, body string
	status             int
	expected           string
}

func runSteps(t *testing.T, m *testmaster.Master, steps []step) {
	t.Helper()
	for _, s := range steps {
		m.Expect(s.status, s.expected, s.method, s.path, s.body)
	}
}

const (
	refundsPath = "/api/v1/jobClusters/Refunds"
	actions     = refundsPath + "/actions/"
	machine     = `"machineDefinition": {"cpuCores": 1, "memoryMB": 100}`
)

func registerStartedWorker(job string, index int, boot string) step {
	return step{"POST", "/api/v1/jobs/" + job + "/workers",
		fmt.Sprintf(`{"stageNum": 1, "workerIndex": %d, "allocId": %q, "bootId": %[2]q, "addr": "127.0.0.1:9", "phase": 3}`,
			index, boot), 200, "epoch"}
}

func TestClusterRoutes_ApplyActions(t *testing.T) {
	t.Parallel()
	const rule = `{"scalerConfig": {"type": "standard", "stageConfigMap": {"1": {"desireSize": "8", "scalingPolicy": ` +
		`null}}}, "triggerConfig": `
	const perpetual = `{"triggerType": "perpetual"}}`
	runSteps(t, testmaster.StartThree(t)[1], []step{
		{"POST", "/api/v1/jobClusters", strings.Replace(refundsDefinition, `"stages": {`,
			`"stages": {"0": {"numberOfInstances": 1}, `, 1), 201, `"schedulingInfo":{"stages":{"1":`},
		{"GET", refundsPath + "?fields=name,disabled", "", 200, `{"disabled":false,"name":"Refunds"}`},
		{"POST", actions + "updateLabel", `{"name": "Refunds", "user": "ops", "labels": [{"name": "tier", "value": 1}]}`, 204,
			""},
		{"POST", actions + "updateLabel", `{"name": "Refunds"}`, 400, "labels: is required"},
		{"POST", actions + "updateMigrationStrategy",
			`{"migrationConfig": {"strategy": "PERCENTAGE", "configString": "{\"percentToMove\": 60}"}}`, 204, ""},
		{"POST", actions + "updateMigrationStrategy", `{"migrationConfig": {"strategy": "ALL"}}`, 400,
			"migrationConfig.strategy"},
		{"POST", actions + "updateSchedulingInfo",
			`{"version": "1.4.0", "schedulingInfo": {"stages": {"1": {"numberOfInstances": 2, ` + machine + `}}}}`, 400,
			"already"},
		{"POST", actions + "updateSchedulingInfo",
			`{"version": "2", "schedulingInfo": {"stages": {"1": {"numberOfInstances": 2, "scalable": true, ` + machine + `}}}}`,
			204, ""},
		{"GET", refundsPath + "?fields=labels,latestVersion,migrationConfig", "", 200,
			`{"labels":[{"name":"tier","value":"1"}],"latestVersion":"2","migrationConfig":{"strategy":"PERCENTAGE"`},

		{"POST", "/api/v1/jobs/actions/quickSubmit",
			`{"name": "Refunds", "user": "me", "jobSla": {"durationType": "Transient"}}`, 201, `"durationType":"Perpetual"`},
		{"GET", refundsPath + "/healthcheck", "", 200,
			`"isHealthy":false,"failureReason":{"type":"unreadyWorkers","workers":[{"jobId":"Refunds-1","stageNum":1,` +
				`"workerIndex":0,"workerNumber":-1,"state":"Accepted"}`},
		registerStartedWorker("Refunds-1", 0, "a"), registerStartedWorker("Refunds-1", 1, "b"),
		{"GET", refundsPath + "/healthcheck", "", 200, `"isHealthy":true,"failureReason":null`},
		{"POST", "/api/v1/jobs/Refunds-1/actions/scaleStage", `{"StageNumber": 1, "NumWorkers": 7}`, 204, ""},
		{"GET", refundsPath + "/healthcheck?job-ids=Refunds-9", "", 200, `"isHealthy":true`},
		{"POST", "/api/v1/jobs/actions/quickSubmit", `{"name": "Refunds"}`, 201, `"numWorkers":7`},
		{"POST", "/api/v1/jobs/actions/quickSubmit", `{"name": "Refunds", "submitLatestJobCluster": true}`, 201,
			`"numWorkers":2`},
		{"POST", refundsPath + "/jobs", `{"schedulingInfo": {"stages": {"1": {"numberOfInstances": 9, ` + machine + `}}},
			"deploymentStrategy": {"stageDeploymentStrategyMap": {"1": {"inheritInstanceCount": true}}}}`, 201,
			`"numWorkers":2`},
		{"POST", "/api/v1/jobs/actions/quickSubmit", `{"name": "Nope"}`, 404, "Nope"},

		{"POST", refundsPath + "/scalerRules",
			rule + `{"triggerType": "schedule", "scheduleCron": "0 30 7 L * ?", "scheduleDuration": "PT3H"}}`, 200, `"1"`},
		{"POST", refundsPath + "/scalerRules", rule + `{"triggerType": "CUSTOM", "customTrigger": "a.B"}, "user": "ops"}`,
			200, `"2"`},
		{"POST", refundsPath + "/scalerRules", strings.Replace(rule, "stageConfigMap", "stages", 1) + perpetual,
			400, "scalerConfig.stages: the key is unknown"},
		{"POST", refundsPath + "/scalerRules", strings.Replace(rule, "scalerConfig", "config", 1) + perpetual,
			400, "config: the key is unknown"},
		{"POST", refundsPath + "/scalerRules", strings.Replace(rule, "desireSize", "size", 1) + perpetual,
			400, "1.size: the key is unknown"},
		{"PUT", "/api/v1/jobs/Refunds-1/stages/1/scalingPolicy", `{"maximum": 7}`, 400, "maximum: the key is unknown"},
		{"POST", refundsPath + "/scalerRules", rule + `{}}`, 400, "triggerConfig.triggerType"},
		{"POST", refundsPath + "/scalerRules", rule + `{"triggerType": "schedule", "scheduleCron": "soon"}}`, 400,
			"triggerConfig.scheduleCron"},
		{"POST", refundsPath + "/scalerRules", rule +
			`{"triggerType": "schedule", "scheduleCron": "0 9 * * 1", "scheduleDuration": "long"}}`, 400, "scheduleDuration"},
		{"GET", "/api/v1/jobs/Refunds-1", "", 200, "scaler rule 2 never applies"},
		{"DELETE", refundsPath + "/scalerRules/1", "", 204, ""},
		{"DELETE", refundsPath + "/scalerRules/77", "", 204, ""},
		{"GET", refundsPath + "/scalerRules", "", 200, `[{"ruleId":"2","scalerConfig"`},

		{"DELETE", refundsPath + "?user=ops", "", 400, "has the live job Refunds-1"},
		{"POST", actions + "disableCluster", `{"name": "Refunds", "user": "ops"}`, 204, ""},
		{"GET", "/api/v1/jobs/Refunds-3", "", 200, "the cluster was disabled by ops"},
		{"POST", refundsPath + "/jobs", `{}`, 400, "is disabled"},
		{"GET", refundsPath + "/latestJobDiscoveryInfo", "", 400, "is disabled"},
		{"POST", actions + "updateSla", `{"cronspec": "0 0 * * *"}`, 400, "cronspec: "},
		{"POST", actions + "updateSla", `{"min": 3, "max": 0, "cronspec": "0 0 0 1 1 ? 2099", "forceenable": "true"}`, 204,
			""},
		{"GET", refundsPath + "?fields=sla,cronActive,disabled", "", 200,
			`{"cronActive":true,"disabled":false,"sla":{"min":0,"max":1,"cronSpec":"0 0 0 1 1 ? 2099",` +
				`"cronPolicy":"KEEP_EXISTING"}}`},
		{"POST", actions + "enableCluster", `{"name": "Other"}`, 400, "in the path"},
		{"DELETE", refundsPath, "", 400, "user"},
		{"DELETE", refundsPath + "?user=ops", "", 204, ""},
		{"GET", "/api/v1/jobs/Refunds-1", "", 404, "no job"},
		{"POST", "/api/v1/jobClusters", refundsDefinition, 201, `"lastJobCount":0`},
		{"POST", refundsPath + "/jobs", `{}`, 201, `"jobId":"Refunds-5"`},

		{"GET", "/api/v1/mql/parse?criterion=select+*", "", 200, `{"success":true,"criterion":"select *"`},
		{"GET", "/api/v1/mql/parse?criterion=select", "", 200, `"success":false`},
		{"GET", "/api/v1/artifacts", "", 200, `["`},
	})
}

func TestListJobs_FiltersSortsAndProjects(t *testing.T) {
	t.Parallel()
	m := testmaster.Start(t, "m1", master.Config{})
	m.Expect(201, "", "POST", "/api/v1/jobClusters", refundsDefinition)
	for i := range 12 {
		m.Expect(201, "", "POST", refundsPath+"/jobs",
			fmt.Sprintf(`{"user": "u%d", "labels": [{"name": "odd", "value": %t}, {"name": "third", "value": %t}]}`, 20-i,
				i%2 == 0, i%3 == 2))
		if i < 8 {
			m.Expect(202, "", "DELETE", fmt.Sprintf("/api/v1/jobs/Refunds-%d?user=a&reason=b", i+1), "")
		}
	}
	for query, expected := range map[string]string{
		"":                           "9 10 11 12",
		"activeOnly=false&limit=6":   "7 8 9 10 11 12",
		"jobState=Terminal&limit=3":  "6 7 8",
		"labels=odd=true,third=true": "9 11 12",
		"labels=odd=true,third=true&labels.op=and&activeOnly=false":     "3 9",
		"jobState=terminal&limit=3&startJobIdExclusive=Refunds-6":       "3 4 5",
		"sortBy=user&pageSize=2&offset=1":                               "10 9",
		"sortBy=submittedAt&ascending=false&pageSize=0&activeOnly=true": "12 11 10 9",
	} {
		resp := m.Send("GET", "/api/v1/jobs?compact=true&"+query, "")
		var page api.Page[api.CompactJob]
		var got []string
		testcluster.Must(t, cmp.Or(json.NewDecoder(resp.Body).Decode(&page), resp.Body.Close()))
		for _, job := range page.List {
			got = append(got, strings.TrimPrefix(job.JobID, "Refunds-"))
		}
		if strings.Join(got, " ") != expected {
			t.Errorf("%s listed %v, expected %s", query, got, expected)
		}
	}
	const last = "/api/v1/jobs?offset=3&"
	runSteps(t, m, []step{
		registerStartedWorker("Refunds-12", 0, "a"), registerStartedWorker("Refunds-12", 0, "b"),
		{"GET", last + "compact=true", "", 200,
			`"state":"Launched","type":"Perpetual","numStages":1,"numWorkers":1,"totCPUs":0.5,"totMemory":768,` +
				`"statesSummary":{"Started":1}`},
		{"GET", last + "fromObj=workerMetadataList&fields=workerNumber,resubmitOf,totalResubmitCount", "", 200,
			`{"list":[[{"resubmitOf":1,"totalResubmitCount":1,"workerNumber":2}]]`},
		{"GET", last + "fromObj=workerMetadataList&fields=state,reason&workerState=Terminal", "", 200,
			`{"list":[[{"reason":"Error","state":"Failed"}]]`},
		{"GET", last + "fields=workerMetadataList,stageMetadataList&stageNumber=2", "", 200,
			`{"list":[{"stageMetadataList":[],"workerMetadataList":[]}]`},
		{"GET", "/api/v1/jobs/Refunds-12?fromObj=jobMetadata&fields=jobId", "", 200, `{"jobId":"Refunds-12"}`},
		{"GET", "/api/v1/jobs?sortBy=jobId&ascending=false&fromObj=jobMetadata&fields=jobId", "", 200,
			`{"list":[{"jobId":"Refunds-9"}`},
		{"GET", "/api/v1/jobs/Refunds-12/archivedWorkers", "", 200, `"workerNumber":1,"state":"Failed"`},
		{"GET", "/api/v1/jobs/Nope-1/archivedWorkers", "", 400, "id: "},
		{"GET", last + "fromObj=version", "", 400, "fromObj"},
		{"GET", last + "sortBy=colour", "", 400, "sortBy"},
		{"GET", last + "labels.op=xor", "", 400, "labels.op"},
		{"GET", last + "workerIndex=x", "", 400, "workerIndex"},
		{"GET", last + "startJobIdExclusive=7", "", 400, "startJobIdExclusive"},
	})
	resp := m.Send("OPTIONS", refundsPath, "")
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK || len(resp.Header["Allow"]) != 3 ||
		resp.Header.Get("Access-Control-Allow-Origin") != "" {
		t.Errorf("OPTIONS gave %s with %v", resp.Status, resp.Header)
	}
}

// Each stream is read from a follower, in both of its forms.
func TestUpdates_StreamOverSSEAndWebSocket(t *testing.T) {
	t.Parallel()
	m := testmaster.StartThree(t)[1]
	runSteps(t, m,
		[]step{{"POST", "/api/v1/jobClusters", refundsDefinition, 201, ""}, {"POST", refundsPath + "/jobs", `{}`, 201, ""}})
	info := []string{`"hosts":{"1":{"host":"127.0.0.1"`, `{"jobId":"Refunds-1","workerAssignments":{}}`}
	status := []string{`"workerNumber":1,"type":"INFO","message":"worker 1 has started"`,
		`"workerNumber":-1,"type":"INFO","message":"stopped by a: b","state":"Completed"`}
	expectedByPath := map[string][]string{
		"/api/v1/jobs/schedulingInfo/Refunds-1": info, "/assignmentresults/Refunds-1": info,
		"/api/v1/jobDiscoveryStream/Refunds-1":     info,
		"/jobClusters/discoveryInfoStream/Refunds": info, "/api/v1/jobClusters/discoveryInfoStream/Refunds": info,
		"/jobstatus/Refunds-1": status, "/api/v1/jobStatusStream/Refunds-1": status,
		"/namedjobs/Refunds": {`{"name":"Refunds","jobId":"Refunds-1"}`,
			`{"name":"HB_JobId","jobId":null}`},
		"/api/v1/lastSubmittedJobIdStream/Refunds": {`"jobId":"Refunds-1"`, ""},
	}
	var readers []func(phase int)
	for path, expected := range expectedByPath {
		events := testplane.Open(t, "http://"+m.Addr+path, "sendHB", "true")
		//nolint:bodyclose // the socket owns it
		socket, _, err := websocket.Dial(t.Context(), "ws://"+m.Addr+path+"?sendHB=true", nil)
		testcluster.Must(t, err)
		defer socket.CloseNow() //nolint:errcheck // the master may have closed it
		testcluster.Must(t, socket.Write(t.Context(), websocket.MessageText, []byte("ignored")))
		readers = append(readers, func(phase int) {
			for line := ""; !strings.Contains(line, expected[phase]); {
				var ok bool
				if line, ok = events.Line(); !ok {
					t.Fatalf("%s ended before %s", path, expected[phase])
				}
			}
			for frame := []byte(nil); !strings.Contains(string(frame), expected[phase]); {
				if _, frame, err = socket.Read(testplane.Context(t)); err != nil || !json.Valid(frame) {
					t.Fatalf("the socket %s gave %q, %v before %s", path, frame, err, expected[phase])
				}
			}
		})
	}
	runSteps(t, m, []step{registerStartedWorker("Refunds-1", 0, "a")})
	for _, read := range readers {
		read(0)
	}
	m.Expect(202, "", "DELETE", "/api/v1/jobs/Refunds-1?user=a&reason=b", "")
	if rest := testplane.Open(t, "http://"+m.Addr+"/api/v1/jobstatus/Refunds-1").Rest(); len(rest) != 6 {
		t.Errorf("an ended job's history is %q", rest)
	}
	for _, read := range readers {
		read(1)
	}
	for _, path := range []string{"/jobstatus/Refunds-9", "/namedjobs/Nope", "/jobconnectbyname/Nope",
		"/api/v1/jobConnectbyid/Refunds-1"} {
		//nolint:bodyclose // Dial has
		if _, resp, err := websocket.Dial(t.Context(), "ws://"+m.Addr+path, nil); err == nil ||
			resp.StatusCode != http.StatusNotFound {
			t.Errorf("%s gave %v", path, err)
		}
	}
}

func TestVersion_MayPrecedeItsArtifact(t *testing.T) {
	t.Parallel()
	m := testmaster.Start(t, "m1", master.Config{})
	dir := t.TempDir()
	url := "http://" + testplane.Serve(t, http.FileServer(http.Dir(dir))) + "/job.jar"
	runSteps(t, m, []step{
		{"POST", "/api/v1/jobClusters", strings.Replace(refundsDefinition, "builtin:publish-source", url, 1), 201,
			`"unfetched":"the master cannot fetch`},
		{"POST", refundsPath + "/jobs", `{}`, 400, "404 Not Found"},
	})
	testcluster.Must(t, os.Rename(testcluster.Zip(t, testcluster.Entry{Name: "META-INF/MANIFEST.MF"}), dir+"/job.jar"))
	runSteps(t, m,
		[]step{{"POST", refundsPath + "/jobs", `{}`, 201, "Refunds-1"}, {"GET", refundsPath, "", 200, `"jvm":true`}})
}
