package raftstore

import (
	"errors"
	"fmt"
)

// The kinds of rejection. Test for one with [errors.Is], and for any with [IsRejection].
var (
	// ErrInvalid means that the request does not fit the cluster or job that it names.
	ErrInvalid = errors.New("invalid request")
	// ErrNotFound means that the named cluster, job, worker or token does not exist.
	ErrNotFound = errors.New("not found")
	// ErrConflict means that the request conflicts with the current state, and may succeed in another.
	ErrConflict = errors.New("conflict")
	// ErrJobEnded means that the request needs a live job, and the named job has ended.
	ErrJobEnded = errors.New("the job has ended")
)

// rejection is the state machine's refusal of a command or a lookup. Its message is written for the user.
type rejection struct {
	kind    error
	message string
}

func (r *rejection) Error() string { return r.message }
func (r *rejection) Unwrap() error { return r.kind }

// rejectf returns a rejection of a kind, whose message does not include the kind's.
func rejectf(kind error, format string, args ...any) error {
	return &rejection{kind: kind, message: fmt.Sprintf(format, args...)}
}

// IsRejection reports whether err is a refusal by the state machine, as opposed to a failure of Raft or of the disk.
func IsRejection(err error) bool {
	_, ok := errors.AsType[*rejection](err)
	return ok
}
