package broker_test

import (
	"testing"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
)

func TestBroker_EscapesEventThatLooksLikeMarker(t *testing.T) {
	const row = `{"@partial":true}`
	w := testplane.NewDirectory().StartWorker(t, broker.Config{Output: true})
	sink, writer := w.Subscribe("select *"), w.NewOutputWriter(t.Context(), nil, false)
	testcluster.Must(t, writer.Write([]byte(row), wire.RowMetadata{}))
	testcluster.Must(t, writer.Write([]byte(row), wire.MarkerMetadata(wire.Span{})))
	writer.Flush()
	sink.Expect(`{"_@partial":true}`, row)
}
