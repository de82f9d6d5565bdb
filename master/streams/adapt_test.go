package streams

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
)

func readFrames(t *testing.T, h http.HandlerFunc, query string) (frames []string, status websocket.StatusCode) {
	ctx := testplane.Context(t)
	socket, _, err := websocket.Dial(ctx, "ws://"+testplane.Serve(t, h)+"/?"+query, nil) //nolint:bodyclose // Dial does
	testcluster.Must(t, err)
	defer func() { _ = socket.CloseNow() }()
	for {
		_, frame, err := socket.Read(ctx)
		if err != nil {
			return frames, websocket.CloseStatus(err)
		}
		frames = append(frames, string(frame))
	}
}

func TestAdapt_SendsLossNoticesToWebSocketByDefault(t *testing.T) {
	handler := Adapt(func(w http.ResponseWriter, _ *http.Request) {
		stream, _ := wire.StartSSE(w)
		_ = stream.Write([]byte(": a warning\n\n: 3 events: dropped\n\ndata: {}\n\n"), false)
	})
	const warning = `{"mantis.meta":"notice","value":"a warning"}`
	const loss = `{"mantis.meta":"notice","value":"3 events: dropped"}`
	for query, expected := range map[string][]string{
		"":                         {loss, "{}"},
		"enableMetaMessages=no":    {loss, "{}"},
		"enableMetaMessages=true":  {warning, loss, "{}"},
		"enableMetaMessages=false": {"{}"},
	} {
		frames, status := readFrames(t, handler, query)
		if !slices.Equal(frames, expected) || status != websocket.StatusNormalClosure {
			t.Errorf("%q gave %q and %v, expected %q", query, frames, status, expected)
		}
	}
}

func TestNoticeFilter_AcceptsEveryLossByDefault(t *testing.T) {
	for reason := range wire.Reasons() {
		for _, count := range []int64{0, 1, 1_000_000} {
			if text := (wire.Loss{Reason: reason, Count: count}).String(); !lossNotices.accepts([]byte(text)) {
				t.Errorf("%q is filtered out", text)
			}
		}
	}
}

func TestAdapt_ClosesWithGoingAwayAtShutdown(t *testing.T) {
	_, status := readFrames(t, func(w http.ResponseWriter, r *http.Request) {
		ctx, shutDown := context.WithCancel(r.Context())
		defer shutDown()
		Adapt(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = wire.StartSSE(w)
			shutDown()
		})(w, r.WithContext(ctx))
	}, "")
	if status != websocket.StatusGoingAway {
		t.Errorf("got %v", status)
	}
}

func TestAdapt_SendsKeepAlivesOnIdleStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reply := httptest.NewRecorder()
		Adapt(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = wire.StartSSE(w)
			time.Sleep(40 * time.Second)
		})(reply, httptest.NewRequest(http.MethodGet, "/", nil))
		if body := reply.Body.String(); body != ":\n\n:\n\n" || reply.Header().Get("X-Accel-Buffering") != "no" {
			t.Errorf("the reply is %q, with the header %v", body, reply.Header())
		}
	})
}
