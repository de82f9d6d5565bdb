package api

import (
	"context"
	"net/http"
	"strconv"
)

// ScalingMode says who sets a stage's count.
type ScalingMode string

// The modes. A pinned stage's policy is suspended, and a recommending stage's policy only records what it would do.
const (
	ModeFixed        ScalingMode = "fixed"
	ModeManual       ScalingMode = "manual"
	ModePinned       ScalingMode = "pinned"
	ModeRecommending ScalingMode = "recommending"
	ModeAutoscaled   ScalingMode = "autoscaled"
)

// Signals are what a stage's workers measured over the last second, with one field for each metric. Rates are events a
// second for the whole stage. Percentages and shares are means over the workers that reported.
type Signals struct {
	// Reporting is how many of the Working workers gave a fresh and sane report.
	Working   int `json:"working"`
	Reporting int `json:"reporting"`
	// UnreportedWorkers has the numbers of the first few that did not.
	UnreportedWorkers []int `json:"silent,omitempty"`
	// The percentages are of what a worker requests.
	CPUPct     float64 `json:"cpuPct"`
	MemoryPct  float64 `json:"memoryPct"`
	NetworkPct float64 `json:"networkPct"`
	// Arrived is what came for the stage: taken in, shed or left waiting.
	Arrived float64 `json:"arrived"`
	In      float64 `json:"in"`
	Out     float64 `json:"out"`
	// Dropped is what was lost for any reason, and Shed the part of it that the job was too slow to take.
	Dropped float64 `json:"dropped"`
	Shed    float64 `json:"shed"`
	// Busy, Blocked and Idle are shares of time, from 0 to 1.
	Busy    float64 `json:"busy"`
	Blocked float64 `json:"blocked"`
	Idle    float64 `json:"idle"`
	// Effort is the busy seconds, over all workers, that the events of In took.
	Effort float64 `json:"effort"`
	// Unevenness is how much busier than the mean the busiest worker has lately been: 0.2 for a fifth.
	Unevenness float64 `json:"unevenness"`
	// Queued is the events that wait at the source, and Sending those that wait
	// for the next stage. WorstLag is that of the Kafka partition furthest behind.
	Queued   float64 `json:"queued"`
	Sending  float64 `json:"sending"`
	WorstLag float64 `json:"worstLag"`
	// Kafka is set if the stage reads it. If not, WorstLag means nothing.
	Kafka bool  `json:"kafka,omitempty"`
	Keys  int64 `json:"keys"`
	// Parts, unless 0, is how many partitions, servers or active key groups there are to share.
	Parts int `json:"parts"`
	// Hot is the key or partition with the most work.
	Hot    Hot              `json:"hot,omitzero"`
	Gauges map[string]Gauge `json:"gauges,omitempty"`
}

// Hot is a part of the input that only one worker can take.
type Hot struct {
	Name   string  `json:"name"` // such as `key "k0"` or `partition 3`
	Rate   float64 `json:"rate"`
	Queued float64 `json:"queued"`
}

// BacklogHorizon is the seconds over which events that wait count as work.
const BacklogHorizon = 30

// Work is the events a second that it takes to keep up and to catch up.
func (h Hot) Work() float64 { return h.Rate + h.Queued/BacklogHorizon }

// Gauge is one of a job's own gauges, over a stage's workers.
type Gauge struct {
	Mean float64 `json:"mean"`
	Max  float64 `json:"max"`
}

// Observation is all that a strategy is told of a stage, each second.
type Observation struct {
	JobID string `json:"jobId"`
	Stage int    `json:"stageNum"`
	Time  int64  `json:"time"` // Unix milliseconds
	// Workers is the count asked for. Signals.Working is lower while some start.
	Workers int `json:"workers"`
	Min     int `json:"min"`
	Max     int `json:"max"`
	// StartupSeconds is how long a new worker has lately taken to start.
	StartupSeconds float64 `json:"startupSeconds"`
	// Capacity is the events a second that a worker adds to the stage, or 0 until that has been measured.
	Capacity float64 `json:"capacity"`
	// Demand is the job's arrivals, drops included, as this stage would get them
	// if it kept up; Backlog is the same for what waits at the source. Both are
	// cut to what the job's other stages can be made to pass.
	Demand  float64 `json:"demand"`
	Backlog float64 `json:"backlog"`
	// Dropping is set while the job drops events for overload.
	Dropping bool `json:"dropping,omitempty"`
	// Offered is Demand before that cut. LimitedBy is the stage that cuts it, -1 for the job's output, or 0.
	Offered   float64 `json:"offered"`
	LimitedBy int     `json:"limitedBy,omitempty"`
	Signals   Signals `json:"signals"`
}

// Outcome is the result of a [ScalingDecision].
type Outcome string

// The outcomes.
const (
	OutcomeScaled      Outcome = "scaled"
	OutcomeRecommended Outcome = "recommended"
	OutcomeRefused     Outcome = "refused"
)

// ScalingDecision is a change of a stage's count, or a refusal to make one.
type ScalingDecision struct {
	Time    int64   `json:"time"` // Unix milliseconds
	Stage   int     `json:"stageNum"`
	Outcome Outcome `json:"outcome"`
	From    int     `json:"from"`
	// To is the new count or, in a refusal, the recommended one.
	To int `json:"to"`
	// Strategy names the strategy that made the recommendation. For a manual change it is empty, and Inputs is nil.
	Strategy string       `json:"strategy"`
	Reason   string       `json:"reason"`
	Inputs   *Observation `json:"inputs"`
}

// LoadPoint is a job's arrivals, in events a second, from a time until the next point's.
type LoadPoint struct {
	Time int64   `json:"time"` // Unix milliseconds
	Rate float64 `json:"rate"`
}

func stagePath(jobID string, stage int) string {
	return jobPath(jobID) + "/stages/" + strconv.Itoa(stage)
}

// SetScalingPolicy replaces the policy of a live job's stage; nil removes it.
// It returns the job, whose messages name what is doubtful in the policy.
func (c *Client) SetScalingPolicy(ctx context.Context, jobID string, stage int, p *ScalingPolicy) (Job, error) {
	if p == nil {
		return c.call[Job](ctx, http.MethodDelete, stagePath(jobID, stage)+"/scalingPolicy", nil)
	}
	return c.call[Job](ctx, http.MethodPut, stagePath(jobID, stage)+"/scalingPolicy", p)
}

// Unpin returns control of a stage's count to its policy.
func (c *Client) Unpin(ctx context.Context, jobID string, stage int) error {
	return c.write(ctx, http.MethodDelete, stagePath(jobID, stage)+"/pin", nil)
}

// ScalingDecisions returns a job's latest decisions, oldest first.
func (c *Client) ScalingDecisions(ctx context.Context, jobID string) ([]ScalingDecision, error) {
	page, err := c.call[Page[ScalingDecision]](ctx, http.MethodGet, jobPath(jobID)+"/scalingDecisions", nil)
	return page.List, err
}

// LoadHistory returns a live job's arrivals since the leader was elected,
// oldest first: by the second for the last hour, and by the minute for a week.
func (c *Client) LoadHistory(ctx context.Context, jobID string) ([]LoadPoint, error) {
	page, err := c.call[Page[LoadPoint]](ctx, http.MethodGet, jobPath(jobID)+"/loadHistory", nil)
	return page.List, err
}
