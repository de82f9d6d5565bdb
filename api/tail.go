package api

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/mantid-io/mantid/internal/wire"
)

const maxTailLine = 4 << 20

// Receiver handles the messages of a stream. Only Row is required. An error from Row or Flush ends the stream.
type Receiver struct {
	// Row gets each event or row, whose bytes are valid during the call only.
	Row func([]byte) error
	// Flush is called after each run of rows, so that Row may buffer them.
	Flush func() error
	// Notice gets each notice, such as of events that were missed.
	Notice func(string)
	// Status gets the totals that the parameter "status" asks for.
	Status func(Completeness)
}

// Tail reads a live job's output, narrowed by criterion unless that is empty.
// It returns nil when the master ends the stream, as it does once the job has ended.
func (c *Client) Tail(ctx context.Context, jobID, criterion string, to Receiver) error {
	query := newTailQuery(criterion)
	return c.readStream(ctx, "/api/v1/jobconnectbyid/"+url.PathEscape(jobID)+"?"+query.Encode(), to.read)
}

// TailCluster is like [Client.Tail] for whichever job of a cluster launched last, with the last rows of each job that
// is replaced. The master ends the stream once the cluster has no live job.
func (c *Client) TailCluster(ctx context.Context, cluster, criterion string, to Receiver) error {
	query := newTailQuery(criterion)
	query.Set("endWhenIdle", "true")
	return c.readStream(ctx, "/api/v1/jobconnectbyname/"+url.PathEscape(cluster)+"?"+query.Encode(), to.read)
}

func newTailQuery(criterion string) url.Values {
	if criterion == "" {
		return url.Values{}
	}
	return url.Values{"criterion": {criterion}, "subscriptionId": {rand.Text()}}
}

// Query has a master run a live query, and is otherwise like [Client.Tail]. params are those of GET /api/v1/query.
func (c *Client) Query(ctx context.Context, params url.Values, to Receiver) error {
	return c.readStream(ctx, "/api/v1/query?"+params.Encode(), to.read)
}

// read takes the server-sent events of a sink, each of which is one line. It drops a line that a broken connection has
// cut short.
func (to Receiver) read(r io.Reader) error {
	runs := wire.NewBatchScanner(r, "\n", maxTailLine)
	kind := ""
	for runs.Scan() {
		for line := range bytes.Lines(runs.Bytes()) {
			field, value, _ := bytes.Cut(bytes.TrimRight(line, "\r\n"), []byte(": "))
			var err error
			switch name := string(field); {
			case name == "event":
				kind = string(value)
			case name == "data" && kind == "":
				err = to.Row(value)
			case name == "data" || name == "" && len(value) > 0:
				err, kind = cmp.Or(to.flush(), to.handleMetadata(kind, value)), ""
			}
			if err != nil {
				return err
			}
		}
		if err := to.flush(); err != nil {
			return err
		}
	}
	if errors.Is(runs.Err(), bufio.ErrTooLong) {
		return Errorf(http.StatusBadGateway,
			"the stream has a line over the limit of %d bytes; check that the address is a Mantid master", maxTailLine)
	}
	return runs.Err()
}

func (to Receiver) flush() error {
	if to.Flush == nil {
		return nil
	}
	return to.Flush()
}

// handleMetadata handles a message that is not a row. kind is empty for a notice.
func (to Receiver) handleMetadata(kind string, value []byte) error {
	var totals Completeness
	switch {
	case kind == "error":
		return Errorf(http.StatusBadGateway, "%s", value)
	case kind == "" && to.Notice != nil:
		to.Notice(string(value))
	case kind == "status" && to.Status != nil && wire.CheckJSONLimits(value, wire.MaxValues) == nil &&
		json.Unmarshal(value, &totals) == nil:
		to.Status(totals)
	}
	return nil
}
