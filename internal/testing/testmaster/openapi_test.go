package testmaster

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestValidateResponse_RejectsUndescribedResponse(t *testing.T) {
	const good = `{"nodeId":"m1","leader":"m1","peers":[]}`
	for _, c := range []struct {
		path   string
		status int
		body   string
		ok     bool
	}{
		{"status", 200, good, true},
		{"status", 201, good, false},
		{"status", 400, good, false},
		{"unheardOf", 200, good, false},
		{"status", 200, `{"nodeId":"m1","peers":[]}`, false},
		{"status", 200, `{"nodeId":1,"leader":"m1","peers":[]}`, false},
		{"status", 200, `{"nodeId":"m1","leader":"m1","peers":[],"more":1}`, false},
	} {
		resp := &http.Response{Request: httptest.NewRequest(http.MethodGet, "/api/v1/"+c.path, nil), StatusCode: c.status,
			Header: http.Header{"Content-Type": {"application/json"}}}
		if err := ValidateResponse(resp, []byte(c.body)); (err == nil) != c.ok {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
