package jobfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestParse_AcceptsAClusterView(t *testing.T) {
	const stored = `{"name": "Refunds", "lastJobCount": 7, "disabled": true, "owner": {"teamName": "billing"},
		"sla": {"min": 1, "max": 2, "cronSpec": null, "cronPolicy": null}, "parameters": [{"name": "window", "value": "20"}],
		"jars": [
			{"url": "https://files.example.org/2.zip", "uploadedAt": 20, "version": "2", "schedulingInfo": STAGES},
			{"url": "https://files.example.org/1.zip", "uploadedAt": 10, "version": "1", "schedulingInfo": STAGES}]}`
	const stages = `{"stages": {"1": {"numberOfInstances": 3, "machineDefinition": {"cpuCores": 1, "memoryMB": 64}}}}`
	for _, c := range []struct{ old, replacement, expected string }{
		{"", "", "Refunds 2 https://files.example.org/2.zip 3 [{window 20 false}] 1 2 billing true []"},
		{`"lastJobCount"`, `"latestVersion": "1", "lastJobCount"`, "Refunds 1 https://files.example.org/1.zip"},
		{`"lastJobCount"`, `"latestVersion": "9", "lastJobCount"`, `no entry of jars has the version "9"`},
		{`"version": "2"`, `"version": "2", "parameters": []`, "jars[0].parameters differs from the top-level parameters"},
		{`"jars"`, `"list"`, "c.json defines no cluster"},
	} {
		text := strings.ReplaceAll(strings.Replace(stored, c.old, c.replacement, 1), "STAGES", stages)
		f, err := Parse("c.json", []byte(text))
		actual := fmt.Sprint(err)
		if err == nil {
			d := f.Definition.JobDefinition
			actual = fmt.Sprintln(d.Name, d.Version, d.Artifact, d.SchedulingInfo.Stages[1].NumberOfInstances, d.Parameters,
				d.SLAMin, d.SLAMax, f.Definition.Owner.TeamName, f.Disabled, f.Warnings)
		}
		if !strings.Contains(actual, c.expected) {
			t.Errorf("with %s, the result is %s, expected %s", c.replacement, actual, c.expected)
		}
	}
}
