package kafka

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/jobbridge"
	"github.com/mantid-io/mantid/job"
)

// Topic is the configuration of a [Source].
type Topic struct {
	Brokers
	Name string
	// Group is the consumer group. The default consists of the cluster's name and the installation's fingerprint, so that
	// a new version resumes at the last one's commits.
	Group string
	// Latest starts a group that has no offset yet at the end, and not at the beginning.
	Latest bool
	// Lateness is how far a partition's timestamps may be out of order.
	Lateness time.Duration
	// Idle is how long a partition may have no records before windows close without it. It must be positive.
	Idle time.Duration
	// SessionTimeout is how long the group's coordinator may be out of reach before the job replays. Zero means 45 s.
	SessionTimeout time.Duration
}

// defaultSessionTimeout is Kafka's own default, which outlasts a broker's failover.
const defaultSessionTimeout = 45 * time.Second

// TopicParameters declares the parameters of [BrokerParameters], and kafka.topic, kafka.group, kafka.start,
// kafka.lateness, kafka.idle and kafka.sessionTimeout. latest makes "latest" the default of kafka.start.
func TopicParameters(j *job.Job, latest bool) Topic {
	defaultStart := "earliest"
	if latest {
		defaultStart = "latest"
	}
	start := j.String("kafka.start", defaultStart, "where a new consumer group begins: earliest or latest")
	if start != "earliest" && start != "latest" {
		j.Errorf("parameter kafka.start is %.40q: expected earliest or latest", start)
	}
	return Topic{
		Brokers: BrokerParameters(j), Latest: start == "latest",
		Name:     j.String("kafka.topic", "", "the topic to read"),
		Group:    j.String("kafka.group", "", "the consumer group; by default mantid-CLUSTER-FINGERPRINT"),
		Lateness: j.Duration("kafka.lateness", 5*time.Second, "how far a partition's timestamps may be out of order"),
		Idle: j.Duration("kafka.idle", 10*time.Second,
			"how long a partition may be quiet before windows close without it"),
		SessionTimeout: j.Duration("kafka.sessionTimeout", defaultSessionTimeout,
			"how long the consumer group's coordinator may be out of reach before the job replays"),
	}
}

// Source reads a topic's values through a consumer group. Windows use the records' timestamps. An offset is committed
// only once every result that depends on it has left the job, and after a failure the job replays from there.
func Source(j *job.Job, topic Topic) job.Source {
	topic.validate(j, topic.Name)
	if topic.Lateness < 0 || topic.Idle <= 0 {
		j.Errorf("parameters kafka.lateness and kafka.idle must be positive; they are %v and %v", topic.Lateness, topic.Idle)
	}
	topic.SessionTimeout = cmp.Or(topic.SessionTimeout, defaultSessionTimeout)
	if topic.SessionTimeout < time.Second {
		j.Errorf("parameter kafka.sessionTimeout is %v: expected 1s or more", topic.SessionTimeout)
	}
	return jobbridge.NewSource(func(hasTimeWindows bool) engine.Source {
		source := engine.Source{IsReplayable: true, Run: func(ctx context.Context, runtime *engine.SourceContext) error {
			c := &consumer{
				Topic: topic, runtime: runtime, hasTimeWindows: hasTimeWindows, ctx: ctx,
				runID: fmt.Sprint(runtime.Job.UID, "/", runtime.Generation), partitions: map[int32]*partition{},
			}
			c.Group = cmp.Or(c.Group, getDefaultGroup(runtime.Job))
			return c.consume()
		}}
		if hasTimeWindows {
			source.Timing = engine.ByPartition
		}
		return source
	})
}
