package testmaster

import (
	"bytes"
	"io"
	"net/http"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"

	"github.com/mantid-io/mantid/api"
)

// LoadOpenAPI parses api/openapi.json.
func LoadOpenAPI() (*openapi3.T, error) {
	return openapi3.NewLoader().LoadFromData([]byte(api.OpenAPI))
}

// strictRouter also refuses the keys that a schema does not name, which clients are to ignore.
var strictRouter = sync.OnceValues(func() (routers.Router, error) {
	doc, err := LoadOpenAPI()
	if err != nil {
		return nil, err
	}
	for _, schema := range doc.Components.Schemas {
		schema.Value.AdditionalProperties.Has = new(false)
	}
	return gorillamux.NewRouter(doc)
})

// ValidateResponse returns an error if a response differs from the OpenAPI file.
func ValidateResponse(resp *http.Response, body []byte) error {
	router, err := strictRouter()
	if err != nil {
		return err
	}
	req := resp.Request
	route, _, err := router.FindRoute(req)
	if err != nil && (resp.StatusCode >= http.StatusBadRequest || req.Method == http.MethodOptions) {
		return nil
	} else if err != nil {
		return err
	}
	projected := resp.StatusCode == http.StatusOK && (req.URL.Query().Has("fields") || req.URL.Query().Has("fromObj"))
	return openapi3filter.ValidateResponse(req.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: req, Route: route},
		Status:                 resp.StatusCode, Header: resp.Header, Body: io.NopCloser(bytes.NewReader(body)),
		Options: &openapi3filter.Options{IncludeResponseStatus: true, ExcludeResponseBody: projected},
	})
}
