package httpapi

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/internal/peerapi"
	"github.com/mantid-io/mantid/master/streams"
)

const (
	get, head, post, put, del = http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodDelete

	v1                = "/api/v1"
	streamMapPath     = v1 + "/mantis/publish/streamJobClusterMap"
	javaDiscoveryPath = "/jobClusters/discoveryInfo/{name}"
)

type route struct {
	method, path string
	rule         accessRule
	handler      http.HandlerFunc
}

// buildRoutes returns every route of a master, and who may use it. The first route that matches a request serves it.
func buildRoutes(cfg Config, responses *responder) []route {
	const (
		cluster  = v1 + "/jobClusters/{name}"
		job      = v1 + "/jobs/{id}"
		stage    = job + "/stages/{stage}"
		artifact = api.ArtifactPath + "{sha256}"
	)
	store := cfg.Store
	forward := &forwarder{store, cfg.Sealer, cfg.Peers, cfg.Auth, responses, cfg.Log}
	local, onLeader := responses.adapt, forward.serveOnLeader
	withDownload, onLeaderOrStale := forward.serveOnLeaderWithDownload, forward.serveOnLeaderOrStale

	gateway := streams.New(streams.Config{
		Discovery: cfg.Self, Auth: cfg.Auth, Log: cfg.Log, WriteError: responses.writeError, GetStatus: getStatus,
	})
	catalog := streams.Catalog{Store: store, Masters: cfg.Self}
	logs := streams.Logs{Gateway: gateway, Catalog: catalog, Reader: cfg.Scheduler}

	commands := &commandWriter{store, cfg.Writer}
	jobViews := &jobViewBuilder{store, cfg.Caches, cfg.Artifacts.Local.Builtin(), cfg.HeartbeatTimeout}
	clusters := &clusterHandlers{
		store, commands, cfg.Admission, cfg.Sealer, cfg.Scheduler, jobViews.binary, responses, cfg.Caches,
	}
	jobs := &jobHandlers{store, commands, cfg.Admission, cfg.Sealer, jobViews}
	scalers := &scalingHandlers{store, commands, cfg.Admission, cfg.Caches, jobViews}
	discovery := &discoveryHandlers{store, commands}
	overview := &overviewHandler{store, cfg.Caches, cfg.Scheduler, cfg.Membership, cfg.Auth}
	workers := &workerHandlers{
		store, cfg.Writer, cfg.Caches, cfg.Sealer, cfg.Issuer, forward, cfg.HeartbeatTimeout, cfg.Log,
	}
	tokens := &tokenHandlers{store, commands, cfg.Tokens}
	audits := &auditHandlers{store, cfg.Audit, cfg.Membership, cfg.Peers}
	files := &artifactHandlers{cfg.Artifacts, cfg.GrantArtifact, responses}
	peers := &peerHandlers{store, commands, cfg.Membership}
	snapshots := &snapshotHandlers{store, cfg.Writer, cfg.Artifacts, cfg.Scheduler, cfg.Log}
	unknownJobs := &unknownJobHandlers{store, commands, cfg.Scheduler, cfg.Log}

	return slices.Concat(buildStreamRoutes(cfg, gateway, catalog, responses), buildConsoleRoutes(cfg), []route{
		{get, v1 + "/jobClusters", readers, onLeader(clusters.listClusters)},
		{post, v1 + "/jobClusters", submitters, withDownload(clusters.createCluster)},
		{put, cluster, submitters, withDownload(clusters.updateCluster)},
		{post, cluster + "/actions/updateArtifact", submitters, withDownload(clusters.updateArtifact)},
		{get, cluster, readers, onLeader(clusters.getCluster)},
		{post, cluster + "/actions/updateSla", submitters, onLeader(clusters.updateSLA)},
		{del, cluster, submitters, onLeader(clusters.deleteCluster)},
		{post, cluster + "/actions/updateSchedulingInfo", submitters, onLeader(clusters.updateSchedulingInfo)},
		{post, cluster + "/actions/updateLabel", submitters, onLeader(clusters.updateLabels)},
		{post, cluster + "/actions/updateMigrationStrategy", submitters, onLeader(clusters.updateMigration)},
		{post, cluster + "/actions/disableCluster", submitters, onLeader(clusters.setDisabled(true))},
		{post, cluster + "/actions/enableCluster", submitters, onLeader(clusters.setDisabled(false))},
		{post, cluster + "/actions/plan", dryRunSubmitters, onLeader(clusters.planCluster)},
		{post, cluster + "/actions/seal", dryRunSubmitters, onLeader(clusters.sealParameters)},
		{get, cluster + "/healthcheck", readers, onLeader(clusters.getHealth)},
		{get, cluster + "/scalerRules", readers, onLeader(scalers.listRules)},
		{post, cluster + "/scalerRules", submitters, onLeader(scalers.addRule)},
		{del, cluster + "/scalerRules/{ruleId}", submitters, onLeader(scalers.deleteRule)},

		{get, v1 + "/jobs", readers, onLeader(jobs.listJobs)},
		{get, cluster + "/jobs", readers, onLeader(jobs.listJobs)},
		{post, v1 + "/jobs", submitters, withDownload(jobs.submitJob)},
		{post, cluster + "/jobs", submitters, withDownload(jobs.submitJob)},
		{post, v1 + "/jobs/actions/quickSubmit", submitters, withDownload(jobs.quickSubmit)},
		{get, job, readers, onLeader(jobs.getJob)},
		{get, job + "/archivedWorkers", readers, onLeader(jobs.listArchivedWorkers)},
		{get, job + "/logs", auditedReaders, gateway.WithStreamLimit(logs.ServeLog)},
		{get, cluster + "/jobs/{id}", readers, onLeader(jobs.getJob)},
		{del, job, submitters, onLeader(jobs.killJob)},
		{post, job + "/actions/scaleStage", submitters, onLeader(scalers.scaleStage)},
		{post, job + "/actions/resubmitWorker", submitters, onLeader(jobs.resubmitWorker)},
		{put, stage + "/scalingPolicy", submitters, onLeader(scalers.putPolicy)},
		{del, stage + "/scalingPolicy", submitters, onLeader(scalers.deletePolicy)},
		{del, stage + "/pin", submitters, onLeader(scalers.unpinStage)},
		{get, job + "/scalingDecisions", readers, onLeader(scalers.listDecisions)},
		{get, job + "/loadHistory", readers, onLeader(scalers.getLoadHistory)},

		{get, cluster + "/endpoints", anyRole, onLeaderOrStale(discovery.getEndpoints)},
		{get, cluster + "/latestJobDiscoveryInfo", anyRole, onLeaderOrStale(discovery.getDiscoveryInfo)},
		{get, javaDiscoveryPath, anyRole, onLeaderOrStale(discovery.getDiscoveryInfo)},
		{get, streamMapPath, anyRole, onLeaderOrStale(discovery.getStreamMap)},
		{put, streamMapPath, admins, onLeader(discovery.putStreamMap)},

		{get, v1 + "/mql/parse", readers, local(parseQuery)},
		{get, v1 + "/publishers", readers, local(func(r *request) (response, error) {
			return respondOK(gateway.ListPublishers(r.Context()))
		})},
		{get, v1 + "/fields", auditedReaders, gateway.ServeFields},
		{get, v1 + "/overview", readers, onLeader(overview.getOverview)},
		{get, v1 + "/query", auditedReaders, streams.Adapt(gateway.ServeQuery)},

		{post, job + "/workers", ownWorkers, onLeader(workers.registerWorker)},
		{get, job + "/workers/{bootId}", ownWorkers, onLeader(workers.getAssignment)},
		{put, job + "/workers/{bootId}/report", ownWorkers, local(workers.putReport)},
		{get, job + "/access", ownWorkers, withWorkerKey(onLeader(workers.getAccess))},
		{post, job + "/audit", ownWorkers, onLeader(audits.recordWorkerEntries)},
		{get, v1 + "/standing", anyWorker, onLeader(workers.checkJobIsLive)},

		{get, v1 + "/whoami", anyRole, local(tokens.getCallerToken)},
		{get, v1 + "/tokens", admins, onLeader(tokens.listTokens)},
		{post, v1 + "/tokens", admins, onLeader(tokens.createToken)},
		{del, v1 + "/tokens/{token}", admins, onLeader(tokens.revokeToken)},
		{get, v1 + "/audit", admins, local(audits.listAllEntries)},

		{get, v1 + "/artifacts", unlimitedSubmitters, local(files.listArtifacts)},
		{post, v1 + "/artifacts", submitters, files.uploadArtifact},
		{put, artifact, masters, files.putReplica},
		{get, artifact, unlimitedSubmitters, files.getArtifact},
		{head, artifact, unlimitedSubmitters, files.getArtifact},
		{get, artifact + "/{grant}", public, files.getGrantedArtifact},
		{head, artifact + "/{grant}", public, files.getGrantedArtifact},

		{post, peerapi.HelloPath, masters, local(peers.handleHello)},
		{post, peerapi.JoinPath, masters, onLeader(peers.handleJoin)},
		{post, peerapi.TokensIndexPath, masters, onLeader(tokens.getTokensIndex)},
		{post, peerapi.AuditPath, masters, local(audits.listLocalEntries)},
		{get, v1 + "/peers", admins, local(peers.listPeers)},
		{del, v1 + "/peers/{node}", admins, onLeader(peers.removePeer)},
		{get, v1 + "/snapshot", auditedAdmins, forward.streamOnLeader(snapshots.saveSnapshot)},
		{put, v1 + "/snapshot", admins, forward.streamOnLeader(snapshots.restoreSnapshot)},
		{get, v1 + "/unknownJobs", admins, onLeader(unknownJobs.listUnknownJobs)},
		{del, v1 + "/unknownJobs/{id}", admins, onLeader(unknownJobs.stopUnknownJob)},
		{get, v1 + "/status", anyRole, local(peers.getMasterStatus)},
		{get, v1 + "/openapi.json", anyRole, func(w http.ResponseWriter, _ *http.Request) {
			writeJSON(w, http.StatusOK, json.RawMessage(api.OpenAPI))
		}},
		{get, "/healthcheck", public, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "OK\n") }},
		{get, "/metrics", anyRole, promhttp.HandlerFor(cfg.Metrics, promhttp.HandlerOpts{}).ServeHTTP},
	})
}

// buildStreamRoutes returns each of Mantis's streams, with and without the prefix v1. Any master serves them.
func buildStreamRoutes(cfg Config, gateway *streams.Gateway, catalog streams.Catalog, responses *responder) []route {
	outputs := streams.Outputs{Gateway: gateway, Catalog: catalog}
	updates := streams.Updates{Gateway: gateway, Catalog: catalog}
	jobOutput := streams.Adapt(outputs.ServeJobByID)
	submit := streams.AdaptSubmit(submitAndConnectHandler{cfg.newCallerClient, outputs, responses}.ServeHTTP)
	jobStatus := streams.Adapt(gateway.WithStreamLimit(updates.ServeJobStatus))
	jobDiscovery := streams.Adapt(gateway.WithStreamLimit(updates.ServeJobDiscovery))
	clusterDiscovery := streams.Adapt(gateway.WithStreamLimit(updates.ServeClusterDiscovery))
	jobIDs := streams.Adapt(gateway.WithStreamLimit(updates.ServeJobIDs))
	var routes []route
	for _, rt := range []route{
		{get, "/jobconnectbyid/{id}", auditedReaders, jobOutput},
		{get, "/jobConnectbyid/{id}", auditedReaders, jobOutput},
		{get, "/jobconnectbyname/{name}", auditedReaders, streams.Adapt(outputs.ServeCluster)},
		{get, "/jobsubmitandconnect", auditedSubmitters, submit},
		{post, "/jobsubmitandconnect", auditedSubmitters, submit},
		{get, "/jobstatus/{id}", readers, jobStatus},
		{get, "/jobStatusStream/{id}", readers, jobStatus},
		{get, "/jobs/schedulingInfo/{id}", readers, jobDiscovery},
		{get, "/jobDiscoveryStream/{id}", readers, jobDiscovery},
		{get, "/assignmentresults/{id}", readers, jobDiscovery},
		{get, "/jobClusters/discoveryInfoStream/{name}", readers, clusterDiscovery},
		{get, "/lastSubmittedJobIdStream/{name}", readers, jobIDs},
		{get, "/namedjobs/{name}", readers, jobIDs},
	} {
		routes = append(routes, rt, route{rt.method, v1 + rt.path, rt.rule, rt.handler})
	}
	return routes
}
