package console

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
)

func TestUnpinStage_RejectsMalformedStage(t *testing.T) {
	master := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the master was asked to %s %s", r.Method, r.URL.Path)
	}))
	defer master.Close()
	client, err := api.NewClientAs(auth.Config{}, master.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for _, stage := range []string{"1.5", "first"} {
		v := request{httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil), client}
		_, err := unpinStage(v, &form{Values: url.Values{"stage": {stage}}})
		if api.StatusOf(err) != http.StatusBadRequest || !strings.Contains(err.Error(), stage) {
			t.Errorf("stage %q gave %v", stage, err)
		}
	}
}
