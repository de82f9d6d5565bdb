package workerapi

// A job's binary is run with one of these as its only argument.
const (
	// WorkerArgument runs a worker, as the environment describes it.
	WorkerArgument = "worker"
	// DescribeArgument reads a JSON list of [api.Pair] parameters from standard
	// input, prints a [Description] as JSON, and exits with 0.
	DescribeArgument = "describe"
)

// Description is the result of compiling a job with some parameters.
type Description struct {
	Stages     int         `json:"stages"`
	Parameters []Parameter `json:"parameters"`
	// Error says what is wrong with the parameters or the job, if anything.
	Error string `json:"error,omitempty"`
}

// Parameter describes a parameter that a job declares.
type Parameter struct {
	Name     string `json:"name"`
	Usage    string `json:"usage"`
	Default  string `json:"default"`
	Required bool   `json:"required,omitempty"`
}
