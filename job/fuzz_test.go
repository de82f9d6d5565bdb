package job

import (
	"encoding/json"
	"testing"
)

// An entry of "targets" is rejected, or passes the validation that a worker applies.
func FuzzTarget(f *testing.F) {
	f.Add([]byte(`{"sourceJobName":"E","criterion":"select a","clientId":7,` +
		`"sample":"2","filter":"a,b","isBroadcastMode":true,"targetApp":"ANY"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var entry map[string]json.RawMessage
		if json.Unmarshal(data, &entry) != nil {
			return
		}
		target, err := parseTarget(entry)
		if err == nil && (target.filterOptions().Validate() != nil || target.App == "ANY") {
			t.Errorf("%s gave %+v", data, target)
		}
	})
}
