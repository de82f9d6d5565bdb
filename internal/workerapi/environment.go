package workerapi

// The environment that a scheduler gives a worker process.
const (
	EnvJobID   = "MANTID_JOB_ID"
	EnvStage   = "MANTID_STAGE"
	EnvAllocID = "MANTID_ALLOC_ID"
	EnvIndex   = "MANTID_ALLOC_INDEX"
	EnvListen  = "MANTID_LISTEN" // HOST:PORT; port 0 picks one
	// EnvCustomListen is where a publish Source Job's worker serves Mantis's Java
	// publisher, in the form of EnvListen. Without it there is no such port.
	EnvCustomListen = "MANTID_CUSTOM_LISTEN"
	// EnvMasters lists the masters when the allocation started, separated by commas.
	EnvMasters = "MANTID_ADDR"
	// EnvVariable is the path and query, in Nomad's API, of the job's variable. Its [MastersItem] is kept current.
	EnvVariable = "MANTID_VARIABLE"
	// EnvTrialHost is a host name that the trial worker of `mantid doctor` resolves.
	EnvTrialHost = "MANTID_TRIAL_HOST"
	// EnvStateDir names a directory that outlives the process but not the
	// allocation. Without it a worker caches nothing.
	EnvStateDir = "MANTID_STATE_DIR"
	// EnvCredential holds an encoded [Credential], if the job has one.
	EnvCredential = "MANTID_CREDENTIAL"
	// EnvParentPipe, if set, says that standard input is a pipe from the parent.
	// A byte on it asks for an orderly stop; EOF means that the parent has exited.
	EnvParentPipe = "MANTID_LIFELINE"
)

// MastersItem is the item of a job's Nomad variable that lists the masters.
const MastersItem = "masters"

// ExitRestart is the exit status of a worker that exits in order to be restarted. That is no crash.
const ExitRestart = 75
