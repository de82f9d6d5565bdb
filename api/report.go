package api

// Report is what a worker sends to the leader each second, with one field for each metric. Counts and times are totals
// since the process started.
type Report struct {
	UptimeSeconds float64 `json:"uptimeSeconds"`
	CPUSeconds    float64 `json:"cpuSeconds"`
	MemoryBytes   int64   `json:"memoryBytes"` // held now
	// BytesRead and BytesWritten include files as well as the network. They are 0 outside Linux.
	BytesRead    int64 `json:"bytesRead"`
	BytesWritten int64 `json:"bytesWritten"`

	// Arrived is what came for the worker: taken in, shed or left waiting.
	Arrived   float64 `json:"arrived"`
	EventsIn  int64   `json:"eventsIn"`
	EventsOut int64   `json:"eventsOut"`
	// Dropped counts, by reason, the events that were lost here or on the way to
	// the job, and Shed those of them that the worker was too slow to take.
	Dropped map[string]int64 `json:"dropped,omitempty"`
	Shed    int64            `json:"shed"`
	// BusySeconds went on events, BlockedSeconds on waiting for the next stage
	// or the sink, and IdleSeconds on waiting for input. A publish Source Job has none of them.
	BusySeconds    float64 `json:"busySeconds"`
	BlockedSeconds float64 `json:"blockedSeconds"`
	IdleSeconds    float64 `json:"idleSeconds"`

	// Queued is what waits at the source for this worker, and Sending what it
	// has sent that the next stage has yet to handle.
	Queued  int64 `json:"queued"`
	Sending int64 `json:"sending"`
	// Lag is the records of the worker's Kafka partitions that it has yet to
	// read, and WorstLag those of the one furthest behind.
	Lag      int64 `json:"lag"`
	WorstLag int64 `json:"worstLag"`
	// Kafka is set once the worker knows the ends of a topic. Until then its lag is unknown, and not 0.
	Kafka bool `json:"kafka,omitempty"`
	// Keys is how many the worker holds state for. Idle is set in a keyed stage
	// while it holds none and gets no event.
	Keys int64 `json:"keys"`
	Idle bool  `json:"idle,omitempty"`
	// KeyGroups is how many of the worker's had an event in the last minute.
	KeyGroups int `json:"keyGroups"`
	// Parts, unless 0, is how many partitions or servers the whole stage has to share.
	Parts  int                `json:"parts"`
	Hot    Hot                `json:"hot,omitzero"`
	Gauges map[string]float64 `json:"gauges,omitempty"`
	// ThrottledRows is how many results wait for a sink that has asked for a pause, as with Retry-After. It is 0 in a
	// job that can replay them.
	ThrottledRows int `json:"throttledRows,omitempty"`
	// HasSink is set in a job that has a sink and cannot replay, so that a worker's failure can cost results.
	HasSink bool `json:"sink,omitempty"`
	// HasLostMarkers is set once the job's sink will never get the marker of some window that lacks results.
	HasLostMarkers bool `json:"lostMarkers,omitempty"`
	// IsFinal is set in the report that a worker sends after its drain.
	IsFinal bool `json:"final,omitempty"`
	// Consumers is how many read the worker's sink.
	Consumers int `json:"consumers"`
	// AckedWatermark, unless 0, is the acknowledged watermark: all results of the worker's earlier input have left the
	// job.
	AckedWatermark int64 `json:"settledAt,omitempty"`
	// Input is what a first stage knows of its subscriptions, which all its workers share.
	Input *Completeness `json:"input,omitempty"`
	// Problem is the latest error, such as a panic in the job's code.
	Problem string `json:"problem,omitempty"`
}
