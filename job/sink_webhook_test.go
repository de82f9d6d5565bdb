package job

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestWebhook_ClassifiesResponses(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		status               int
		retryAfter, expected string
	}{
		{204, "", "delivered"},
		{400, "", "rejected"},
		{422, "", "rejected"},
		{413, "", "too large"},
		{401, "5", "permanent"},
		{302, "", "permanent"},
		{503, "", "retried"},
		{503, "120", "2m0s"},
		{429, "Tue, 01 Jan 2030 00:00:30 GMT", "30s"},
		{429, "Mon, 31 Dec 2029 00:00:00 GMT", "retried"},
		{429, "-1", "retried"},
		{429, "soon", "retried"},
		{429, "99999999999999999999", "1193046h28m15s"},
	} {
		got := "retried"
		response := &http.Response{StatusCode: c.status, Header: http.Header{"Retry-After": {c.retryAfter}}}
		switch err := classifyResponse(response, now).(type) { //nolint:errorlint // it wraps none of these
		case nil:
			got = "delivered"
		case RejectedError:
			got = map[bool]string{false: "rejected", true: "too large"}[err.IsTooLarge]
		case PermanentError:
			got = "permanent"
		case RetryAfterError:
			got = fmt.Sprint(err.Delay)
		}
		if got != c.expected {
			t.Errorf("%+v gave %s", c, got)
		}
	}
}

// A process reads the proxy variables once, so the webhook is called in a second one.
func TestWebhook_UsesProxyFromEnvironment(t *testing.T) {
	const hostVariable = "MANTID_TEST_WEBHOOK_HOST"
	if host := os.Getenv(hostVariable); host != "" {
		_ = Webhook(new(Job), "https://"+host+"/").Send(t.Context(), []Output{{JSON: []byte("{}")}})
		return
	}
	var request atomic.Value
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request.Store(r.Method + " " + r.Host)
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer proxy.Close()
	// Loopback is never proxied. Without a proxy, this form of the address reaches the same server.
	host := strings.Replace(proxy.Listener.Addr().String(), "127.0.0.1", "0.0.0.0", 1)
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = []string{hostVariable + "=" + host, "HTTPS_PROXY=" + proxy.URL, "GORACE=atexit_sleep_ms=0"}
	if output, err := child.CombinedOutput(); err != nil || request.Load() != "CONNECT "+host {
		t.Errorf("the proxy got %v, and the child gave %v: %s", request.Load(), err, output)
	}
}
