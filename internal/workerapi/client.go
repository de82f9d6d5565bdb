package workerapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/mantid-io/mantid/api"
)

// Client calls the routes that are for workers.
type Client struct{ raw api.RawClient }

// NewClient returns a client that shares the connections of masters.
func NewClient(masters *api.Client) Client { return Client{masters.Raw()} }

func buildJobPath(jobID string) string { return "/api/v1/jobs/" + url.PathEscape(jobID) }

func buildWorkerPath(jobID, bootID string) string {
	return buildJobPath(jobID) + "/workers/" + url.PathEscape(bootID)
}

// encodeLeniently replaces bytes that are not UTF-8, which the API client would refuse. A worker must reach the
// masters whatever bytes its errors quote.
func encodeLeniently[T Registration | api.Report | []api.AuditEntry](body T) (json.RawMessage, error) {
	return json.Marshal(body)
}

// Register records a worker process, or its new phase, and returns its assignment.
func (c Client) Register(ctx context.Context, registration Registration) (Assignment, error) {
	body, err := encodeLeniently(registration)
	if err != nil {
		return Assignment{}, err
	}
	return c.raw.Call[Assignment](ctx, http.MethodPost, buildJobPath(registration.JobID)+"/workers", body)
}

// Assignment is a blocking query, as in [api.Discovery], for the assignment of the worker that registered with bootID.
// It is a 404 once that worker is replaced.
func (c Client) Assignment(ctx context.Context, jobID, bootID string, after uint64) (Assignment, uint64, error) {
	return c.raw.Watch[Assignment](ctx, buildWorkerPath(jobID, bootID), after)
}

// Report makes one attempt to send a worker's report. It returns the current [WorkerAccess.Version], which is 0
// without TLS.
func (c Client) Report(ctx context.Context, jobID, bootID string, report api.Report) (accessVersion uint64, _ error) {
	body, err := encodeLeniently(TruncateReport(report))
	if err != nil {
		return 0, fmt.Errorf("encode the report of job %s: %w", jobID, err)
	}
	_, header, err := c.raw.CallOnce[struct{}](ctx, http.MethodPut, buildWorkerPath(jobID, bootID)+"/report", body)
	accessVersion, _ = strconv.ParseUint(header.Get(api.IndexHeader), 10, 64)
	return accessVersion, err
}

// WorkerAccess makes one attempt. The client must be one of the job's workers.
func (c Client) WorkerAccess(ctx context.Context, jobID string) (WorkerAccess, error) {
	access, _, err := c.raw.CallOnce[WorkerAccess](ctx, http.MethodGet, buildJobPath(jobID)+"/access", nil)
	return access, err
}

// CheckJobIsLive makes one attempt. It is a 410 if the job with jobID and uid has ended.
func (c Client) CheckJobIsLive(ctx context.Context, jobID, uid string) error {
	query := url.Values{"jobId": {jobID}, "uid": {uid}}
	_, _, err := c.raw.CallOnce[struct{}](ctx, http.MethodGet, "/api/v1/standing?"+query.Encode(), nil)
	return err
}

// Audit makes one attempt to add a worker's entries to the masters' audit log.
func (c Client) Audit(ctx context.Context, jobID string, entries []api.AuditEntry) error {
	body, err := encodeLeniently(entries)
	if err != nil {
		return err
	}
	_, _, err = c.raw.CallOnce[struct{}](ctx, http.MethodPost, buildJobPath(jobID)+"/audit", body)
	return err
}
