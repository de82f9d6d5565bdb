// Package params parses the query parameters of API requests. An invalid value is a 400 that names the parameter.
package params

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/mantid-io/mantid/api"
)

// GetInt returns a non-negative integer parameter, or 0 if it is absent.
func GetInt(r *http.Request, name string) (int, error) {
	text := r.URL.Query().Get(name)
	value, err := strconv.Atoi(cmp.Or(text, "0"))
	if err != nil || value < 0 {
		return 0, api.Errorf(http.StatusBadRequest, "%s: %q is not a whole number from 0", name, text)
	}
	return value, nil
}

// GetBool returns a boolean parameter, or defaultValue if it is absent.
func GetBool(r *http.Request, name string, defaultValue bool) (bool, error) {
	text := r.URL.Query().Get(name)
	value, err := strconv.ParseBool(cmp.Or(strings.ToLower(text), strconv.FormatBool(defaultValue)))
	if err != nil {
		return false, api.Errorf(http.StatusBadRequest, "%s: %.40q is neither true nor false", name, text)
	}
	return value, nil
}

// GetList returns the values of a parameter that may be repeated or comma-separated.
func GetList(r *http.Request, name string) (values []string) {
	for value := range strings.SplitSeq(strings.Join(r.URL.Query()[name], ","), ",") {
		value = strings.TrimSpace(value)
		if value != "" {
			values = append(values, value)
		}
	}
	return values
}
