package worker

import (
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/redact"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// resolveSecrets fills in the values of secret parameters from the credential. The masters never send those.
func (e Env) resolveSecrets(assignment workerapi.Assignment) (workerapi.Assignment, error) {
	assignment.Parameters = slices.Clone(assignment.Parameters)
	for i, parameter := range assignment.Parameters {
		if !parameter.Secret {
			continue
		}
		index := slices.IndexFunc(e.Credential.Secrets, func(s api.Pair) bool { return s.Name == parameter.Name })
		if index < 0 {
			return assignment, fmt.Errorf(
				"the secret parameter %q has not reached this worker; secrets need Nomad 1.11 or later", parameter.Name)
		}
		assignment.Parameters[i] = e.Credential.Secrets[index]
	}
	return assignment, nil
}

// Logger returns the worker's log, which has none of the job's secrets.
func (e Env) Logger(w io.Writer, level slog.Level) *slog.Logger {
	writer := redactingWriter{w, redact.NewReplacer(e.Credential.Secrets)}
	handler := slog.NewTextHandler(writer, &slog.HandlerOptions{Level: level})
	return slog.New(handler).With("job", e.JobID, "stage", e.Stage, "index", e.Index)
}

type redactingWriter struct {
	w        io.Writer
	redactor *strings.Replacer
}

func (r redactingWriter) Write(line []byte) (int, error) {
	_, err := io.WriteString(r.w, r.redactor.Replace(string(line)))
	return len(line), err
}
