package httpapi

import (
	"errors"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/mql"
)

// parseQuery reports whether the query in the parameter "criterion" is valid. An invalid query is still a 200.
func parseQuery(r *request) (response, error) {
	result := api.ParseResult{Criterion: r.URL.Query().Get("criterion")}
	query, err := mql.Parse(result.Criterion)
	if syntaxErr, ok := errors.AsType[*mql.SyntaxError](err); ok {
		result.Line, result.Column, result.Cause = syntaxErr.Line, syntaxErr.Column, syntaxErr.Message
	}
	if err != nil {
		result.Message = err.Error()
		return respondOK(result, nil)
	}
	result.Success, result.Message = true, strings.Join(query.Warnings(), "; ")
	result.Ordered = query.Shape().Ordered
	if err := query.CheckLive(); err != nil {
		result.NotLive = err.Error()
	}
	for _, column := range query.Columns() {
		result.Columns = append(result.Columns, api.Column(column))
	}
	return respondOK(result, nil)
}
