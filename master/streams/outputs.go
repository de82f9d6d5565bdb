package streams

import (
	"context"
	"net/http"

	"github.com/gorilla/mux"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/capability"
)

// Outputs serves the output of a job that a request names by its id or by its cluster.
type Outputs struct {
	Gateway *Gateway
	Catalog Catalog
}

// ServeJobByID streams the output of the live job in the path variable "id".
func (o Outputs) ServeJobByID(w http.ResponseWriter, r *http.Request) {
	job, err := o.Catalog.getJob(r.Context(), mux.Vars(r)["id"])
	if err == nil && !job.State.Live() {
		err = api.Errorf(http.StatusNotFound, "job %s has ended", job.JobID)
	}
	if err != nil {
		o.Gateway.writeMappedError(w, r, err, http.StatusServiceUnavailable)
		return
	}
	o.ServeJob(w, r, job)
}

// ServeJob streams a job's output until this replica learns that the job has ended, and its workers have drained.
func (o Outputs) ServeJob(w http.ResponseWriter, r *http.Request, job api.JobMetadata) {
	o.Gateway.ServeJob(w, r, Job{Cluster: job.Cluster, ID: job.JobID, WaitForEnd: o.Catalog.waitForJobEnd})
}

// ServeCluster streams the output of whichever job serves the cluster in the path variable "name".
func (o Outputs) ServeCluster(w http.ResponseWriter, r *http.Request) {
	cluster, err := o.Catalog.getCluster(r.Context(), mux.Vars(r)["name"])
	if err != nil {
		o.Gateway.writeMappedError(w, r, err, http.StatusServiceUnavailable)
		return
	}
	o.Gateway.ServeJob(w, r, Job{
		Cluster:     cluster.Name,
		IsShared:    capability.Get(cluster.Latest().Artifact).IsSourceJob,
		WaitForEnd:  o.Catalog.waitForJobEnd,
		WaitForIdle: func(ctx context.Context) { o.Catalog.waitForIdleCluster(ctx, cluster) },
		ReadsKafka:  o.Catalog.readsKafka,
	})
}
