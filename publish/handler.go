package publish

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/wire"
)

// HandlerPath is where jobs expect [Publisher.Handler] to be mounted.
const HandlerPath = wire.Path

const maxCollectors = 256

// Handler accepts subscriptions directly from the workers of jobs whose source is this server, with no Source Job in
// between. Mount it at [HandlerPath]. It serves only jobs that present token, a random text of your own that they get
// as their parameter servers.token. With an empty token it serves nobody. Jobs on other machines connect only to a
// server that has TLS.
//
// A job has one connection at a time. Its newer one evicts the older between two events, so a job that changes size
// gets each event once.
func (p *Publisher) Handler(token string) http.Handler {
	return auth.RequireToken(strings.TrimSpace(token), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, hello, err := wire.Accept(w, r)
		if err != nil {
			return
		}
		defer conn.Close()
		s := newSession(p, conn)
		s.collector = hello.Collector
		if refusal := p.registry.addCollector(s, hello); refusal != nil {
			_ = conn.Write(refusal) // the connection closes either way
			return
		}
		_ = s.run(p.ctx, func() {}) // its losses are in the counters
	}))
}

// addCollector adds a session that a job's worker has opened with hello, and queues the response.
func (r *registry) addCollector(s *session, hello wire.Hello) *wire.Refusal {
	if s.collector == nil {
		return &wire.Refusal{Status: http.StatusMisdirectedRequest, Reason: "this is an application, not a worker"}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	response := wire.HelloResponse{
		Cluster: hello.Cluster, JobID: hello.JobID, Time: time.Now().UnixMilli(), HasExpressions: true,
	}
	collectorCount := 0
	for other := range r.sessions {
		if other.collector != nil {
			collectorCount++
		}
		if !s.conflictsWith(other) {
			continue
		}
		if other.collector.Epoch > s.collector.Epoch {
			return &wire.Refusal{Status: http.StatusConflict, Reason: "a later worker of this job has taken over"}
		}
		response.Evicts = response.Evicts || other.advertised.isSynced
	}
	if r.isClosed || collectorCount >= maxCollectors {
		reason := fmt.Sprintf("this application is closing, or has %d jobs connected, the limit", maxCollectors)
		return &wire.Refusal{Status: http.StatusServiceUnavailable, Reason: reason}
	}
	s.sendMessage(response)
	r.addSessionLocked(s)
	return nil
}

// conflictsWith reports whether other is another active connection of the same job. The caller holds the registry's
// lock.
func (s *session) conflictsWith(other *session) bool {
	isSameJob := s.collector != nil && other.collector != nil && other.collector.UID == s.collector.UID
	return other != s && isSameJob && !other.isDraining
}

// evictConflicting drains the older connections of the job of s. It is called, under r.mu, together with the sync of
// the subscriptions of s, so that one routing table both adds s and removes the others.
func (r *registry) evictConflicting(s *session) {
	for other := range r.sessions {
		if !s.isDraining && s.conflictsWith(other) && other.advertised.isSynced &&
			other.collector.Epoch <= s.collector.Epoch {
			other.isDraining = true
		}
	}
}
