package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/wire"
)

const (
	callTimeout    = 10 * time.Second
	commitInterval = time.Second
	// releaseTimeout is how long the next stage may take to confirm a partition's records, and Kafka its commit.
	releaseTimeout = 45 * time.Second
	// maxBatchBytes bounds the decompressed size of a batch. A larger one stops its partition, which the job's status
	// shows.
	maxBatchBytes = 64 << 20
)

// consumer is one worker's member of the consumer group.
type consumer struct {
	Topic
	runtime        *engine.SourceContext
	hasTimeWindows bool
	runID          string
	ctx            context.Context

	// mu is held while records are emitted, so that a partition is revoked only between two polls.
	mu         sync.Mutex
	partitions map[int32]*partition
	fetched    map[int32]kmsg.OffsetFetchResponseTopicPartition
	// topicID and partitionCount are of the topic that the client reads. partitionCount is 0 until it has subscribed.
	topicID        kadm.TopicID
	partitionCount int
	// maxPartitionCount also counts the partitions of a topic that has since been deleted.
	maxPartitionCount int
	// startAtEndCount is how many partitions begin at their ends if they have no commit. Those added later do not.
	startAtEndCount int
	// lostUntil is the latest time at which records were found to be missing from Kafka, or 0.
	lostUntil   int64
	isRecreated bool // the topic has a new id, which only a new client can read
	fetchErr    error
	err         error // why the worker must restart

	lag lagTracker
}

func (c *consumer) consume() error {
	c.runtime.Log.Info("reading from Kafka", "topic", c.Name, "group", c.Group)
	c.runtime.SetMetricsFunc(func(elapsed time.Duration) engine.SourceMetrics {
		return c.lag.computeMetrics(elapsed, c.runtime.Share().WorkerCount())
	})
	for !c.isStopping() {
		client, err := c.newClient()
		if err != nil {
			c.runtime.SetProblem(err)
			select { // an error would only restart the worker, and hide the cause
			case <-c.ctx.Done():
			case <-c.runtime.Draining:
			}
			return nil
		}
		c.pollRecords(client)
		c.leaveGroup(client)
		c.lag.reset()
		c.mu.Lock()
		c.partitionCount, c.isRecreated = 0, false
		c.mu.Unlock()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *consumer) newClient() (*kgo.Client, error) {
	// If a log is truncated and the broker cannot say where, resetting to its start skips no record.
	resetOffset := kgo.NewOffset().AtStart()
	if c.Latest {
		resetOffset = kgo.RewindOffset(time.Minute)
	}
	return c.dial(
		kgo.ClientID(formatClientID(c.runtime.Job, c.runtime.Generation)), kgo.ConsumerGroup(c.Group),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(), kgo.ConsumeResetOffset(resetOffset),
		kgo.KeepControlRecords(), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.SessionTimeout(c.SessionTimeout), kgo.HeartbeatInterval(300*time.Millisecond),
		// A heartbeat is retried for the whole session, and soon after a new coordinator is elected.
		kgo.RetryBackoffFn(getRetryBackoff), kgo.RequestRetries(int(c.SessionTimeout/minRetryBackoff)),
		kgo.FetchMaxWait(500*time.Millisecond), kgo.FetchMaxBytes(4<<20), kgo.MaxDecompressBatchBytes(maxBatchBytes),
		kgo.MetadataMinAge(time.Second), kgo.MetadataMaxAge(10*time.Second),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { c.runtime.MarkStarted() }),
		kgo.OnOffsetsFetched(c.storeFetchedOffsets), kgo.AdjustFetchOffsetsFn(c.resumePartitions),
		kgo.OnPartitionsRevoked(c.releasePartitions), kgo.OnPartitionsLost(c.handleLostPartitions), kgo.WithHooks(c),
	)
}

const minRetryBackoff, maxRetryBackoff = 250 * time.Millisecond, time.Second

func getRetryBackoff(failureCount int) time.Duration {
	return min(time.Duration(max(failureCount, 1))*minRetryBackoff, maxRetryBackoff)
}

// pollRecords reads until the worker stops or the topic is recreated.
func (c *consumer) pollRecords(client *kgo.Client) {
	backgroundCtx, cancelBackground := context.WithCancel(c.ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancelBackground()
	wg.Go(func() { c.watchTopic(backgroundCtx, client) })
	wg.Go(func() { c.removeStaleMembers(backgroundCtx, client) })
	for committedAt := (time.Time{}); !c.isStopping() && !c.isRecreated; {
		pollCtx, cancel := context.WithTimeout(c.ctx, wire.HeartbeatInterval)
		var fetches kgo.Fetches
		hasCapacity := c.runtime.WaitForCapacity(pollCtx) == nil
		if hasCapacity {
			fetches = client.PollRecords(pollCtx, 2000)
		}
		cancel()
		c.mu.Lock()
		c.emitFetches(client, fetches)
		c.applyListing(client)
		if time.Since(committedAt) >= commitInterval {
			problem := c.commitAndDiagnose(client)
			if c.ctx.Err() == nil { // otherwise it is only a canceled call
				c.runtime.SetProblem(problem)
			}
			committedAt = time.Now()
		}
		if hasCapacity { // a partition that was not polled must not be taken for idle
			c.reportProgress()
		}
		c.mu.Unlock()
		client.AllowRebalance()
	}
}

func (c *consumer) leaveGroup(client *kgo.Client) {
	if c.ctx.Err() == nil && c.runtime.IsAlone() && !c.hasTimeWindows {
		c.waitForAck()
	}
	leaveCtx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), releaseTimeout)
	defer cancel()
	defer context.AfterFunc(c.ctx, func() { time.AfterFunc(time.Second, cancel) })()
	// Leaving releases the partitions first. After an error, the member's session times out.
	_ = client.LeaveGroupContext(leaveCtx)
	client.Close()
}

func (c *consumer) isStopping() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.runtime.Draining:
		return true
	default:
		return c.ctx.Err() != nil || c.err != nil
	}
}

// waitForAck waits up to a second for the last records' results to leave the job, so that the next job does not repeat
// them.
func (c *consumer) waitForAck() {
	startTime := time.Now()
	for c.runtime.AckedWatermark() <= startTime.UnixMilli() && time.Since(startTime) < time.Second && c.ctx.Err() == nil {
		time.Sleep(wire.HeartbeatInterval / 4)
	}
}

func (c *consumer) emitFetches(client *kgo.Client, fetches kgo.Fetches) {
	// A claim is a commit that shows the partition's next owner that it has been read. A claim that fails, as during a
	// rebalance, is retried at the next poll.
	all := slices.Collect(maps.Values(c.partitions))
	if c.err == nil && slices.ContainsFunc(all, (*partition).needsClaim) {
		_ = c.commit(client, all, false)
	}
	for _, failure := range fetches.Errors() {
		truncation, isTruncated := errors.AsType[*kgo.ErrDataLoss](failure.Err)
		if p := c.partitions[failure.Partition]; isTruncated && p != nil {
			if !p.hasRead { // otherwise the records show whether, and where, the log diverged
				c.rewind(p, truncation.ResetTo)
			}
		} else if !errors.Is(failure.Err, context.DeadlineExceeded) {
			c.fetchErr = failure.Err
		}
	}
	fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
		if p := c.partitions[fetched.Partition]; p != nil && len(fetched.Records) > 0 && c.err == nil {
			c.emitPartition(p, fetched.FetchPartition)
		}
	})
}

func (c *consumer) emitPartition(p *partition, fetched kgo.FetchPartition) {
	records := fetched.Records
	for len(records) > 0 && p.isRepeat(records[0].Offset, records[0].LeaderEpoch, records[0].Timestamp.UnixMilli()) {
		records = records[1:]
	}
	if len(records) == 0 {
		p.lastActiveTime = time.Now()
		return
	}
	firstOffset := records[0].Offset
	if firstOffset < p.position {
		c.rewind(p, firstOffset)
	}
	c.recordExpired(min(fetched.LogStartOffset, firstOffset) - p.position)
	now := time.Now()
	var record engine.Record
	var futureCount int64
	c.runtime.EmitBatch(func(emit func(*engine.Record)) {
		for _, r := range records {
			p.recordRead(r.Offset, r.LeaderEpoch, r.Timestamp.UnixMilli())
			if r.Attrs.IsControl() || r.Value == nil {
				continue
			}
			record = engine.Record{Time: r.Timestamp.UnixMilli(), Data: r.Value}
			if c.hasTimeWindows && record.Time > now.UnixMilli()+maxFutureMillis {
				futureCount++
				continue
			}
			emit(&record)
			p.observeTime(record.Time, now.UnixMilli())
		}
	})
	if futureCount > 0 {
		// By their timestamps they belong to no open window, so none becomes partial.
		detail := fmt.Sprintf("partition %d has a timestamp over an hour in the future; check the producer's clock", p.id)
		c.runtime.CountLoss(wire.Loss{Reason: wire.InvalidEvent, Count: futureCount, Detail: detail})
	}
	p.end, p.lastActiveTime = max(p.end, fetched.LastStableOffset), time.Now()
	p.addCheckpoint()
}

// commitAndDiagnose commits, and returns the problem to show in the job's status, if any.
func (c *consumer) commitAndDiagnose(client *kgo.Client) error {
	if c.err != nil {
		return c.err
	}
	commitErr := c.commit(client, slices.Collect(maps.Values(c.partitions)), false)
	readErr := cmp.Or(c.lag.getListing().err, c.fetchErr)
	c.fetchErr = nil
	if readErr != nil {
		return fmt.Errorf("topic %s: %w", c.Name, readErr)
	}
	return commitErr
}

func (c *consumer) reportProgress() {
	positions := make(map[int32]int64, len(c.partitions))
	for id, p := range c.partitions {
		if p.position != unknownOffset {
			positions[id] = p.position
		}
	}
	c.lag.setPositions(positions)
	if !c.hasTimeWindows {
		return
	}
	var watermarks []wire.Partition
	emittedBefore, now := int64(engine.NoTime), time.Now()
	for _, p := range c.partitions {
		watermarks = append(watermarks, p.advanceWatermark(now, c.Lateness, c.Idle))
		if p.metadata.EmittedBefore != 0 {
			emittedBefore = max(emittedBefore, p.metadata.EmittedBefore)
		}
	}
	// The next stage still waits for the partitions that only the deleted topic had.
	for id := c.partitionCount; id < c.maxPartitionCount && c.partitionCount > 0; id++ {
		watermarks = append(watermarks, wire.Partition{ID: int32(id), Watermark: engine.NoTime, Idle: true})
	}
	c.runtime.SetPartitions(watermarks, c.maxPartitionCount, emittedBefore)
}
