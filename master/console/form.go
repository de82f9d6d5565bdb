package console

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
)

const maxFormBytes = 256 << 10

// form reads a form's fields, and keeps the first error in err.
type form struct {
	url.Values
	err error
}

func readForm(w http.ResponseWriter, r *http.Request) (*form, error) {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	// net/http's own writers all support it
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(30 * time.Second))
	if err := r.ParseForm(); err != nil {
		return nil, api.Errorf(http.StatusBadRequest, "the form cannot be read: %v", err)
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	return &form{Values: r.PostForm}, nil
}

func (f *form) fail(format string, args ...any) {
	f.err = cmp.Or(f.err, api.Errorf(http.StatusBadRequest, format, args...))
}

func (f *form) getText(name string) string { return strings.TrimSpace(f.Get(name)) }

// getRowValue returns a field of the ith of a form's repeated rows.
func (f *form) getRowValue(name string, i int) string {
	if values := f.Values[name]; i < len(values) {
		return values[i]
	}
	return ""
}

// parseFloat parses an empty text as 0.
func (f *form) parseFloat(name, text string) float64 {
	n, err := strconv.ParseFloat(cmp.Or(strings.TrimSpace(text), "0"), 64)
	if err != nil || !(n >= 0 && n < 1e15) {
		f.fail("%s: %.40q is not a number from 0", name, text)
		return 0
	}
	return n
}

func (f *form) parseInt(name, text string) int {
	n := f.parseFloat(name, text)
	if n != math.Trunc(n) {
		f.fail("%s: %.40q is not a whole number", name, text)
	}
	return int(n)
}

func (f *form) getInt(name string) int { return f.parseInt(name, f.Get(name)) }

// fingerprint stands, in a form's field "base", for the settings that the form was made from.
func fingerprint[T any](settings T) string {
	text, _ := json.Marshal(settings) // they came as JSON
	return fmt.Sprintf("%.12x", sha256.Sum256(text))
}

// staleError refuses a form that was made from settings which have changed. With the new base, it may be sent again.
type staleError struct {
	error
	base string
}

func (e staleError) Unwrap() error { return e.error }

// checkUnchanged refuses, once, a form that would undo a change made since it was shown.
func (f *form) checkUnchanged(base, what string) {
	f.requireBase(base, what+" has been changed since this form was shown; reload the page to see how, or send the "+
		"form again to replace that change")
}

func (f *form) requireBase(base, refusal string) {
	if f.Get("base") != base {
		f.err = staleError{api.Errorf(http.StatusConflict, "%s", refusal), base}
	}
}

// parseParameters reads the rows of the part "parseParameters". One with no name and no value is skipped.
func (f *form) parseParameters() []api.Pair {
	pairs := []api.Pair{}
	for i, name := range f.Values["parameter"] {
		if p := (api.Pair{Name: strings.TrimSpace(name), Value: f.getRowValue("value", i),
			Secret: f.getRowValue("kind", i) == "secret"}); p.Name+p.Value != "" {
			pairs = append(pairs, p)
		}
	}
	return pairs
}
