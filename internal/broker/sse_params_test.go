package broker

import (
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

// An accepted request is within the limits, so that no parameter can make a worker busy-loop.
func FuzzSSERequest(f *testing.F) {
	f.Add("criterion=select+*&id=1&heartbeatSec=1&metaMessagesSec=250&enablePings=TRUE&sampleMSec=50&status=false" +
		"&mantis.EnableCompressedBinary=true&mantis.CompressionDelimiter=|")
	f.Fuzz(func(t *testing.T, rawQuery string) {
		request, err := parseSSERequest(rawQuery, Config{})
		if err != nil {
			return
		}
		isTooShort := func(interval time.Duration) bool { return interval != 0 && interval < 250*time.Millisecond }
		delimiterBytes := len(request.format.delimiter)
		if request.Query == "" || request.ClientID == "" || len(request.slotID) > wire.MaxNameBytes ||
			request.filter.Validate() != nil || delimiterBytes == 0 || delimiterBytes > maxDelimiterBytes ||
			isTooShort(request.metaMessages.pingInterval) || isTooShort(request.metaMessages.dropReportInterval) {
			t.Errorf("%q gave %+v", rawQuery, request)
		}
	})
}
