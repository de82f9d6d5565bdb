package discovery

import (
	"strings"
	"testing"
)

func TestServiceName_IsADNSLabel(t *testing.T) {
	for cluster, expected := range map[string]string{
		"PublishSource":          "mantid-publishsource",
		"a_b.c":                  "mantid-a-b-c",
		"end!":                   "mantid-end0",
		strings.Repeat("x", 128): "mantid-" + strings.Repeat("x", 56),
	} {
		if actual := ServiceName(cluster); actual != expected {
			t.Errorf("ServiceName(%q) = %q, expected %q", cluster, actual, expected)
		}
	}
}

func FuzzServiceName(f *testing.F) {
	f.Add("a_b.c!")
	f.Fuzz(func(t *testing.T, cluster string) {
		service := ServiceName(cluster)
		if len(service) > maxDNSLabel || notDNSSafe.MatchString(service) || strings.HasSuffix(service, "-") {
			t.Errorf("cluster %q has the service %q", cluster, service)
		}
	})
}
