package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	listInterval = time.Second
	listTimeout  = 2500 * time.Millisecond
	// maxListingInterval is the longest time between two listings of a partition that is available.
	maxListingInterval = listInterval + listTimeout
)

// bounds are the offsets of a partition's log.
type bounds struct {
	// start is the first offset that is retained, and end the last stable offset.
	start, end int64
	// listedAt is when the request for the offsets was sent.
	listedAt time.Time
	// gap is a range of offsets that holds no record, or empty.
	gap offsetRange
}

// offsetRange includes from and excludes to.
type offsetRange struct{ from, to int64 }

// topicListing is a topic's metadata and offsets at one time.
type topicListing struct {
	// id is zero before Kafka 2.8. partitionCount is 0 if the topic's metadata could not be loaded.
	id             kadm.TopicID
	partitionCount int
	// bounds lacks the partitions whose leaders did not answer, and err names the first of them.
	bounds  map[int32]bounds
	leaders map[int32]int32
	err     error
}

// watchTopic lists the topic's offsets until ctx ends. It has a goroutine of its own, since lag matters most while
// the reader is blocked.
func (c *consumer) watchTopic(ctx context.Context, client *kgo.Client) {
	ticker := time.NewTicker(listInterval)
	defer ticker.Stop()
	var previousPositions map[int32]int64
	for {
		listing := listTopic(ctx, client, c.Name)
		positions := c.lag.getPositions()
		for id, position := range positions {
			b, isListed := listing.bounds[id]
			if isListed && position == previousPositions[id] && position >= b.start && position < b.end {
				b.gap = findGap(ctx, client, c.Name, listing, id, position)
				listing.bounds[id] = b
				break // map order gives each stalled partition its turn
			}
		}
		previousPositions = positions
		c.lag.update(listing)
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func listTopic(ctx context.Context, client *kgo.Client, topic string) topicListing {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	admin, listedAt := kadm.NewClient(client), time.Now()
	metadata, err := admin.Metadata(ctx, topic)
	detail := metadata.Topics[topic]
	if err = cmp.Or(err, detail.Err); err != nil {
		return topicListing{err: err}
	}
	var starts kadm.ListedOffsets
	var startErr error
	var wg sync.WaitGroup
	wg.Go(func() { starts, startErr = admin.ListStartOffsets(ctx, topic) })
	ends, endErr := admin.ListCommittedOffsets(ctx, topic)
	wg.Wait()
	listing := topicListing{
		id: detail.ID, partitionCount: len(detail.Partitions), bounds: map[int32]bounds{}, leaders: map[int32]int32{},
	}
	for _, id := range slices.Sorted(maps.Keys(detail.Partitions)) {
		start, hasStart := starts.Lookup(topic, id)
		end, hasEnd := ends.Lookup(topic, id)
		if hasStart && hasEnd && start.Err == nil && end.Err == nil {
			listing.bounds[id] = bounds{start: start.Offset, end: end.Offset, listedAt: listedAt}
			listing.leaders[id] = detail.Partitions[id].Leader
		} else if listing.err == nil {
			cause := cmp.Or[error](detail.Partitions[id].Err, start.Err, end.Err, startErr, endErr, kerr.LeaderNotAvailable)
			listing.err = fmt.Errorf("partition %d is unavailable: %w", id, cause)
		}
	}
	return listing
}

// findGap returns the offsets from position on that compaction has emptied. The client skips them without telling its
// caller, so a partition that ends with such a gap would never seem to be read to its end. On an error the range is
// empty, and the next listing tries again.
func findGap(
	ctx context.Context, client *kgo.Client, topic string, listing topicListing, id int32, position int64,
) offsetRange {
	const maxBytes = 64 << 10 // a broker sends the first batch whatever its size
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = id, position, maxBytes
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{
		{Topic: topic, TopicID: listing.id, Partitions: []kmsg.FetchRequestTopicPartition{partition}},
	}
	response, err := request.RequestWith(ctx, client.Broker(int(listing.leaders[id])))
	if err != nil || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return offsetRange{}
	}
	options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: position, Topic: topic, Partition: id}
	decompressor := client.OptValue(kgo.WithDecompressor).(kgo.Decompressor) // it enforces maxBatchBytes
	fetched, nextOffset := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], decompressor, nil)
	if fetched.Err != nil || len(fetched.Records) > 0 {
		return offsetRange{}
	}
	return offsetRange{position, nextOffset}
}
