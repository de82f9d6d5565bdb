package streams

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/gorilla/mux"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/master/internal/params"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/master/internal/views"
	"github.com/mantid-io/mantid/raftstore"
)

// Mantis's heartbeat messages and timing, and the number of status events that it replays to a new client.
const (
	discoveryHeartbeat  = `{"jobId":"HB_JobId","workerAssignments":null}`
	jobIDHeartbeat      = `{"name":"HB_JobId","jobId":null}`
	firstHeartbeatDelay = 5 * time.Second
	heartbeatInterval   = 29 * time.Second
	maxReplayedEvents   = 100
)

// Updates streams the changes of a job's state. The path variable "id" names a job, and "name" a cluster, which
// stands for whichever job serves it. Each handler must be wrapped in [Gateway.WithStreamLimit].
type Updates struct {
	Gateway *Gateway
	Catalog Catalog
}

// ServeJobDiscovery streams the list of a job's workers.
func (u Updates) ServeJobDiscovery(w http.ResponseWriter, r *http.Request) {
	u.streamUpdates(w, r, replica.JobSubject(mux.Vars(r)["id"]), discoveryHeartbeat, buildDiscoveryMessages)
}

// ServeClusterDiscovery streams the list of the workers that serve a cluster.
func (u Updates) ServeClusterDiscovery(w http.ResponseWriter, r *http.Request) {
	u.streamUpdates(w, r, replica.ClusterSubject(mux.Vars(r)["name"]), discoveryHeartbeat, buildDiscoveryMessages)
}

func buildDiscoveryMessages(job *raftstore.Job) []api.DiscoveryInfo {
	return []api.DiscoveryInfo{views.BuildDiscoveryInfo(job)}
}

// ServeJobIDs streams the id of the job that serves a cluster.
func (u Updates) ServeJobIDs(w http.ResponseWriter, r *http.Request) {
	type message struct {
		Name  string `json:"name"`
		JobID string `json:"jobId"`
	}
	u.streamUpdates(w, r, replica.ClusterSubject(mux.Vars(r)["name"]), jobIDHeartbeat,
		func(job *raftstore.Job) []message { return []message{{job.Cluster, job.ID}} })
}

// ServeJobStatus streams the status events of a job and its workers.
func (u Updates) ServeJobStatus(w http.ResponseWriter, r *http.Request) {
	type message struct {
		Status api.StatusEvent `json:"status"`
	}
	type eventKey struct {
		timeMs         int64
		workerNumber   int
		state, message string
	}
	var sentKeys map[eventKey]bool
	u.streamUpdates(w, r, replica.JobSubject(mux.Vars(r)["id"]), "", func(job *raftstore.Job) (messages []message) {
		currentKeys := map[eventKey]bool{}
		for _, event := range listStatusEvents(job) {
			key := eventKey{event.Timestamp, event.Number, event.State, event.Message}
			currentKeys[key] = true
			if !sentKeys[key] {
				messages = append(messages, message{event})
			}
		}
		if sentKeys == nil {
			messages = messages[max(len(messages)-maxReplayedEvents, 0):]
		}
		sentKeys = currentKeys
		return messages
	})
}

// streamUpdates sends the result of buildMessages at each change of a job, or of the job that serves a cluster.
// A message equal to the previous one is omitted. A stream about a job ends with that job.
func (u Updates) streamUpdates[T any](
	w http.ResponseWriter, r *http.Request, subject raftstore.Subject, heartbeat string,
	buildMessages func(*raftstore.Job) []T,
) {
	var err error
	if subject.Kind == raftstore.JobSubject {
		_, err = u.Catalog.getJob(r.Context(), subject.Name)
	} else {
		_, err = u.Catalog.getCluster(r.Context(), subject.Name)
	}
	sendsHeartbeats, paramErr := params.GetBool(r, "sendHB", false)
	if err := cmp.Or(err, paramErr); err != nil {
		u.Gateway.writeMappedError(w, r, err, http.StatusServiceUnavailable)
		return
	}
	stream, err := wire.StartSSE(w)
	var job, sentJob *raftstore.Job
	var lastPayload []byte
	nextHeartbeatTime := time.Now().Add(firstHeartbeatDelay)
	readJob := func(s *raftstore.State) (shouldContinue bool) {
		if subject.Kind == raftstore.JobSubject {
			job = s.Jobs[subject.Name]
			isReplicaBehind := job == nil && sentJob == nil
			return isReplicaBehind || job != nil && job.State.Live()
		}
		job = views.FindServingJob(s, s.Clusters[subject.Name])
		if job == nil && sentJob != nil {
			job = s.Jobs[sentJob.ID]
		}
		return true
	}
	sendMessages := func() (shouldContinue bool) {
		var batch []byte
		if job != nil && job != sentJob {
			for _, message := range buildMessages(job) {
				payload, _ := json.Marshal(message) // views always encode
				if !bytes.Equal(payload, lastPayload) {
					batch, lastPayload = wire.AppendData(batch, payload), payload
				}
			}
			sentJob = job
		}
		if sendsHeartbeats && heartbeat != "" && time.Now().After(nextHeartbeatTime) {
			batch = wire.AppendData(batch, []byte(heartbeat))
			nextHeartbeatTime = time.Now().Add(heartbeatInterval)
		}
		if len(batch) > 0 && err == nil {
			err = stream.Write(batch, false)
		}
		return err == nil
	}
	replica.Follow(r.Context(), u.Catalog.Store, subject, readJob, sendMessages)
}

// listStatusEvents derives a job's history from its state, so that every master gives the same events.
func listStatusEvents(job *raftstore.Job) (events []api.StatusEvent) {
	addEvent := func(event api.StatusEvent, timeMs int64, state, message string) {
		event.JobID, event.Timestamp, event.State, event.Message = job.ID, timeMs, state, message
		event.Payloads, event.Type, event.Reason = []string{}, "INFO", cmp.Or(event.Reason, api.EndNormal)
		if state == string(api.JobFailed) {
			event.Type = "ERROR"
		}
		if timeMs > 0 {
			events = append(events, event)
		}
	}
	jobEvent := api.StatusEvent{Stage: views.Unset, Index: views.Unset, Number: views.Unset}
	addEvent(jobEvent, job.SubmittedAt, string(api.JobAccepted), "the job was accepted")
	for _, worker := range slices.Concat(job.Archived, job.Workers) {
		v := views.BuildWorker(job, worker)
		event := api.StatusEvent{Stage: v.Stage, Index: v.Index, Number: v.Number, Hostname: &v.Host}
		name := fmt.Sprint("worker ", v.Number)
		addEvent(event, v.AcceptedAt, string(api.WorkerStartInitiated), name+" has registered")
		addEvent(event, v.StartedAt, string(api.WorkerStarted), name+" has started")
		event.Reason = v.Reason
		addEvent(event, v.CompletedAt, string(v.State), name+" has ended")
	}
	addEvent(jobEvent, job.LaunchedAt, string(api.JobLaunched), "all workers have started")
	for _, c := range job.Changes {
		message := fmt.Sprintf("stage %d goes from %d to %s: %s", c.Stage, c.From, humanize.Count(c.To, "worker"), c.Reason)
		addEvent(jobEvent, c.Time, string(api.JobLaunched), message)
	}
	if job.State == api.JobFailed {
		jobEvent.Reason = api.EndError
	}
	addEvent(jobEvent, job.EndedAt, string(job.State), job.EndReason)
	slices.SortStableFunc(events, func(a, b api.StatusEvent) int { return cmp.Compare(a.Timestamp, b.Timestamp) })
	return events
}
