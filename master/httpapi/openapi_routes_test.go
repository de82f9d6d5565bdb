package httpapi_test

import (
	"net/http"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/live"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/master/audit"
	"github.com/mantid-io/mantid/master/membership"
)

// operation is what api/openapi.json says of a route.
type operation struct {
	// route is "METHOD PATH", under /api/v1 unless the path starts with a slash.
	route, summary string
	// body and reply are values of the Go types, a media type, an either, or nil for none.
	body   any
	status int
	reply  any
	// query names keys of queryParameters, with ! after those that are required.
	query string
}

// mediaType is a body that is not JSON.
type mediaType string

// anyOf is a body with one of several types.
type anyOf []any

// events is a stream whose payloads have the type of a value, or are any JSON if that is nil. It is served with and
// without /api/v1.
type events struct{ of any }

const (
	plain, binary, archive, eventStream mediaType = "text/plain", "application/octet-stream", "application/gzip",
		"text/event-stream"

	projecting = "fields fromObj "
	paging     = projecting + "pageSize offset sortBy ascending "
	jobFilters = paging + "matching compact activeOnly jobState labels labels.op limit startJobIdExclusive " +
		"stageNumber workerIndex workerNumber workerState"
	sinkOptions = "criterion subscriptionId clientId sample sampleMSec enableMetaMessages MantisApiTunnelPingEnabled " +
		"status"
)

// operations has one entry for each route. After a change, run: go test ./master/httpapi -run OpenAPI -update
func operations() []operation {
	const ok, made, done = http.StatusOK, http.StatusCreated, http.StatusNoContent
	const cluster, job = "jobClusters/{name}", "jobs/{id}"
	jobs, submit, info := anyOf{api.Page[api.Job]{}, api.Page[api.CompactJob]{}}, api.SubmitRequest{}, api.DiscoveryInfo{}
	return []operation{
		{"GET jobClusters", "List clusters", nil, ok, api.Page[api.Cluster]{}, paging + "matching"},
		{"POST jobClusters", "Create a cluster", api.ClusterDefinition{}, made, api.Cluster{}, ""},
		{"GET " + cluster, "Get a cluster", nil, ok, api.Cluster{}, projecting},
		{"PUT " + cluster, "Replace a cluster's settings and add a version; live jobs are untouched", api.ClusterDefinition{},
			ok, api.Cluster{}, ""},
		{"DELETE " + cluster, "Remove a cluster that has no live job", nil, done, nil, "user!"},
		{"POST " + cluster + "/actions/updateArtifact", "Add a version and, unless skipsubmit is set, make a quick submit",
			api.UpdateArtifactRequest{}, done, nil, ""},
		{"POST " + cluster + "/actions/updateSchedulingInfo", "Add a version with other stages", api.SchedulingInfoRequest{},
			done, nil, ""},
		{"POST " + cluster + "/actions/updateSla", "Set the number of live jobs, or a cron", api.SLARequest{}, done, nil, ""},
		{"POST " + cluster + "/actions/updateLabel", "Replace all labels", api.LabelsRequest{}, done, nil, ""},
		{"POST " + cluster + "/actions/updateMigrationStrategy", "Set the pace of moving workers off drained hosts",
			api.MigrationRequest{}, done, nil, ""},
		{"POST " + cluster + "/actions/disableCluster", "End a cluster's jobs, and start no more", api.ClusterRequest{}, done,
			nil, ""},
		{"POST " + cluster + "/actions/enableCluster", "Let a cluster run jobs again", api.ClusterRequest{}, done, nil, ""},
		{"POST " + cluster + "/actions/plan", "Check a definition, and ask whether a job of it would fit",
			api.ClusterDefinition{}, ok, api.Placement{}, ""},
		{"POST " + cluster + "/actions/seal", "Get parameters as they would be stored, with the secret ones sealed",
			api.SealRequest{}, ok, []api.Pair{}, ""},
		{"GET " + cluster + "/healthcheck", "Say whether all workers have started", nil, ok, api.Health{}, "job-ids"},
		{"GET " + cluster + "/scalerRules", "List scaler rules", nil, ok, []api.ScalerRule{}, ""},
		{"POST " + cluster + "/scalerRules", "Add a scaler rule, and get its id", api.ScalerRule{}, ok, "", ""},
		{"DELETE " + cluster + "/scalerRules/{ruleId}", "Remove a scaler rule, if there is one", nil, done, nil, ""},

		{"GET jobs", "List jobs", nil, ok, jobs, jobFilters},
		{"GET " + cluster + "/jobs", "List a cluster's jobs", nil, ok, jobs, jobFilters},
		{"POST jobs", "Submit a job", submit, made, api.Job{}, ""},
		{"POST " + cluster + "/jobs", "Submit a job to a cluster", submit, made, api.Job{}, ""},
		{"POST jobs/actions/quickSubmit", "Submit the latest artifact with the newest job's settings and counts",
			api.QuickSubmitRequest{}, made, api.Job{}, ""},
		{"GET " + job, "Get a job, live or ended", nil, ok, api.Job{}, projecting},
		{"GET " + cluster + "/" + job, "Get a job of a cluster", nil, ok, api.Job{}, projecting},
		{"DELETE " + job, "End a job", nil, http.StatusAccepted, nil, "user! reason!"},
		{"GET " + job + "/archivedWorkers", "List the workers that have ended", nil, ok, api.Page[api.Worker]{},
			paging + "limit"},
		{"GET " + job + "/logs", "Read a worker's log", nil, ok, plain,
			"stageNumber workerIndex allocId bytes stdout follow"},
		{"POST " + job + "/actions/scaleStage", "Set a stage's count", api.ScaleRequest{}, done, nil, ""},
		{"POST " + job + "/actions/resubmitWorker", "Replace a worker", api.ResubmitRequest{}, done, nil, ""},
		{"PUT " + job + "/stages/{stage}/scalingPolicy", "Replace a stage's policy", api.ScalingPolicy{}, ok, api.Job{}, ""},
		{"DELETE " + job + "/stages/{stage}/scalingPolicy", "Remove a stage's policy", nil, ok, api.Job{}, ""},
		{"DELETE " + job + "/stages/{stage}/pin", "Give a stage's count back to its policy", nil, done, nil, ""},
		{"GET " + job + "/scalingDecisions", "List changes of counts, and refusals", nil, ok, api.Page[api.ScalingDecision]{},
			paging},
		{"GET " + job + "/loadHistory", "List a job's arrivals over time", nil, ok, api.Page[api.LoadPoint]{}, paging},

		{"GET " + cluster + "/endpoints", "List the workers of all live jobs", nil, ok, []api.Endpoint{}, "index"},
		{"GET " + cluster + "/latestJobDiscoveryInfo", "List the workers of the newest launched job", nil, ok, info, ""},
		{"GET /jobClusters/discoveryInfo/{name}", "List the workers of the newest launched job", nil, ok, info, ""},
		{"GET mantis/publish/streamJobClusterMap", "Get the stream map", nil, ok, api.StreamMap{}, "app index"},
		{"PUT mantis/publish/streamJobClusterMap", "Replace the stream map", api.StreamMap{}, ok, api.StreamMap{}, ""},
		{"GET mql/parse", "Say whether a query is valid", nil, ok, api.ParseResult{}, "criterion"},
		{"GET query", "Run a live query, over SSE or WebSocket", nil, ok, eventStream,
			"criterion! app instance duration status eventsOnly"},
		{"GET fields", "Sample a stream for a second, and list its events' paths", nil, ok, live.Sample{}, "stream app"},
		{"GET overview", "Sum up the live jobs, and say what needs attention", nil, ok, api.Overview{}, ""},
		{"GET publishers", "List the publishers of every Source Job, with their streams", nil, ok, []api.Publisher{}, ""},

		{"GET jobconnectbyid/{id}", "Read a job's output", nil, ok, events{}, sinkOptions},
		{"GET jobConnectbyid/{id}", "Read a job's output", nil, ok, events{}, sinkOptions},
		{"GET jobconnectbyname/{name}", "Read the output of whichever job serves a cluster", nil, ok, events{},
			sinkOptions + " endWhenIdle"},
		{"POST jobsubmitandconnect", "Submit a job, and read its output", submit, ok, events{}, sinkOptions},
		{"GET jobsubmitandconnect", "Submit a job in a WebSocket's first frame, and read its output", nil, ok, events{},
			sinkOptions},
		{"GET jobstatus/{id}", "Follow a job's life, each event under the key status", nil, ok, events{api.StatusEvent{}},
			""},
		{"GET jobStatusStream/{id}", "Follow a job's life, each event under the key status", nil, ok,
			events{api.StatusEvent{}}, ""},
		{"GET jobs/schedulingInfo/{id}", "Follow a job's workers", nil, ok, events{info}, "sendHB"},
		{"GET jobDiscoveryStream/{id}", "Follow a job's workers", nil, ok, events{info}, "sendHB"},
		{"GET assignmentresults/{id}", "Follow a job's workers", nil, ok, events{info}, "sendHB"},
		{"GET jobClusters/discoveryInfoStream/{name}", "Follow the workers of whichever job serves a cluster", nil, ok,
			events{info}, "sendHB"},
		{"GET lastSubmittedJobIdStream/{name}", "Follow the name and jobId of the job that serves a cluster", nil, ok,
			events{}, "sendHB"},
		{"GET namedjobs/{name}", "Follow the name and jobId of the job that serves a cluster", nil, ok, events{}, "sendHB"},

		{"GET artifacts", "List the hashes of this master's artifacts", nil, ok, []string{}, ""},
		{"POST artifacts", "Upload a Go binary or a zip", binary, ok, api.ArtifactRef{}, ""},
		{"GET artifacts/{sha256}", "Download an artifact", nil, ok, binary, ""},
		{"HEAD artifacts/{sha256}", "Ask whether this master has an artifact", nil, ok, nil, ""},
		{"GET artifacts/{sha256}/{grant}", "For Nomad: download the artifact that a job's spec grants", nil, ok, binary, ""},
		{"HEAD artifacts/{sha256}/{grant}", "For Nomad: ask after that artifact", nil, ok, nil, ""},
		{"PUT artifacts/{sha256}", "For masters: store a copy of an artifact", binary, ok, api.ArtifactRef{}, ""},
		{"POST " + job + "/workers", "For workers: register", workerapi.Registration{}, ok, workerapi.Assignment{}, ""},
		{"GET " + job + "/workers/{bootId}", "For workers: get the assignment", nil, ok, workerapi.Assignment{}, "index"},
		{"PUT " + job + "/workers/{bootId}/report", "For workers: report the load", api.Report{}, done, nil, ""},
		{"GET " + job + "/access", "For workers: get the tokens' hashes, and a fresh certificate", nil, ok,
			workerapi.WorkerAccess{}, ""},
		{"POST " + job + "/audit", "For workers: record subscriptions", []api.AuditEntry{}, done, nil, ""},
		{"GET standing", "For workers: ask whether a job that reads from them has ended, which is a 410", nil, done, nil,
			"jobId! uid!"},
		{"POST peers/tokensIndex", "For masters: get the log index of the last change of tokens", nil, ok, uint64(0), ""},
		{"POST peers/audit", "For masters: get this one's audit entries", audit.Query{}, ok, []api.AuditEntry{}, ""},
		{"POST peers/hello", "For masters: greet another", membership.Hello{}, ok, membership.Hello{}, ""},
		{"POST peers", "For masters: ask to join", membership.JoinRequest{}, ok, api.Peer{}, ""},

		{"GET whoami", "Get the record of the caller's token", nil, ok, api.Token{}, ""},
		{"GET tokens", "List the tokens", nil, ok, []api.Token{}, ""},
		{"POST tokens", "Accept a token, by its hash", api.TokenRequest{}, made, api.Token{}, ""},
		{"DELETE tokens/{token}", "Revoke a token, by its name", nil, done, nil, ""},
		{"GET audit", "List the last entries of all the masters' audit logs", nil, ok, api.AuditLog{}, "since limit"},

		{"GET peers", "List the masters, and what each says of itself", nil, ok, []api.PeerHealth{}, ""},
		{"DELETE peers/{node}", "Remove a master, unless the rest would have no majority", nil, done, nil, ""},
		{"GET snapshot", "Save the state and its artifacts", nil, ok, archive, ""},
		{"PUT snapshot", "Replace the state with a snapshot's, and say what becomes of each job", archive, ok,
			[]api.RestoredJob{}, "replace relaunch dryRun"},
		{"GET unknownJobs", "List the running jobs that the masters have no record of", nil, ok, []api.UnknownJob{}, ""},
		{"DELETE unknownJobs/{id}", "Stop an unknown job", nil, http.StatusAccepted, nil, ""},

		{"GET status", "Get this master's view of the masters", nil, ok, api.Status{}, ""},
		{"GET openapi.json", "Get this file", nil, ok, map[string]any{}, ""},
		{"GET /healthcheck", "Say that this master runs", nil, ok, plain, ""},
		{"GET /metrics", "Get Prometheus metrics", nil, ok, plain, ""},
	}
}

// specialErrors holds, by route and status, those that a client must tell from its own mistakes.
var specialErrors = map[string]map[int]string{
	"POST jobs/{id}/workers":         {http.StatusTooEarly: reregistrationDescription},
	"GET jobs/{id}/workers/{bootId}": {http.StatusTooEarly: reregistrationDescription},
	"DELETE peers/{node}":            {http.StatusConflict: "The other masters would have no majority."},
	"PUT snapshot":                   {http.StatusConflict: "The masters have clusters, and replace is not set."},
}

const reregistrationDescription = "The job was restored, and waits for its workers. Go on by the last assignment, " +
	"and register again."

// queryParameters holds a value of each one's type, and its meaning.
var queryParameters = map[string]struct {
	like    any
	meaning string
}{
	"fields": {"",
		"Keep only these keys, comma-separated. The reply then lacks the other keys of its schema."},
	"fromObj":                    {"", "Give only this part of a view, such as jobMetadata, in place of the whole."},
	"pageSize":                   {0, "The most items; by default all."},
	"offset":                     {0, "How many items to skip."},
	"sortBy":                     {"", "The key of a number or a text to sort by."},
	"ascending":                  {false, "True by default."},
	"matching":                   {"", "A regular expression on the cluster's name, in any case."},
	"compact":                    {false, "List CompactJob instead of Job."},
	"activeOnly":                 {false, "True by default."},
	"jobState":                   {"", "Active or Terminal. It overrides activeOnly."},
	"labels":                     {"", "NAME=VALUE, comma-separated."},
	"labels.op":                  {"", "or (the default), or and."},
	"limit":                      {0, "The most jobs of each cluster, or the most workers or entries."},
	"startJobIdExclusive":        {"", "List the ended jobs before this one."},
	"stageNumber":                {0, "Only this stage."},
	"workerIndex":                {0, "Only this index."},
	"workerNumber":               {0, "Only this worker."},
	"workerState":                {"", "Active or Terminal."},
	"stream":                     {"", "A stream's name. The default is the default stream."},
	"since":                      {0, "The time of the earliest entry."},
	"jobId":                      {"", "A job's id."},
	"uid":                        {"", "The UID in that job's certificate."},
	"user":                       {"", "Who asks."},
	"reason":                     {"", "Why."},
	"job-ids":                    {"", "Only these jobs, comma-separated."},
	"allocId":                    {"", "Read this allocation's log, instead of the newest at the index."},
	"bytes":                      {0, "How much of the log's end; by default 64 KiB."},
	"stdout":                     {false, "Read standard output instead of standard error."},
	"follow":                     {false, "Keep reading."},
	"index":                      {0, "Wait up to 30 s for a change since the reply whose X-Mantid-Index this was."},
	"app":                        {"", "Only this application."},
	"instance":                   {"", "Only the instances with this name."},
	"duration":                   {"", "End after this long, such as 30s."},
	"criterion":                  {"", "A query in MQL."},
	"subscriptionId":             {"", "The name of the criterion's subscription."},
	"clientId":                   {"", "Connections with the same one share the events."},
	"sample":                     {0, "Send one event of each worker in this many seconds."},
	"sampleMSec":                 {0, "Send one event of each worker in this many milliseconds."},
	"enableMetaMessages":         {false, "Also send notices of lost events."},
	"MantisApiTunnelPingEnabled": {false, "Send the payload MantisApiTunnelPing every 12 s."},
	"status": {false,
		"Twice a second, send a message of the type status, whose data is a Completeness."},
	"eventsOnly":  {false, "Have publishers send events, and not partial results."},
	"replace":     {false, "Discard the masters' present clusters and jobs, where there are any."},
	"relaunch":    {false, "Start the snapshot's live jobs that the scheduler has no record of."},
	"dryRun":      {false, "Check and report, but change nothing."},
	"endWhenIdle": {false, "End the stream once the cluster has no live job, after its last rows."},
	"sendHB":      {false, "Send heartbeats, whose jobId or name is HB_JobId."},
}
