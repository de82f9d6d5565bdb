package kafka

import (
	"cmp"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/wire"
)

// This file handles changes to a log that is being read: retention, compaction, truncation and recreation.

// applyListing brings the partitions up to date with the latest listing. The first one subscribes the client, so the
// client never holds an older topic than c.topicID names.
func (c *consumer) applyListing(client *kgo.Client) {
	listing := c.lag.getListing()
	switch {
	case listing.partitionCount == 0:
		return
	case c.partitionCount == 0:
		c.topicID = listing.id
		if c.Latest && c.maxPartitionCount == 0 {
			c.startAtEndCount = listing.partitionCount
		}
		client.AddConsumeTopics(c.Name)
	case listing.id != c.topicID && listing.id != kadm.TopicID{} && c.topicID != kadm.TopicID{}:
		c.recordRecreation()
		c.isRecreated, c.startAtEndCount = true, 0
		clear(c.partitions)
		return
	}
	c.partitionCount = max(c.partitionCount, listing.partitionCount)
	c.maxPartitionCount = max(c.maxPartitionCount, c.partitionCount)
	seeks := map[int32]kgo.EpochOffset{}
	for id, p := range c.partitions {
		b, isListed := listing.bounds[id]
		if !isListed {
			continue
		}
		if p.position == unknownOffset && p.startsAtEnd {
			c.runtime.MarkIncomplete(time.Now().UnixMilli())
		}
		previousPosition := p.position
		c.recordExpired(p.applyBounds(b))
		if p.position != previousPosition {
			seeks[id] = kgo.EpochOffset{Epoch: -1, Offset: p.position}
		}
	}
	if len(seeks) > 0 {
		client.SetOffsets(map[string]map[int32]kgo.EpochOffset{c.Name: seeks})
	}
}

// rewind follows the client back to an earlier offset, after the broker has lost the end of the log.
func (c *consumer) rewind(p *partition, offset int64) {
	detail := fmt.Sprintf("Kafka truncated partition %d, from offset %d to %d", p.id, p.position, offset)
	c.recordLoss(wire.Loss{Reason: wire.InputGap, Detail: detail})
	p.rewind(offset)
}

func (c *consumer) recordExpired(recordCount int64) {
	if recordCount > 0 {
		c.recordLoss(wire.Loss{Reason: wire.JobSlow, Count: recordCount, Detail: "Kafka had deleted them"})
	}
}

func (c *consumer) recordRecreation() {
	c.recordLoss(wire.Loss{Reason: wire.InputGap, Detail: "topic " + c.Name + " was deleted and created again"})
}

// recordLoss flags the windows that have begun as partial. Commits carry the time, so that a replay does the same. A
// window may have lost all its rows, so those after the acknowledged watermark also get markers.
func (c *consumer) recordLoss(loss wire.Loss) {
	c.lostUntil = time.Now().UnixMilli()
	loss.To = c.lostUntil
	c.runtime.RecordLoss(loss)
	from := c.runtime.AckedWatermark()
	for _, p := range c.partitions {
		from = max(from, cmp.Or(p.metadata.EmittedBefore, engine.NoTime))
	}
	if from != engine.NoTime {
		c.runtime.MarkWindows(wire.Span{From: from, To: c.lostUntil})
	}
}
