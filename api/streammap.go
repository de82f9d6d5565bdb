package api

import (
	"maps"
	"slices"
)

// DefaultSourceCluster serves every stream until a stream map is set.
const DefaultSourceCluster = "PublishSource"

// DefaultKey stands in a [StreamMap] for any application or stream not named.
const DefaultKey = "__default__"

// StreamMap says which Source Job cluster serves each stream of each application.
type StreamMap struct {
	Version   string `json:"version"`   // always "1"
	Timestamp int64  `json:"timestamp"` // Unix milliseconds of the last change
	// Mappings is keyed by application, then by stream.
	Mappings map[string]map[string]string `json:"mappings"`
}

// DefaultStreamMap sends everything to [DefaultSourceCluster].
func DefaultStreamMap() StreamMap {
	return StreamMap{Version: "1", Mappings: map[string]map[string]string{DefaultKey: {DefaultKey: DefaultSourceCluster}}}
}

// ForApp returns an application's streams and their clusters. Its own entry
// replaces the default one; the two are not merged.
func (m StreamMap) ForApp(app string) map[string]string {
	if streams, ok := m.Mappings[app]; ok {
		return streams
	}
	return m.Mappings[DefaultKey]
}

// Cluster returns the cluster that serves an application's stream, or "".
func (m StreamMap) Cluster(app, stream string) string {
	streams := m.ForApp(app)
	if cluster, ok := streams[stream]; ok {
		return cluster
	}
	return streams[DefaultKey]
}

// Clusters returns, sorted, the clusters that serve any of the streams for
// app, or for any application if app is "".
func (m StreamMap) Clusters(app string, streams []string) []string {
	apps := []string{app}
	if app == "" {
		apps = slices.Collect(maps.Keys(m.Mappings))
	}
	found := map[string]bool{}
	for _, app := range apps {
		for _, stream := range streams {
			found[m.Cluster(app, stream)] = true
		}
	}
	delete(found, "")
	return slices.Sorted(maps.Keys(found))
}
