package streams

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mantid-io/mantid/internal/testing/testpipe"
)

func TestLogWriter_SendsUnbufferedHeadersBeforeFirstLine(t *testing.T) {
	recorder := httptest.NewRecorder()
	_, err := (&logWriter{w: recorder}).Write(nil)
	if err != nil || !recorder.Flushed || recorder.Header().Get("X-Accel-Buffering") != "no" {
		t.Errorf("flushed is %v, with the header %v and the error %v", recorder.Flushed, recorder.Header(), err)
	}
}

func TestLogWriter_OutlastsServerDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := testpipe.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(30 * time.Minute)
			_, _ = io.WriteString(&logWriter{w: w}, "a late line")
		})).SendRequest("GET /", "", "")
		defer conn.Close()
		if _, body := testpipe.ReadResponse(t, conn); body != "a late line" {
			t.Errorf("the body is %q", body)
		}
	})
}
