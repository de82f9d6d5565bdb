package api

import "context"

// Discovery finds workers and the stream map. [Client] asks the masters;
// package consul asks Consul, and keeps answering while every master is down.
//
// Both methods are blocking queries. With after == 0 they answer at once.
// Otherwise after is the index that an earlier call returned, and they wait
// until the answer may have changed or a bounded time has passed. A returned
// index is never 0. [Watch] turns either into a subscription.
type Discovery interface {
	// Workers returns the listed workers of all live jobs of a cluster. An
	// unknown cluster has none, and is no error.
	Workers(ctx context.Context, cluster string, after uint64) ([]Endpoint, uint64, error)
	// StreamMap returns the map in force, or [DefaultStreamMap] if none was set.
	StreamMap(ctx context.Context, after uint64) (StreamMap, uint64, error)
}

// Endpoint is where a worker was last known to listen. It may be stale: the
// worker must confirm Cluster and JobID before it is trusted with anything.
type Endpoint struct {
	Addr    string `json:"addr"` // HOST:PORT
	Cluster string `json:"cluster"`
	JobID   string `json:"jobId"`
	Stage   int    `json:"stage"`
	// Last is set in the job's last stage, whose workers serve its sink.
	Last bool `json:"last"`
	// Launched is set once all the job's workers have started. Only the masters
	// know it; in Consul's answers it is always false.
	Launched bool `json:"launched"`
}
