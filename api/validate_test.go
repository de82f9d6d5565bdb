package api

import (
	"strings"
	"testing"
)

const validCluster = `{"jobDefinition": {"name": "Shop", "jobJarFileLocation": "builtin:publish-source",
	"slaMin": 1, "slaMax": 1,
	"schedulingInfo": {"stages": {"1": {"numberOfInstances": 2, "machineDefinition": {"cpuCores": 1, "memoryMB": 64}}}}}}`

func decodeAndValidate[T interface{ Validate() error }](t *testing.T, text string) error {
	t.Helper()
	var v T
	if _, err := Decode([]byte(text), &v); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return v.Validate()
}

func TestClusterDefinition_ErrorsNameTheField(t *testing.T) {
	for _, text := range []string{validCluster, strings.Replace(validCluster, "jobJarFileLocation", "url", 1)} {
		if err := decodeAndValidate[ClusterDefinition](t, text); err != nil {
			t.Fatal(err)
		}
	}
	const stage = "jobDefinition.schedulingInfo.stages.1."
	for _, c := range []struct{ old, new, expected string }{
		{`"Shop"`, `""`, "jobDefinition.name: a cluster name is required"},
		{`"Shop"`, `"a${b}"`, "jobDefinition.name"},
		{`"Shop"`, `"$a"`, "jobDefinition.name"},
		{`"Shop"`, `"a\n"`, "jobDefinition.name"},
		{`"Shop"`, `".."`, "jobDefinition.name"},
		{`"Shop"`, `"` + strings.Repeat("a", 129) + `"`, "the limit is 128"},
		{"builtin:publish-source", "file:///a.zip", "jobDefinition.jobJarFileLocation"},
		{"builtin:publish-source", "sha256:abc", "is not an artifact"},
		{"builtin:publish-source", "builtin:sql", "is not built in"},
		{"builtin:publish-source", "https://me:secret@files.example/a.zip", "holds credentials"},
		{"builtin:publish-source", "https://files.example/a.zip?X-Amz-Signature=1f", "holds credentials"},
		{"builtin:publish-source", "https://files.example/a.zip?v=1&private_token=x", "holds credentials"},
		{`"slaMin": 1`, `"url": "builtin:other"`, "jobDefinition.url"},
		{`"slaMin": 1`, `"slaMin": 6`, "jobDefinition.slaMin: is 6; it must be from 0 to 5"},
		{`"slaMax": 1`, `"slaMax": 0`, "jobDefinition.slaMax: is 0, below the minimum of 1"},
		{`"slaMin": 1`, `"cronPolicy": "KEEP"`, "jobDefinition.cronPolicy"},
		{`"slaMin": 1`, `"migrationConfig": {"configString": "{"}`, "jobDefinition.migrationConfig.configString"},
		{`"stages"`, `"nodePool": "${x}", "stages"`, "schedulingInfo.nodePool"},
		{`"stages"`, `"datacenters": ["a b"], "stages"`, "schedulingInfo.datacenters"},
		{`"slaMin": 1`, `"labels": [{"name": "a"}, {"name": "a"}]`, "jobDefinition.labels[1].name"},
		{`"slaMin": 1`, `"parameters": [{"value": "a"}]`, "jobDefinition.parameters[0].name: is required"},
		{`"1": {`, `"2": {`, "numbered from 1 with no gap; found [2]"},
		{`"1": {`, `"3": {}, "1": {`, "found [1 3]"},
		{`"1": {`, `"2": {}, "1": {`, "stages.2.numberOfInstances"},
		{`"numberOfInstances": 2`, `"numberOfInstances": 1501`, stage + "numberOfInstances"},
		{`"numberOfInstances": 2`, `"numberOfInstances": 2, "hardConstraints": ["Unique"]`, stage + "hardConstraints"},
		{
			`"numberOfInstances": 2`, `"numberOfInstances": 2, "constraints": [{"attribute": "${env.X}", "value": "a"}]`,
			stage + "constraints[0].attribute",
		},
		{
			`"numberOfInstances": 2`,
			`"numberOfInstances": 2, "constraints": [{"attribute": "${meta.x}", "value": "${meta.y}"}]`,
			stage + "constraints[0].value",
		},
		{`"numberOfInstances": 2`, `"numberOfInstances": 2, "softConstraints": ["Moon"]`, stage + "softConstraints"},
		{`"numberOfInstances": 2`, `"numberOfInstances": 2, "scalingPolicy": {"max": 1501}`, stage + "scalingPolicy.max"},
		{`"cpuCores": 1`, `"cpuCores": 0`, stage + "machineDefinition.cpuCores"},
		{`"memoryMB": 64`, `"memoryMB": 28001`, stage + "machineDefinition.memoryMB"},
		{`"memoryMB": 64`, `"memoryMB": 64, "networkMbps": 1025`, stage + "machineDefinition.networkMbps"},
		{`"memoryMB": 64`, `"memoryMB": 64, "diskMB": -1`, stage + "machineDefinition.diskMB"},
		{`"memoryMB": 64`, `"memoryMB": 64, "numPorts": 2`, stage + "machineDefinition.numPorts"},
	} {
		expectBadRequest(t, decodeAndValidate[ClusterDefinition](t, strings.Replace(validCluster, c.old, c.new, 1)),
			c.expected)
	}
}

func TestRequests_ErrorsNameTheField(t *testing.T) {
	for fields, expected := range map[string]string{
		`"jobJarFileLocation": "builtin:publish-source"`: "schedulingInfo: is required",
		`"jobSla": {"durationType": "Forever"}`:          "jobSla.durationType",
		`"jobSla": {"runtimeLimitSecs": -1}`:             "jobSla.runtimeLimitSecs",
	} {
		expectBadRequest(t, decodeAndValidate[SubmitRequest](t, `{"name": "Shop", `+fields+`}`), expected)
	}
	expectBadRequest(t, decodeAndValidate[StreamMap](t, `{}`), "mappings: is empty")
	expectBadRequest(t, decodeAndValidate[StreamMap](t, `{"version": 2}`), "version")
	expectBadRequest(t, decodeAndValidate[StreamMap](t, `{"mappings": {"shop": {"log": "a b"}}}`), "mappings.shop.log")
}

func TestNames_AreValidated(t *testing.T) {
	if cluster, n, ok := SplitJobID("a-1-22"); cluster != "a-1" || n != 22 || !ok {
		t.Errorf("a-1-22 splits into %q, %d, %v", cluster, n, ok)
	}
	for _, id := range []string{"", "7", "-7", "a", "a-", "a-0", "a-07", "a-+7"} {
		if _, _, ok := SplitJobID(id); ok {
			t.Errorf("%q passes for a job id", id)
		}
	}
}
