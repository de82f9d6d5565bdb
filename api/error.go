package api

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/mantid-io/mantid/internal/auth"
)

// Error is a master's rejection of a request, and the body of every response that is not 2xx.
type Error struct {
	// Status is the HTTP status code. It is not part of the body.
	Status    int    `json:"-"`
	Time      int64  `json:"time"` // Unix milliseconds
	Host      string `json:"host"` // node id of the master that refused
	Message   string `json:"error"`
	RequestID int64  `json:"requestId"` // also in that master's log
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an [*Error] with the given HTTP status.
func Errorf(status int, format string, args ...any) error {
	return &Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

// StatusOf returns the HTTP status of the rejection in err's chain, or 0 if there is none.
func StatusOf(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	return auth.Status(err)
}

// newFieldError returns a 400 that starts with the path of the offending field.
func newFieldError(field, format string, args ...any) error {
	return Errorf(http.StatusBadRequest, "%s: %s", field, fmt.Sprintf(format, args...))
}
