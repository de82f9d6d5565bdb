package httpjson

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestDo_SendsAndDecodesJSON(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/conflict" {
			http.Error(w, "try later", http.StatusConflict)
			return
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, `"%s|%s|%s|%s"`, r.Method, r.Header.Get("Content-Type"), r.Header.Get("Key"), body)
	}))
	defer server.Close()
	for _, c := range []struct {
		request                 Request
		expected, expectedError string
	}{
		{Request{Header: http.Header{"Key": {"k"}}, MaxResponseBytes: 100}, "GET||k|", "<nil>"},
		{Request{Method: http.MethodPost, Body: []int{1}, MaxResponseBytes: 100}, "POST|application/json||[1]", "<nil>"},
		{Request{MaxResponseBytes: 3}, "", "decode the response of " + server.URL},
		{Request{URL: "/conflict", MaxResponseBytes: 100}, "", "/conflict: 409 Conflict: try later"},
	} {
		c.request.URL = server.URL + c.request.URL
		actual, err := Do[string](t.Context(), server.Client(), c.request)
		if actual != c.expected || !strings.Contains(fmt.Sprint(err), c.expectedError) {
			t.Errorf("%+v gave %q, %v; expected %q, %s", c.request, actual, err, c.expected, c.expectedError)
		}
	}
}
