package api

import (
	"strings"
	"testing"
)

func TestLabelsRequest_RejectsASecretLabel(t *testing.T) {
	err := (&LabelsRequest{Name: "A", Labels: []Pair{{"n", "v", true}}}).Validate()
	if err == nil || !strings.Contains(err.Error(), "labels[0].secret") {
		t.Errorf("got %v", err)
	}
}

func TestIsSecret_DetectsURLsThatGrantAccess(t *testing.T) {
	for text, expected := range map[string]bool{
		"webhook=https://hooks.example.com/T1/B2/x": true, "slack.webhookUrl=https://example.com/x": true,
		"db=postgres://app:S@db/shop": true, "db=redis://:S@db": true, "db=amqp://app:a/b#c@db": true,
		"dsn=https://S@example.com/1": true, "db=jdbc:postgresql://db/shop?user=app&password=S": true,
		"url=https://example.com/?access_token=S": true, "url=https://example.com/?a=1&X-Amz-Signature=S": true,
		"servers=http://a:80,http://bob:S@b:80": true,

		"webhook=": false, "webhook.template=x": false, "url=https://example.com:8443/users/@bob?page=2": false,
		"url=http://[::1]:80/a@b": false, "url=https://example.com/?tokenCount=3&author=a@b": false,
		`query=select * where url == "http://a/?token=1"`: false, "email=bob@example.com": false,
	} {
		name, value, _ := strings.Cut(text, "=")
		if got := (Pair{Name: name, Value: value}).IsSecret(); got != expected {
			t.Errorf("%s: IsSecret is %v", text, got)
		}
	}
}
