package broker

import (
	"slices"
	"testing"
	"time"
)

func TestSelectRecipients_SkipsUnresponsiveConsumerUnlessAllAre(t *testing.T) {
	now := time.UnixMilli(100_000)
	b := New(Config{Now: func() time.Time { return now }})
	defer b.Abort()
	newConsumerSeenAt := func(lastSeen int64) *consumer {
		c := &consumer{broker: b}
		c.liveness.markSeen(lastSeen)
		c.checkResponsiveness()
		return c
	}
	responsive, sse := newConsumerSeenAt(99_000), &consumer{broker: b}
	sse.checkResponsiveness()
	stalled, alsoStalled := newConsumerSeenAt(98_000), newConsumerSeenAt(90_000)
	if got := selectRecipients([]*consumer{stalled, responsive, sse}); !slices.Equal(got, []*consumer{responsive, sse}) {
		t.Errorf("got %d recipients, expected the responsive consumer and the one on SSE", len(got))
	}
	if got := selectRecipients([]*consumer{stalled, alsoStalled}); len(got) != 2 {
		t.Errorf("got %d recipients, expected both unresponsive consumers", len(got))
	}
}
