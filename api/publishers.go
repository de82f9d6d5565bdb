package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"
)

// Publisher is an application's process that is connected to a Source Job.
type Publisher struct {
	// ID is random, and new at each start.
	ID       string   `json:"id"`
	App      string   `json:"app"`
	Instance string   `json:"instance"`
	Streams  []string `json:"streams"`
	// Polls marks Mantis's Java library, which does not say what streams it has.
	Polls bool `json:"polls,omitempty"`
}

// Publishers returns those of every Source Job in the stream map.
func (c *Client) Publishers(ctx context.Context) ([]Publisher, error) {
	return c.call[[]Publisher](ctx, http.MethodGet, "/api/v1/publishers", nil)
}

// Stream is one of an application's, and the instances that publish it. Its Name is
// empty for those that have named none: they are new, or use Mantis's Java library.
type Stream struct {
	App, Name string
	Instances []string
}

// ListStreams returns some publishers' streams, by application and name.
func ListStreams(publishers []Publisher) (streams []Stream) {
	at := map[[2]string]int{}
	for _, p := range publishers {
		names := p.Streams
		if len(names) == 0 {
			names = []string{""}
		}
		for _, name := range names {
			i, known := at[[2]string{p.App, name}]
			if !known {
				i, streams = len(streams), append(streams, Stream{App: p.App, Name: name})
			}
			at[[2]string{p.App, name}], streams[i].Instances = i, append(streams[i].Instances, p.Instance)
		}
	}
	slices.SortFunc(streams, func(a, b Stream) int {
		return cmp.Or(cmp.Compare(a.App, b.App), cmp.Compare(a.Name, b.Name))
	})
	return streams
}
