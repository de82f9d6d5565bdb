package workerapi

import (
	"net/http"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mantid-io/mantid/api"
)

func FuzzCredential(f *testing.F) {
	f.Add(Credential{CA: "a", Own: "b", Secrets: []api.Pair{{Name: "n", Value: "${x}\n{{y}}", Secret: true}}}.Encode())
	f.Fuzz(func(t *testing.T, text string) {
		c, err := DecodeCredential(text)
		if err != nil {
			return
		}
		encoded := c.Encode()
		again, err := DecodeCredential(encoded)
		isPreserved := again.Encode() == encoded && reflect.DeepEqual(again.Own, c.Own)
		if err != nil || !isPreserved || strings.ContainsAny(encoded, "${}\n\"' =") {
			t.Errorf("%+v became %s, and then %+v: %v", c, encoded, again, err)
		}
	})
}

func FuzzRegistration(f *testing.F) {
	f.Add(`{"addr": "127.0.0.1:1", "allocId": "a", "bootId": "b"}`)
	f.Add(`{"addr": "127.0.0.1:http"}`)
	f.Fuzz(func(t *testing.T, text string) {
		var registration Registration
		if _, err := api.Decode([]byte(text), &registration); err != nil {
			return
		}
		err := registration.Validate()
		if err != nil && api.StatusOf(err) != http.StatusBadRequest || err == nil && registration.BootID == "" {
			t.Errorf("%s gave %v", text, err)
		}
	})
}

func TestRegistration_RefusesANamedPort(t *testing.T) {
	err := Registration{Addr: "127.0.0.1:http", AllocID: "a", BootID: "b"}.Validate()
	if api.StatusOf(err) != http.StatusBadRequest {
		t.Errorf("got %v", err)
	}
}

func TestEncodeLeniently_ReplacesInvalidUTF8(t *testing.T) {
	body, err := encodeLeniently(Registration{Failure: "\xff"})
	if err != nil || !utf8.Valid(body) {
		t.Errorf("got %q, %v", body, err)
	}
}
