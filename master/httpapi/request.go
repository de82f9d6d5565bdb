package httpapi

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"

	"github.com/gorilla/mux"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
)

const maxBodyBytes = 1 << 20

var errBodyTooLarge = newBodyTooLarge(maxBodyBytes)

func newBodyTooLarge(maxBytes int) error {
	return api.Errorf(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes", maxBytes)
}

// request is an API request whose body has been read, so that it can be retried.
type request struct {
	*http.Request
	body []byte
	// idempotencyKey is the client's, or a random one.
	idempotencyKey string
	// mayDownload is set on a route that may have to download an artifact.
	mayDownload bool
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.Method != post && r.Method != put {
		return nil, nil
	}
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/json" {
		return nil, api.Errorf(http.StatusUnsupportedMediaType, "the body must be sent with Content-Type: application/json")
	}
	if r.ContentLength > maxBodyBytes {
		return nil, errBodyTooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	// Only a complete body is decompressed, or a slow client could hold a thousand times the memory that it has sent.
	if err == nil && r.Header.Get("Content-Encoding") == "gzip" {
		decompressed, gzipErr := gzip.NewReader(bytes.NewReader(body))
		if gzipErr != nil {
			return nil, newBadRequest("the body is not gzip, as Content-Encoding says: %v", gzipErr)
		}
		body, err = io.ReadAll(http.MaxBytesReader(w, decompressed, maxBodyBytes))
	}
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return nil, errBodyTooLarge
	}
	if err != nil {
		return nil, newBadRequest("the body cannot be read: %v", err)
	}
	return body, nil
}

func (r *request) pathVar(name string) string { return mux.Vars(r.Request)[name] }

func (r *request) caller() auth.Caller { return auth.CallerOf(r.Context()) }

type validator interface{ Validate() error }

// decode reads the body into v, and validates it.
func (r *request) decode(v validator) error { return r.decodeWithPathVar(v, "", "", nil) }

// decodeForCluster is decode for a body whose key "name", at name, is also the path variable "name".
func (r *request) decodeForCluster(v validator, name *string) error {
	return r.decodeWithPathVar(v, "name", "name", name)
}

// decodeWithPathVar is decode for a body with a field, at value, that the path may also give. If the route has the
// variable pathVar, the field must agree with it, and takes its value when empty.
func (r *request) decodeWithPathVar(v validator, pathVar, field string, value *string) error {
	unknownKeys, err := api.Decode(r.body, v)
	if err := cmp.Or(err, api.CheckUnknownKeys(v, unknownKeys)); err != nil {
		return err
	}
	if pathValue := r.pathVar(pathVar); pathValue != "" {
		if *value != "" && *value != pathValue {
			return newBadRequest("%s: is %q in the body but %q in the path", field, *value, pathValue)
		}
		*value = pathValue
	}
	return v.Validate()
}

// describeUser puts the caller's token, if it has one, before a user name, which the caller is free to choose.
func (r *request) describeUser(user string) string {
	switch caller := r.caller(); {
	case caller.Name == "":
		return user
	case user == "":
		return caller.String()
	default:
		return fmt.Sprintf("%s (%s)", caller, user)
	}
}
