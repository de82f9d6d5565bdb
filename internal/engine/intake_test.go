package engine

import (
	"fmt"
	"testing"

	"github.com/mantid-io/mantid/internal/wire"
)

func TestIntakeLog_IsBoundedAndCoversEverySpan(t *testing.T) {
	var log intakeLog
	for _, eventTime := range []int64{1000, 1100, 2000, 60_000} {
		log.add(wire.Span{From: eventTime, To: eventTime})
	}
	if actual := fmt.Sprint(log.spans); actual != "[{1000 2000} {60000 60000}]" {
		t.Errorf("the spans are %s", actual)
	}
	for i := range int64(100) {
		log.add(wire.Span{From: 100_000 + i*10_000, To: 100_000 + i*10_000})
	}
	first := log.spans[0]
	if len(log.spans) != maxIntakeSpans || first.From != 1000 || first.To != log.spans[1].From-10_000 {
		t.Errorf("past the limit, the spans are %v", log.spans)
	}
}
