package api

// Health says whether all workers of a cluster's live jobs have started.
type Health struct {
	RequestID     int64          `json:"requestId"`
	ResponseCode  string         `json:"responseCode"`
	Message       string         `json:"message"`
	Healthy       bool           `json:"isHealthy"`
	FailureReason *HealthFailure `json:"failureReason"`
}

// HealthFailure lists the workers that have not started.
type HealthFailure struct {
	Type    string          `json:"type"`
	Workers []UnreadyWorker `json:"workers"`
}

// UnreadyWorker has the Number -1 until its process has registered.
type UnreadyWorker struct {
	JobID  string      `json:"jobId"`
	Stage  int         `json:"stageNum"`
	Index  int         `json:"workerIndex"`
	Number int         `json:"workerNumber"`
	State  WorkerState `json:"state"`
}

// StatusEvent is one step in the life of a worker or, with -1 for its three numbers, of a job.
type StatusEvent struct {
	JobID     string    `json:"jobId"`
	Stage     int       `json:"stageNum"`
	Index     int       `json:"workerIndex"`
	Number    int       `json:"workerNumber"`
	Type      string    `json:"type"` // INFO, WARN or ERROR
	Message   string    `json:"message"`
	State     string    `json:"state"`
	Hostname  *string   `json:"hostname"`
	Timestamp int64     `json:"timestamp"`
	Reason    EndReason `json:"reason"`
	Payloads  []string  `json:"payloads"` // always empty
}
