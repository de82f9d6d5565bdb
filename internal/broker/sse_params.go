package broker

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

const maxDelimiterBytes = 64

// sseRequest is the parsed query string of an SSE consumer, which uses Mantis's parameter names.
type sseRequest struct {
	wire.Subscription
	slotID       string
	filter       wire.FilterOptions
	format       format
	metaMessages sseMetaMessages
	sourceName   string // added to each event, unless empty
}

var (
	pingParams = intervalParams{
		enableName: "enablePings", intervalName: "heartbeatSec",
		unit: time.Second, minInterval: time.Second, defaultInterval: 2 * time.Second,
	}
	dropReportParams = intervalParams{
		enableName: "enableMetaMessages", intervalName: "metaMessagesSec",
		unit: time.Millisecond, minInterval: 250 * time.Millisecond, defaultInterval: time.Second,
	}
)

// parseSSERequest ignores unknown parameters, as Mantis does.
func parseSSERequest(rawQuery string, cfg Config) (sseRequest, error) {
	params, err := url.ParseQuery(rawQuery)
	if err != nil {
		return sseRequest{}, fmt.Errorf("the query string must be URL-encoded: %w", err)
	}
	get := params.Get
	request := sseRequest{
		// A connection with no client id is a group of its own.
		ClientID: cmp.Or(get("clientId"), get("groupId"), rand.Text()),
		ID:       get("subscriptionId"), Query: get("criterion"),
		App: get("targetApp"), Instance: get("targetInstance"),
		slotID: cmp.Or(get("slotId"), get("id")),
	}
	if request.App == wire.AnyApp {
		request.App = ""
	}
	if cfg.Output {
		request.Query = cmp.Or(request.Query, "select *")
	}
	request.format = format{isSSE: true, delimiter: []byte(cmp.Or(get("mantis.CompressionDelimiter"), "$$$"))}
	switch {
	case request.Query == "":
		return request, errors.New("parameter criterion is missing: pass an MQL query, URL-encoded")
	case len(request.slotID) > wire.MaxNameBytes:
		return request, fmt.Errorf("parameter slotId, or id, is over the limit of %d bytes", wire.MaxNameBytes)
	case len(request.format.delimiter) > maxDelimiterBytes:
		return request, fmt.Errorf("parameter mantis.CompressionDelimiter is over the limit of %d bytes", maxDelimiterBytes)
	}

	var filterErr, pingErr, dropReportErr, compressionErr, statusErr error
	request.filter, filterErr = wire.ParseFilterOptions(get)
	request.metaMessages.pingInterval, pingErr = pingParams.parse(get)
	request.metaMessages.dropReportInterval, dropReportErr = dropReportParams.parse(get)
	request.metaMessages.includesStatus, statusErr = wire.ParseBool(get, "status", false)
	request.format.isCompressed, compressionErr = wire.ParseBool(get, "mantis.EnableCompressedBinary", false)
	hasSourceName, sourceNameErr := wire.ParseBool(get, sourceNameKey, false)
	if hasSourceName {
		request.sourceName = cfg.Cluster
	}
	return request, cmp.Or(filterErr, pingErr, dropReportErr, compressionErr, sourceNameErr, statusErr)
}

// intervalParams is a pair of parameters. One enables a periodic message; the other sets its interval, and enables it
// too.
type intervalParams struct {
	enableName, intervalName           string
	unit, minInterval, defaultInterval time.Duration
}

// parse returns the interval, or 0 if the message is disabled.
func (p intervalParams) parse(get func(name string) string) (time.Duration, error) {
	interval, intervalErr := wire.ParsePeriod(get, p.intervalName, p.unit, p.minInterval)
	isEnabled, enableErr := wire.ParseBool(get, p.enableName, interval != 0)
	if err := cmp.Or(intervalErr, enableErr); err != nil || !isEnabled {
		return 0, err
	}
	return cmp.Or(interval, p.defaultInterval), nil
}
