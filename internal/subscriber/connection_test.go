package subscriber

import (
	"testing"

	"github.com/mantid-io/mantid/internal/wire"
)

// metadataOutput keeps the metadata of the last event.
type metadataOutput struct {
	Output
	metadata wire.RowMetadata
}

func (*metadataOutput) AdvanceWatermark(int64) {}

func (o *metadataOutput) Batch(read func(visit func(*Event))) {
	read(func(event *Event) { o.metadata = event.Metadata })
}

func TestConnection_ReadsMetadataFromTagsOrElseFromRow(t *testing.T) {
	const members = `"@window":{"start":10,"end":20},"@partial":true}`
	window := wire.Span{From: 10, To: 20}
	for name, c := range map[string]struct {
		connection     connection
		row            string
		sent, expected wire.RowMetadata
	}{
		"a job's row": {
			connection: connection{hasRowTags: true}, row: `{"n":1}`,
			sent: wire.RowMetadata{Window: window}, expected: wire.RowMetadata{Window: window},
		},
		"an event that a job passed on": {connection: connection{hasRowTags: true}, row: `{` + members},
		"a publisher's event":           {connection: connection{hasWatermarks: true}, row: `{` + members},
		"an older worker's marker":      {row: `{` + members, expected: wire.MarkerMetadata(window)},
		"an older worker's row": {
			row: `{"n":1,` + members, expected: wire.RowMetadata{Window: window, Partial: true},
		},
		"an older worker's nested row": {
			row: `{"row":{"n":1,` + members + `}`, expected: wire.RowMetadata{Partial: true},
		},
	} {
		var batch wire.BatchWriter
		batch.Reset("s")
		batch.AddRow(c.sent, []byte(c.row))
		const headerBytes = 5
		frame := wire.Frame{Kind: wire.KindBatch, Payload: batch.Frame(0, 0)[headerBytes:]}
		var out metadataOutput
		c.connection.subscriber, c.connection.input = New(Config{}, &out), &input{}
		err := c.connection.receive(frame)
		if err != nil || out.metadata != c.expected {
			t.Errorf("%s: got %+v and %v, expected %+v", name, out.metadata, err, c.expected)
		}
	}
}
