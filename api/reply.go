package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/wire"
)

// replyLimit bounds the reply to a call.
type replyLimit struct{ bytes, values int }

var (
	// listingLimit is enough for every job of a large installation.
	listingLimit = replyLimit{256 << 20, math.MaxInt}
	// watchLimit is for blocking queries, which run inside applications and
	// workers. It holds the assignment of the largest job.
	watchLimit = replyLimit{8 << 20, 1 << 19}
)

// read returns a reply's body. The zero limit is listingLimit.
func (l replyLimit) read(base string, resp *http.Response) (body []byte, err error) {
	l = cmp.Or(l, listingLimit)
	if resp.ContentLength <= int64(l.bytes) {
		if body, err = io.ReadAll(io.LimitReader(resp.Body, int64(l.bytes)+1)); err != nil {
			return nil, fmt.Errorf("read the reply of %s: %w", base, err)
		}
	}
	if resp.ContentLength > int64(l.bytes) || len(body) > l.bytes {
		err = fmt.Errorf("it is over the limit of %d bytes", l.bytes)
	} else if l != listingLimit {
		err = wire.CheckJSONLimits(body, l.values)
	}
	if err != nil {
		return nil, Errorf(http.StatusBadGateway, "the reply of %s is refused (%v); check that it is a Mantid master",
			base, err)
	}
	return body, nil
}

// readError returns the [*Error] in a response that is not 2xx.
func readError(base string, resp *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20)) // the status is an answer by itself
	e := &Error{Status: resp.StatusCode}
	if auth.IsTLSRequiredResponse(body) {
		e.Message = fmt.Sprintf("%s requires TLS: set %s to the installation's ca.pem, and write its address without http://",
			base, auth.EnvCA)
	} else if json.Unmarshal(body, e) != nil || e.Message == "" {
		e.Message = fmt.Sprintf("%s answered %s: %.200s", base, resp.Status, bytes.TrimSpace(body))
	}
	return e
}
