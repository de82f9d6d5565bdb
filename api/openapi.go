package api

import _ "embed"

// OpenAPI describes the masters' routes. A program that does not use it does not hold it.
// To write it afresh from the types and the routes, run: go test ./master/httpapi -run OpenAPI -update
//
//go:embed openapi.json
var OpenAPI string
