package api

import (
	"context"
	"net/http"
)

// Overview summarizes the live jobs that its caller may see, and the capacity that they run on.
type Overview struct {
	Jobs int `json:"jobs"`
	// Desired and Started count workers.
	Desired int `json:"workersWanted"`
	Started int `json:"workersStarted"`
	// In is the events a second that first stages take, and Dropped those that any stage loses.
	In      float64 `json:"in"`
	Dropped float64 `json:"dropped"`
	// Reserved sums the resources of the desired workers.
	Reserved Machine  `json:"reserved"`
	Capacity Capacity `json:"capacity"`
	// UnresponsiveMasters has the node ids of the masters that do not respond to the leader.
	UnresponsiveMasters []string `json:"silentMasters"`
	// Issues has the serious issues first. OmittedIssueCount is how many it omits.
	Issues            []Issue `json:"attention"`
	OmittedIssueCount int     `json:"moreAttention"`
}

// Capacity sums the resources of the nodes that can run workers.
type Capacity struct {
	Nodes       int     `json:"nodes"`
	CPUCores    float64 `json:"cpuCores"`
	MemoryMB    float64 `json:"memoryMB"`
	NetworkMbps float64 `json:"networkMbps"`
	// Unknown says why there are no figures, if so.
	Unknown string `json:"unknown,omitempty"`
}

// Issue is a condition that needs an operator's attention. JobID is empty if it is not about one job.
type Issue struct {
	JobID string `json:"jobId,omitempty"`
	Text  string `json:"text"`
	// SimilarJobCount counts the other jobs that have the same issue.
	SimilarJobCount int `json:"alike,omitempty"`
	// Serious is set if results are being lost, or soon will be.
	Serious bool `json:"serious,omitempty"`
}

// Overview sums up the live jobs. It needs a leader.
func (c *Client) Overview(ctx context.Context) (Overview, error) {
	return c.call[Overview](ctx, http.MethodGet, "/api/v1/overview", nil)
}
