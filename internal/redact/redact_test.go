package redact

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
)

func TestNewReplacer_RemovesSecretsFromLogLines(t *testing.T) {
	for _, secret := range []string{"hunter2", "two\nlines", `"quoted"\`, "päss wörd"} {
		var line strings.Builder
		slog.New(slog.NewTextHandler(&line, nil)).Info(secret, "plain", secret, "error", fmt.Errorf("post %q", secret))
		got := NewReplacer([]api.Pair{
			{Name: "n", Value: secret, Secret: true}, {Name: "m", Value: "plain"},
		}).Replace(line.String())
		if strings.Count(got, "***") != 3 || !strings.Contains(got, "plain=") {
			t.Errorf("%q gave %s", secret, got)
		}
	}
}

func TestNewReplacer_HidesPartsOfAURL(t *testing.T) {
	redactor := NewReplacer([]api.Pair{{Name: "webhook", Value: "http://bob:S3CR3T@host/hooks/T0K3N?a=1"}})
	got := redactor.Replace(`Post "http://bob:***@host/hooks/T0K3N?a=1": S3CR3T is refused`)
	if expected := `Post "http://bob:***@host***": *** is refused`; got != expected {
		t.Errorf("got %s, expected %s", got, expected)
	}
}
