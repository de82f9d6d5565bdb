package streams

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/gorilla/mux"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/master/internal/params"
)

const defaultLogBytes, maxLogBytes = 64 << 10, 16 << 20

// LogReader is the part of master.Scheduler that reads a worker's log.
type LogReader interface {
	Logs(ctx context.Context, request api.LogRequest, w io.Writer) error
}

// Logs serves workers' logs.
type Logs struct {
	Gateway *Gateway
	Catalog Catalog
	Reader  LogReader
}

// ServeLog sends the log of a worker of the job in the path variable "id". It must be wrapped in
// [Gateway.WithStreamLimit].
func (l Logs) ServeLog(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	request, err := parseLogRequest(r)
	if err == nil {
		_, err = l.Catalog.getJob(ctx, request.JobID)
	}
	if !request.Follow {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, auth.RequestTimeout)
		defer cancel()
	}
	output := &logWriter{w: w}
	if err == nil {
		err = l.Reader.Logs(ctx, request, output)
	}
	if err != nil && !output.hasStarted {
		l.Gateway.writeMappedError(w, r, err, http.StatusBadGateway)
	}
}

func parseLogRequest(r *http.Request) (api.LogRequest, error) {
	stage, stageErr := params.GetInt(r, "stageNumber")
	index, indexErr := params.GetInt(r, "workerIndex")
	byteCount, bytesErr := params.GetInt(r, "bytes")
	isStdout, stdoutErr := params.GetBool(r, "stdout", false)
	follows, followErr := params.GetBool(r, "follow", false)
	return api.LogRequest{
		JobID: mux.Vars(r)["id"], AllocID: r.URL.Query().Get("allocId"), Stage: max(stage, 1), Index: index,
		Bytes: min(cmp.Or(byteCount, defaultLogBytes), maxLogBytes), Stdout: isStdout, Follow: follows,
	}, cmp.Or(stageErr, indexErr, bytesErr, stdoutErr, followErr)
}

// logWriter flushes each write, as text that no browser will run. An empty write sends the headers.
type logWriter struct {
	w          http.ResponseWriter
	hasStarted bool
}

func (l *logWriter) Write(p []byte) (int, error) {
	if !l.hasStarted {
		l.hasStarted = true
		l.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		l.w.Header().Set("X-Content-Type-Options", "nosniff")
		l.w.Header().Set("X-Accel-Buffering", "no") // or nginx would buffer a followed log
	}
	controller := http.NewResponseController(l.w)
	_ = controller.SetWriteDeadline(time.Now().Add(auth.ReplyTimeout)) // every writer of net/http supports it
	n, err := l.w.Write(p)
	return n, cmp.Or(err, controller.Flush())
}
