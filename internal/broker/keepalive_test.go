package broker

import (
	"slices"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

func TestSSE_SendsKeepAliveEvery15Seconds(t *testing.T) {
	var messages sseMetaMessages
	var seconds []int64
	for second := range int64(50) {
		if string(messages.appendDue(nil, time.Unix(second, 0), false, false)) == wire.KeepAlive {
			seconds = append(seconds, second)
		}
	}
	if !slices.Equal(seconds, []int64{15, 30, 45}) {
		t.Errorf("keep-alives came at the seconds %v", seconds)
	}
}
