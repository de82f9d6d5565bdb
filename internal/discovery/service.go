package discovery

import (
	"regexp"
	"strings"
)

// MasterService is the masters' name in Consul. Each is tagged with its installation.
const MasterService = "mantid"

// The meta keys of a worker's service in Consul.
const (
	MetaInstallation = "installation"
	MetaCluster      = "cluster"
	MetaJobID        = "job_id"
	MetaStage        = "stage"
	MetaLast         = "last" // "true" in the job's last stage
)

const maxDNSLabel = 63

var notDNSSafe = regexp.MustCompile(`[^a-z0-9-]`)

// ServiceName returns the Consul service of a cluster's workers. Clusters can
// share one; [MetaCluster] tells them apart.
func ServiceName(cluster string) string {
	name := "mantid-" + notDNSSafe.ReplaceAllString(strings.ToLower(cluster), "-")
	name = name[:min(len(name), maxDNSLabel)]
	if stem, ok := strings.CutSuffix(name, "-"); ok {
		return stem + "0" // a DNS label cannot end in a hyphen
	}
	return name
}
