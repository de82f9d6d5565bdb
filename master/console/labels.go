package console

import (
	"regexp"
	"sync"
)

// labels maps the API's field names to the forms' labels.
var labels = map[string]string{
	"name": "Name", "version": "Version", "jobJarFileLocation": "Artifact", "artifact": "Artifact",
	"parameters": "Parameters", "parameters.name": "A parameter's name", "schedulingInfo.stages": "Stages",
	"slaMin": "At least", "slaMax": "At most", "cronSpec": "Cron",
	"numberOfInstances": "Workers", "NumWorkers": "Workers", "cpuCores": "Cores each", "memoryMB": "Memory",
	"networkMbps": "Mbit/s",
	"min":         "Fewest", "max": "Most", "coolDownSecs": "Cool-down", "strategies": "Strategies",
}

// fieldPath matches the start of an API error. Its groups are the stage, if there is one, and the field without its
// index.
var fieldPath = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:jobDefinition\.)?(?:schedulingInfo\.stages\.(\d+)\.(?:machineDefinition\.)?)?` +
		`([\w.]+)(?:\[\d+\](\.name))?: `)
})

// relabelError replaces the field path in an API error by the form's label. A field that no form has keeps its path.
func relabelError(refusal string) string {
	m := fieldPath().FindStringSubmatch(refusal)
	if m == nil || labels[m[2]+m[3]] == "" {
		return refusal
	}
	label := labels[m[2]+m[3]]
	if m[1] != "" {
		label += ", in stage " + m[1]
	}
	return label + ": " + refusal[len(m[0]):]
}
