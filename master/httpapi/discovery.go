package httpapi

import (
	"net/http"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/master/internal/views"
	"github.com/mantid-io/mantid/raftstore"
)

// maxStreamMapBytes is well within the size of a value in Consul.
const maxStreamMapBytes = 256 << 10

type discoveryHandlers struct {
	store    *raftstore.Store
	commands *commandWriter
}

func (h *discoveryHandlers) getEndpoints(r *request) (response, error) {
	name := r.pathVar("name")
	return serveBlockingQuery(r, h.store, replica.ClusterSubject(name),
		func(s *raftstore.State) ([]api.Endpoint, uint64, error) {
			endpoints, index := s.Endpoints(name)
			return endpoints, index, nil
		})
}

func (h *discoveryHandlers) getDiscoveryInfo(r *request) (response, error) {
	return respondOK(replica.Read(h.store, func(s *raftstore.State) (api.DiscoveryInfo, error) {
		cluster, err := s.Cluster(r.pathVar("name"))
		if err == nil {
			err = cluster.CheckEnabled()
		}
		if err != nil {
			return api.DiscoveryInfo{}, err
		}
		if job := views.FindServingJob(s, cluster); job != nil {
			return views.BuildDiscoveryInfo(job), nil
		}
		return api.DiscoveryInfo{}, api.Errorf(http.StatusNotFound,
			"cluster %s has no launched job; see `mantid cluster status`", cluster.Name)
	}))
}

func (h *discoveryHandlers) getStreamMap(r *request) (response, error) {
	app := r.URL.Query().Get("app")
	subject := raftstore.Subject{Kind: raftstore.StreamMapSubject}
	return serveBlockingQuery(r, h.store, subject, func(s *raftstore.State) (api.StreamMap, uint64, error) {
		streamMap := s.StreamMap
		if app != "" {
			streamMap.Mappings = map[string]map[string]string{}
			if mapping := s.StreamMap.ForApp(app); mapping != nil {
				streamMap.Mappings[app] = mapping
			}
		}
		return streamMap, s.StreamMapIndex, nil
	})
}

func (h *discoveryHandlers) putStreamMap(r *request) (response, error) {
	if len(r.body) > maxStreamMapBytes {
		return response{}, api.Errorf(http.StatusRequestEntityTooLarge,
			"the stream map is over the limit of %d bytes", maxStreamMapBytes)
	}
	var streamMap api.StreamMap
	if err := r.decode(&streamMap); err != nil {
		return response{}, err
	}
	if _, err := h.commands.apply(r, raftstore.Command{SetStreamMap: &streamMap}); err != nil {
		return response{}, err
	}
	return respondOK(replica.Read(h.store, func(s *raftstore.State) (api.StreamMap, error) { return s.StreamMap, nil }))
}
