package jobfile

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func readSample(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	testcluster.Must(t, err)
	return string(text)
}

func TestParse_HCLAndJSONAreEquivalent(t *testing.T) {
	expected, err := Parse("jobs/a.json", []byte(readSample(t, "full.json")))
	testcluster.Must(t, err)
	if got := expected.Definition.JobDefinition.Artifact; got != "jobs/bin/refunds" || expected.Rules != nil ||
		expected.Warnings != nil {
		t.Errorf("the JSON gave %+v", expected)
	}
	rules := []api.ScalerRule{{
		Cluster: "Refunds", Metadata: map[string]string{"name": "month end"},
		Trigger: api.Trigger{Type: api.TriggerSchedule, Cron: "0 30 7 L * ?", Duration: "3h"},
		Config:  api.ScalerConfig{Type: "standard", Stages: map[int]api.RuleStage{1: {DesireSize: new(8)}}},
	}}
	text := readSample(t, "full.hcl")
	for _, text := range []string{
		text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"),
		strings.TrimSpace(text),
	} {
		got, err := Parse("jobs/a.hcl", []byte(text))
		testcluster.Must(t, err)
		if !reflect.DeepEqual(got.Definition, expected.Definition) || !reflect.DeepEqual(got.Rules, rules) {
			t.Errorf("got  %+v %+v\nwant %+v", got.Definition, got.Rules, expected.Definition)
		}
	}
}

func TestParse_ErrorsNameTheirLine(t *testing.T) {
	text := readSample(t, "full.hcl")
	for _, c := range []struct{ old, wrong, expected string }{
		{"memory  = 768", "memry = 768", `Did you mean "memory"?`},
		{"resources {", "resource {", `Did you mean "resources"?`},
		{"cores   = 1.5", "cores = 9", "cores: is 9; it must be from 0.01 to 8"},
		{"count            = 3", "count = 2.5", "whole number"},
		{"count            = 3", `count = "many"`, "a number is required"},
		{"count            = 3", "count = null", "null"},
		{`user        = "ops"`, "user = ops", "put text in quotes"},
		{`user        = "ops"`, `user = "ops`, "multi-line string"},
		{`["UniqueHost"]`, `["Unique"]`, `hard_constraints: "Unique" is not one of`},
		{`"${meta.rack}"`, `"${env.HOME}"`, "attribute: \"${env.HOME}\" is not a node's attribute"},
		{`"4m"`, "240", `"240" is not a period`},
		{"max            = 9", "max = 1", "below the min of 2"},
		{`strategy "UserDefined" {`, `strategy "Guess" {`, `strategy "Guess": "Guess" is not one of`},
		{`stage "2" {`, `stage "1" {`, "is given twice, first on line 39"},
		{`stage "2" {`, `stage "two" {`, "its number"},
		{`stage "2" {`, `stage "3" {`, "no gap"},
		{`stage "2" {`, `stage {`, "Missing number for stage"},
		{`"window"    = 20`, `"kafka.topic" = 20`, "is given twice"},
		{"max = 2", "max = 101", "max: is 101"},
		{"migrate {", "cron {\n schedule = \"0 0 2 * * ?\"\n}\nmigrate {", "remove it or the sla block"},
		{`"0 30 7 L * ?"`, `"daily"`, "schedule: \"daily\" has 1 field;"},
		{"count = 8", "count = 2000", "count: is 2000"},
		{"stage \"1\" {\n      count = 8", "stage \"3\" {\n count = 8", "no such stage"},
		{`"bin/refunds"`, `"builtin:nothing"`, "artifact: \"builtin:nothing\" is not built in"},
		{`cluster "Refunds"`, `cluster "Re funds"`, "is not a cluster name"},
	} {
		before, _, _ := strings.Cut(text, c.old)
		line := fmt.Sprintf("a.hcl:%d: ", strings.Count(before, "\n")+1)
		_, err := Parse("a.hcl", []byte(strings.Replace(text, c.old, c.wrong, 1)))
		if err == nil || !strings.HasPrefix(err.Error(), line) || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%s gave %v, expected %s…%s", c.wrong, err, line, c.expected)
		}
	}
}

func TestParse_RejectsOtherKindsOfFile(t *testing.T) {
	for text, expected := range map[string]string{
		"":                                   "defines no cluster",
		`job "web" {}`:                       "is a Nomad job",
		"cluster \"a\" {}\ncluster \"b\" {}": "a file defines one cluster",
		`cluster "a" { artifact = "builtin:mql" }`: "give 1 to 32 stages",
		`{"jobDefinition": {"name": "a"}}`:         "f: jobDefinition.jobJarFileLocation",
	} {
		if _, err := Parse("f", []byte(text)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q gave %v, expected %q", text, err, expected)
		}
	}
}

func TestParse_WarnsOfAnUnknownJSONKey(t *testing.T) {
	f, err := Parse("a.json", []byte(strings.Replace(readSample(t, "full.json"), "teamName", "team", 1)))
	if err != nil || len(f.Warnings) != 1 || !strings.Contains(f.Warnings[0], `"owner.team" is unknown`) {
		t.Errorf("got %+v, %v", f, err)
	}
}
