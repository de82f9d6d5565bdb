package job

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestParseTarget_AcceptsMantisKeys(t *testing.T) {
	parse := func(members string) (Target, error) {
		var entry map[string]json.RawMessage
		if err := json.Unmarshal([]byte("{"+members+"}"), &entry); err != nil {
			t.Fatal(err)
		}
		return parseTarget(entry)
	}
	for members, expected := range map[string]Target{
		`"sourceJobName":"Edge","criterion":"select a","clientId":7,"sample":-1,"targetApp":"ANY"`: {
			Cluster: "Edge", Query: "select a", ClientID: "7",
		},
		`"sample":2,"isBroadcastMode":true,"enableMetaMessages":true,"mantis.EnableCompressedBinary":"true","other":[]`: {
			Sample: 2 * time.Second, Broadcast: true,
		},
		`"sample":"2","sampleMSec":80,"isBroadcastMode":"TRUE","clientId":null`: {
			Sample: 80 * time.Millisecond, Broadcast: true,
		},
		`"filter":"a,b","targetApp":"shop","targetInstance":"i"`: {Filter: []string{"a", "b"}, App: "shop", Instance: "i"},
	} {
		if got, err := parse(members); err != nil || !reflect.DeepEqual(got, expected) {
			t.Errorf("%s gave %+v, %v", members, got, err)
		}
	}
	for key, value := range map[string]string{
		"sample": `"soon"`, "sampleMSec": "10", "isBroadcastMode": "1", "filter": `["a"]`,
	} {
		if _, err := parse(`"` + key + `":` + value); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s of %s gave %v", key, value, err)
		}
	}
}
