package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mantid-io/mantid/internal/humanize"
)

// This file handles the assignment and revocation of partitions, and offset commits.

func (c *consumer) storeFetchedOffsets(_ context.Context, _ *kgo.Client, resp *kmsg.OffsetFetchResponse) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fetched = map[int32]kmsg.OffsetFetchResponseTopicPartition{}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			c.fetched[p.Partition] = p
		}
	}
	return nil
}

type topicOffsets = map[string]map[int32]kgo.Offset

// resumePartitions takes newly assigned partitions. One with no commit is left out of the result, and applyListing
// starts it once its leader has given its bounds, so a partition with no leader delays no other.
func (c *consumer) resumePartitions(_ context.Context, offsets topicOffsets) (topicOffsets, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range offsets[c.Name] {
		fetched, isFetched := c.fetched[id]
		if !isFetched {
			return nil, fmt.Errorf("the group's coordinator gave no offset for partition %d", id)
		}
		if c.partitions[id] == nil && !c.isRecreated {
			c.partitions[id] = c.resumePartition(fetched)
		}
		if p := c.partitions[id]; p != nil && p.position != unknownOffset {
			offsets[c.Name][id] = kgo.NewOffset().At(p.position).WithEpoch(-1)
		} else {
			delete(offsets[c.Name], id)
		}
	}
	return offsets, nil
}

func (c *consumer) resumePartition(fetched kmsg.OffsetFetchResponseTopicPartition) *partition {
	id, metadata, now := fetched.Partition, *cmp.Or(fetched.Metadata, new(string)), time.Now()
	p, ok := restorePartition(id, c.runID, max(fetched.Offset, unknownOffset), metadata, now)
	p.startsAtEnd = int(id) < c.startAtEndCount
	topicID := ""
	if c.topicID != (kadm.TopicID{}) {
		topicID = c.topicID.String()
	}
	if p.metadata.TopicID != topicID && p.metadata.TopicID != "" && topicID != "" {
		c.recordRecreation()
		p, ok = restorePartition(id, c.runID, unknownOffset, "", now)
	}
	p.metadata.TopicID = topicID
	if p.metadata.LostUntil != 0 {
		c.runtime.MarkIncomplete(p.metadata.LostUntil)
	}
	if !ok {
		c.err = fmt.Errorf("partition %d was not released by its last reader; restarting so that the job replays", id)
	}
	return p
}

// commit stores the offsets that the acknowledged watermark has passed and, if released is set, the read positions.
func (c *consumer) commit(client *kgo.Client, partitions []*partition, released bool) (err error) {
	ackedWatermark, offsets := c.runtime.AckedWatermark(), map[int32]kgo.EpochOffset{}
	for _, p := range partitions {
		if p.position == unknownOffset {
			continue
		}
		p.metadata.LostUntil = max(p.metadata.LostUntil, c.lostUntil)
		offset := p.takeCommittableOffset(ackedWatermark)
		if c.hasTimeWindows && offset > p.committed {
			p.metadata.EmittedBefore = max(p.metadata.EmittedBefore, ackedWatermark)
		}
		p.committed = offset
		if offset != p.stored || released {
			offsets[p.id] = kgo.EpochOffset{Epoch: -1, Offset: offset}
		}
	}
	if len(offsets) == 0 {
		return nil
	}
	timeout := callTimeout
	if released {
		timeout = releaseTimeout // a failure replays the job, so this one waits out a coordinator's failover
	}
	ctx, cancel := context.WithTimeout(c.ctx, timeout)
	defer cancel()
	ctx = kgo.PreCommitFnContext(ctx, func(req *kmsg.OffsetCommitRequest) error {
		for _, topic := range req.Topics {
			for i, p := range topic.Partitions {
				topic.Partitions[i].Metadata = new(c.partitions[p.Partition].encodeMetadata(c.runID, released))
			}
		}
		return nil
	})
	client.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{c.Name: offsets},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, failure error) {
			if err = failure; err != nil {
				return
			}
			for _, topic := range resp.Topics {
				for _, p := range topic.Partitions {
					err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
					if p.ErrorCode == 0 {
						c.partitions[p.Partition].stored = offsets[p.Partition].Offset
					}
				}
			}
		})
	if err != nil {
		return fmt.Errorf("committing offsets: %w", err)
	}
	return nil
}

func (c *consumer) getOwnedPartitions(ids []int32) (partitions []*partition) {
	for _, id := range ids {
		if p := c.partitions[id]; p != nil {
			partitions = append(partitions, p)
		}
	}
	return partitions
}

// releasePartitions handles a revocation: once the next stage has all the partitions' records, it commits their read
// positions for the next owner.
func (c *consumer) releasePartitions(_ context.Context, client *kgo.Client, revoked map[string][]int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	partitions := c.getOwnedPartitions(revoked[c.Name])
	if len(partitions) > 0 && c.err == nil && c.ctx.Err() == nil {
		ctx, cancel := context.WithTimeout(c.ctx, releaseTimeout)
		defer cancel()
		c.reportProgress()
		c.err = c.runtime.Sync(ctx)
		if c.err == nil {
			c.err = c.commit(client, partitions, true)
		}
		// A deleted topic has no next owner, and a replay could not read it. If the error was wrong, the next owner
		// finds the claim, which only a partition that has been read needs.
		isDeleted := errors.Is(c.err, kerr.UnknownTopicID) || errors.Is(c.err, kerr.UnknownTopicOrPartition)
		isReadWithoutClaim := func(p *partition) bool { return p.hasRead && p.needsClaim() }
		if isDeleted && !slices.ContainsFunc(partitions, isReadWithoutClaim) {
			c.err = nil
		}
		if c.err != nil {
			c.err = fmt.Errorf("releasing %s: %w; restarting so that the job replays",
				humanize.Count(len(partitions), "partition"), c.err)
		}
	}
	for _, p := range partitions {
		delete(c.partitions, p.id)
	}
	c.reportProgress()
}

func (c *consumer) handleLostPartitions(ctx context.Context, client *kgo.Client, lost map[string][]int32) {
	// The client also calls this if it leaves while it retries a heartbeat. The broker refuses the commit of a member
	// that has really lost its partitions.
	if c.isStopping() {
		c.releasePartitions(ctx, client, lost)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.getOwnedPartitions(lost[c.Name])) > 0 && c.err == nil {
		c.err = errors.New("the consumer group took this worker's partitions; restarting so that the job replays")
	}
}

// OnGroupManageError implements [kgo.HookGroupManageError], which the client calls after
// [consumer.handleLostPartitions].
func (c *consumer) OnGroupManageError(err error) {
	c.runtime.Log.Warn("the consumer group's session has ended", "group", c.Group, "error", err)
}
