package api

import (
	"context"
	"io"
	"net/url"
	"strconv"
)

// LogRequest asks for what the newest process at one index of a stage has printed.
type LogRequest struct {
	JobID        string
	Stage, Index int
	// AllocID, if set, asks Nomad for that allocation's instead.
	AllocID string
	// Stdout asks for standard output. Workers log to standard error.
	Stdout bool
	// Bytes is the number of bytes to read from the end of the log.
	Bytes  int
	Follow bool
}

// Logs copies a worker's log to w, and with Follow goes on until ctx or the worker ends.
func (c *Client) Logs(ctx context.Context, r LogRequest, w io.Writer) error {
	query := url.Values{
		"stageNumber": {strconv.Itoa(r.Stage)}, "workerIndex": {strconv.Itoa(r.Index)}, "allocId": {r.AllocID},
		"stdout": {strconv.FormatBool(r.Stdout)}, "bytes": {strconv.Itoa(r.Bytes)}, "follow": {strconv.FormatBool(r.Follow)},
	}
	return c.readStream(ctx, jobPath(r.JobID)+"/logs?"+query.Encode(), func(body io.Reader) error {
		_, err := io.Copy(w, body)
		return err
	})
}
