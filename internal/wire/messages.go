// Package wire is the protocol between publishers, workers and consumers.
//
// A connection starts as an HTTP upgrade on a worker's port, whose Authorization header or TLS certificate is the
// credential. Each side then sends frames: a kind byte, a 32-bit little-endian length, and a payload. The dialer opens
// with [Hello]; the worker answers [HelloResponse] or [Refusal]. Events travel in binary batches, and most other
// payloads are JSON. Both sides send [Heartbeat] even when idle, so silence means failure, and end with [Close]: a
// connection that ends without one may have lost events. Unknown kinds are skipped.
//
// Some JSON keys differ from their Go names. They are part of the protocol, and must not change.
package wire

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"time"
)

// Kind is the first byte of a frame.
type Kind byte

// The kinds of frame. Each carries the message of its name. Batches, records, stats deltas and panes are binary.
const (
	KindHello Kind = 1 + iota
	KindHelloResponse
	KindRefusal
	KindSubscribe
	KindUnsubscribe
	KindSync
	KindApplied
	KindReady
	KindBatch
	KindHeartbeat
	KindLoss
	KindClose
	KindRecords
	KindControl
	KindAck
	KindStreams
	KindStatsDeltas
	KindHint
	KindPane
	KindWatermark
	KindStatus // the JSON of an api.Completeness, to a consumer
)

const (
	// HeartbeatInterval is how often watermarks and losses are sent.
	HeartbeatInterval = 100 * time.Millisecond
	// StatusInterval is how often counts are reported, and how often a publisher and its worker send heartbeats.
	StatusInterval = 500 * time.Millisecond
	// IdleInterval replaces StatusInterval while there is no subscription.
	IdleInterval = time.Second
	// StallMillis is how long a peer may be unresponsive before its events count as missing from the windows
	// of that period.
	StallMillis = 1500
	// ForgetPublisherMillis is how long an unreachable publisher is expected to reconnect.
	ForgetPublisherMillis = 5 * 60_000
	// IdleTimeout is how long a peer may send nothing before its connection is closed.
	IdleTimeout = 10 * time.Second

	headerBytes = 5
	// maxFrameBytes holds a full batch and one more event of the largest size.
	maxFrameBytes = 2 << 20
)

// Message is the payload of a frame other than a batch.
type Message interface{ kind() Kind }

// Hello names the worker that the dialer expects, and exactly one role.
type Hello struct {
	Cluster   string        `json:"cluster"`
	JobID     string        `json:"jobId"`
	Publisher *Publisher    `json:"publisher,omitempty"`
	Consumer  *Subscription `json:"consumer,omitempty"`
	Sender    *Sender       `json:"sender,omitempty"`
	Collector *Collector    `json:"collector,omitempty"`
	// Filter applies to a consumer's connection.
	Filter FilterOptions `json:"thinning,omitzero"`
	// FencingToken is a consumer's initial token; see [Heartbeat].
	// FencingScope identifies its job; see [FencingTokens].
	FencingToken uint64 `json:"fencingToken,omitempty"`
	FencingScope uint64 `json:"fencingScope,omitempty"`
}

// Collector is a job's worker that dials an application, and then acts as a
// Source Job's would. It evicts the job's earlier connection, unless that has a later epoch.
type Collector struct {
	UID   string `json:"uid"`
	Epoch uint64 `json:"epoch"`
}

// Publisher identifies an application's process.
type Publisher struct {
	App      string `json:"app"`
	Instance string `json:"instance"`
	// ID is random, and new at each start.
	ID string `json:"id,omitempty"`
	// Aggregates says that it sends [Watermark], and may send panes.
	Aggregates bool `json:"aggregates,omitempty"`
	// HasExpressions says that its MQL has arithmetic and functions.
	HasExpressions bool `json:"expressions,omitempty"`
	// Backpressure asks to be slowed down for a consumer that is briefly behind.
	Backpressure bool `json:"patient,omitempty"`
}

// Subscription is a query and its client. Consumers that request equal ones, on
// any workers, share its events between them.
type Subscription struct {
	ClientID string `json:"clientId"`
	ID       string `json:"subscriptionId"`
	Query    string `json:"query"`
	// App and Instance, unless empty, limit it to publishers with those names.
	App      string `json:"app,omitempty"`
	Instance string `json:"instance,omitempty"`
	// Panes lets publishers send partial results in place of events.
	Panes bool `json:"panes,omitempty"`
}

// Targets reports whether the subscription applies to a publisher.
func (s Subscription) Targets(p Publisher) bool {
	return (s.App == "" || s.App == p.App) && (s.Instance == "" || s.Instance == p.Instance)
}

// HelloResponse identifies the worker, and gives its clock in Unix milliseconds.
type HelloResponse struct {
	Cluster string `json:"cluster"`
	JobID   string `json:"jobId"`
	Time    int64  `json:"time"`
	// HasWatermarks is set if only a [Heartbeat], and no batch, advances the watermark. WatermarkLag is as there.
	HasWatermarks bool  `json:"holds,omitempty"`
	WatermarkLag  int64 `json:"held,omitempty"`
	// IsReplicated is set if each live job of the cluster emits all the output. Otherwise they split it.
	IsReplicated bool `json:"copy,omitempty"`
	// RowTags is set if batches carry each row's [RowMetadata] as tags, so that its JSON is only data.
	RowTags bool `json:"rowTags,omitempty"`
	// Evicts tells a collector that it takes over from another with no gap.
	Evicts bool `json:"evicts,omitempty"`
	// HasExpressions is [Publisher.HasExpressions], for a collector.
	HasExpressions bool `json:"expressions,omitempty"`
}

// Refusal says why a worker rejects a connection.
type Refusal struct {
	// Status is the corresponding HTTP status.
	Status int    `json:"status"`
	Reason string `json:"reason"`
}

func (r *Refusal) Error() string { return r.Reason }

// IsFinal reports whether the subscription itself was refused, so that neither
// a retry nor another worker would help.
func (r *Refusal) IsFinal() bool { return r.Status == 400 || r.Status == 429 || r.IsAuthFailure() }

// IsAuthFailure reports whether the refusal is of the caller's credential.
func (r *Refusal) IsAuthFailure() bool { return r.Status == 401 || r.Status == 403 }

// Handle is a worker's number for a subscription. It is never reused.
type Handle uint64

// Subscribe advertises a subscription that the worker can deliver. It is sent again when its tokens change.
type Subscribe struct {
	Handle Handle `json:"handle"`
	Subscription
	// FencingTokens are those of the worker's consumers. It gets no events if other workers have higher ones for all.
	FencingTokens FencingTokens `json:"fencingTokens,omitempty"`
}

// Unsubscribe withdraws a subscription.
type Unsubscribe struct {
	Handle Handle `json:"handle"`
}

// Sync ends a sequence of Subscribe and Unsubscribe, which take effect together.
type Sync struct {
	Version uint64 `json:"version"`
}

// Applied acknowledges a Sync. It follows the last event that was routed by the previous version.
type Applied Sync

// PublishersNotApplicable is the [Ready.Publishers] of a worker that serves a job's output.
const PublishersNotApplicable = -1

// Ready tells a consumer from what time all the worker's publishers match its query.
type Ready struct {
	// Publishers is how many connected or polling publishers the query targets, or [PublishersNotApplicable].
	Publishers int   `json:"publishers"`
	Time       int64 `json:"time"`
	// StartTime is when a worker that accepts publishers started. They need some time to discover it.
	StartTime int64 `json:"since,omitempty"`
}

// Heartbeat guarantees that later batches have this Time or a later one, and acknowledges the events that have been
// received from the other side.
type Heartbeat struct {
	Time     int64  `json:"time,omitempty"`
	Received uint64 `json:"received,omitempty"`
	// WatermarkLag is how many milliseconds a consumer's watermark is behind Time, because of the slowest publisher.
	WatermarkLag int64 `json:"held,omitempty"`
	// StaleRouteMillis tells a consumer for how many milliseconds publishers that poll
	// would continue to send to this worker if it failed.
	StaleRouteMillis int64 `json:"stray,omitempty"`
	// HasPublishers tells a consumer that this worker has a publisher for it, and AllPublishersDisconnected that all
	// the publishers that it knew have disconnected without a Close frame.
	HasPublishers             bool `json:"fed,omitempty"`
	AllPublishersDisconnected bool `json:"deserted,omitempty"`
	// FencingToken comes from a consumer. Of the consumers in a scope, only those with the highest get events.
	FencingToken uint64 `json:"fencingToken,omitempty"`
	// Publishers counts those that the worker knows for a consumer's subscription.
	Publishers PublisherCounts `json:"publishers,omitzero"`
}

// PublisherCounts is how many publishers a worker is connected to, and how many others may be alive but unreachable.
type PublisherCounts struct {
	Connected   int `json:"connected,omitempty"`
	Unreachable int `json:"unreachable,omitempty"`
}

// Known returns the publishers that a complete window has events from.
func (c PublisherCounts) Known() int { return c.Connected + c.Unreachable }

// Loss reports events that a subscription missed or may have missed.
type Loss struct {
	Handle Handle `json:"handle,omitempty"` // from a publisher
	Reason Reason `json:"reason"`
	// Count is 0 for a gap of unknown size.
	Count  int64  `json:"count,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Matched is set if the events are known to have matched, and so were dropped rather than not evaluated.
	Matched bool `json:"matched,omitempty"`
	// IsLateConnection is set by a publisher that connected after the subscription started. The loss then starts no
	// earlier than the subscription.
	IsLateConnection bool `json:"unseen,omitempty"`
	// From and To bound the loss on the worker's clock.
	From int64 `json:"from,omitempty"`
	To   int64 `json:"to,omitempty"`
}

// Streams adds to the names of the streams that a publisher has.
type Streams struct {
	Names []string `json:"names"`
}

// Hint says that the query's field at the index Field is masked, or that events lack it and have a similar name.
type Hint struct {
	Handle     Handle `json:"handle"`
	Field      int    `json:"field"`
	Suggestion string `json:"near,omitempty"`
	Masked     bool   `json:"masked,omitempty"`
}

// Watermark guarantees that a publisher's later panes have this time or a later one.
type Watermark struct {
	Time int64 `json:"time"`
}

// Close is the last frame that a side sends.
type Close struct{}

func (Hello) kind() Kind         { return KindHello }
func (HelloResponse) kind() Kind { return KindHelloResponse }
func (*Refusal) kind() Kind      { return KindRefusal }
func (Subscribe) kind() Kind     { return KindSubscribe }
func (Unsubscribe) kind() Kind   { return KindUnsubscribe }
func (Sync) kind() Kind          { return KindSync }
func (Applied) kind() Kind       { return KindApplied }
func (Ready) kind() Kind         { return KindReady }
func (Heartbeat) kind() Kind     { return KindHeartbeat }
func (Loss) kind() Kind          { return KindLoss }
func (Streams) kind() Kind       { return KindStreams }
func (Hint) kind() Kind          { return KindHint }
func (Watermark) kind() Kind     { return KindWatermark }
func (Close) kind() Kind         { return KindClose }

// Append appends a message's frame.
func Append(dst []byte, m Message) []byte {
	payload, _ := json.Marshal(m) // messages hold only strings and numbers
	return AppendFrame(dst, m.kind(), payload)
}

// AppendFrame appends a frame of any kind.
func AppendFrame(dst []byte, kind Kind, payload []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(append(dst, byte(kind)), uint32(len(payload))), payload...)
}

// Frame is a frame that has been read. Its payload is valid until the next read.
type Frame struct {
	Kind    Kind
	Payload []byte
}

// Decode decodes the frame's JSON message and passes it to handle.
func (f Frame) Decode[M any](handle func(M)) error {
	var m M
	err := CheckJSONLimits(f.Payload, MaxValues)
	if err == nil {
		err = json.Unmarshal(f.Payload, &m)
	}
	if err != nil {
		return fmt.Errorf("frame of kind %d is malformed: %w", f.Kind, err)
	}
	handle(m)
	return nil
}
