package javapub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/wire"
)

// defaultMaxSubscriptions is the default of the library's max.subscriptions.per.stream.default.
const defaultMaxSubscriptions = "20"

type pollResponse struct {
	Subscriptions []subscription `json:"subscriptionList"`
}

type subscription struct {
	ID     string   `json:"subscriptionId"`
	Query  string   `json:"query"`
	Params struct{} `json:"additionalParams"`
}

// servePoll ignores the parameter jobId, so that a publisher with a stale list of workers still gets its queries.
func (s *Server) servePoll(w http.ResponseWriter, r *http.Request) {
	params := r.URL.Query()
	app, instance := params.Get("app"), params.Get("instance")
	maxSubscriptions, err := strconv.Atoi(cmp.Or(params.Get("maxSubscriptions"), defaultMaxSubscriptions))
	if err != nil || maxSubscriptions < 1 {
		const message = "parameter maxSubscriptions must be a number from 1 up: give the library's limit for one stream"
		http.Error(w, message, http.StatusBadRequest)
		return
	}
	if max(len(app), len(instance)) > wire.MaxNameBytes {
		message := fmt.Sprintf("parameter app or instance is over the limit of %d bytes", wire.MaxNameBytes)
		http.Error(w, message, http.StatusBadRequest)
		return
	}
	host, _, _ := net.SplitHostPort(r.RemoteAddr) // serveRequest set it from the connection
	// The broker retains the names, which must not retain the whole request line.
	queries := s.polling.Poll(broker.Poller{
		App: strings.Clone(app), Instance: strings.Clone(instance), Host: host, MaxSubscriptions: maxSubscriptions,
	})
	response := pollResponse{Subscriptions: make([]subscription, len(queries))}
	for i, query := range queries {
		response.Subscriptions[i] = subscription{ID: query.ID, Query: query.Query}
	}
	w.Header().Set("Content-Type", "application/json")
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(response) // strings always encode, and w is in memory
}
