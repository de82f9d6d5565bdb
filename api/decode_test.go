package api

import (
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func expectBadRequest(t *testing.T, err error, expected string) {
	t.Helper()
	if StatusOf(err) != http.StatusBadRequest || !strings.Contains(err.Error(), expected) {
		t.Errorf("got %v, expected a 400 that says %q", err, expected)
	}
}

func TestDecode_IsLenient(t *testing.T) {
	var got SubmitRequest
	unknown, err := Decode(
		[]byte("\uFEFF"+`{"NAME": "Shop", "version": 1.50, "labels": null, "jobJarFileLocation": null, "extra": 1,
		"subscriptionTimeoutSecs": "", "parameters": [{"name": "id", "value": 12345678901234567890}],
		"schedulingInfo": {"stages": {"1": {"numberOfInstances": " 3", "scalable": "True", "colour": "red",
			"machineDefinition": {"cpuCores": "0.5", "numPorts": 1.0}}}}}`), &got)
	expected := SubmitRequest{
		Name: "Shop", Version: "1.50", Parameters: []Pair{{Name: "id", Value: "12345678901234567890"}},
		SchedulingInfo: &SchedulingInfo{
			Stages: map[int]Stage{1: {NumberOfInstances: 3, Scalable: true, Machine: Machine{CPUCores: 0.5, NumPorts: 1}}},
		},
	}
	if err != nil || !reflect.DeepEqual(got, expected) {
		t.Errorf("got %+v, %v; expected %+v", got, err, expected)
	}
	if expected := []string{"extra", "schedulingInfo.stages.1.colour"}; !slices.Equal(unknown, expected) {
		t.Errorf("the unknown keys are %v, expected %v", unknown, expected)
	}
}

func TestDecode_ErrorsNameTheirPosition(t *testing.T) {
	for text, expected := range map[string]string{
		" \n":                                "empty",
		"null":                               "expected an object, found null",
		"[]":                                 "expected an object, found a list",
		"{\n  \"name\": 'é'}":                "line 2, column 11: not valid JSON",
		`{"name": "a"} {}`:                   "line 1, column 15",
		`{"name": "a"`:                       "unexpected end",
		"{\"user\": \"Jos\xe9\"}":            "line 1, column 14: the text is not UTF-8",
		`{"labels": {}}`:                     "labels: expected a list, found an object",
		`{"labels": [{}, {"value": []}]}`:    "labels[1].value: expected a single value",
		`{"subscriptionTimeoutSecs": 1.5}`:   "subscriptionTimeoutSecs: expected a whole number",
		`{"subscriptionTimeoutSecs": 1e300}`: "subscriptionTimeoutSecs: expected a whole number",
		`{"subscriptionTimeoutSecs": "NaN"}`: `expected a number, found "NaN"`,
		`{"subscriptionTimeoutSecs": "1,5"}`: `expected a number, found "1,5"`,

		`{"schedulingInfo": {"stages": {"one": {}}}}`:              "schedulingInfo.stages.one: expected a number",
		`{"schedulingInfo": {"stages": {"1": {}, "01": {}}}}`:      "1 is given twice",
		`{"schedulingInfo": {"stages": {"1": {"scalable": "y"}}}}`: "scalable: expected true or false",
	} {
		_, err := Decode([]byte(text), new(SubmitRequest))
		expectBadRequest(t, err, expected)
	}
}

func TestDecode_ChecksEveryIntegerRange(t *testing.T) {
	var got struct {
		Index uint64 `json:"index"`
		Byte  uint8  `json:"byte"`
		Small int8   `json:"small"`
	}
	if _, err := Decode([]byte(`{"index": "1799067136367000", "byte": 255, "small": -128}`),
		&got); err != nil || got.Index != 1799067136367000 || got.Byte != 255 || got.Small != -128 {
		t.Errorf("got %+v, %v", got, err)
	}
	for text, expected := range map[string]string{
		`{"index": -1}`:  "index: expected a whole number from 0",
		`{"byte": 256}`:  "byte: expected a number that fits uint8",
		`{"small": 128}`: "small: expected a number that fits int8",
	} {
		_, err := Decode([]byte(text), &got)
		expectBadRequest(t, err, expected)
	}
}

// Whatever the input, Decode and Validate refuse it with a 400 or accept it, and
// what Decode accepts survives the client's encoding.
func FuzzDecode(f *testing.F) {
	f.Add([]byte(validCluster))
	f.Add([]byte(
		`{"jobDefinition": {"schedulingInfo": {"stages": {"1": {"scalingPolicy": {"enabled": "true", "strategies": ` +
			`{"CPU": null}}}}}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var def, again ClusterDefinition
		if _, err := Decode(data, &def); err != nil {
			expectBadRequest(t, err, "")
			return
		}
		if err := def.Validate(); err != nil {
			expectBadRequest(t, err, "jobDefinition.")
		}
		first, _ := json.Marshal(def)
		_, err := Decode(first, &again)
		if second, _ := json.Marshal(again); err != nil || string(first) != string(second) {
			t.Errorf("%s came back as %s, %v", first, second, err)
		}
	})
}
