// Package testplane runs Source Job workers inside a test, which controls what discovery returns. They listen on
// loopback, or under [RunWithFakeClock] in memory.
package testplane

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/wire"
)

// Context returns a context that ends with the test, or after three minutes.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// Serve serves h on a free port until the test ends, and returns its address.
func Serve(t testing.TB, h http.Handler) string {
	listener := listen(t)
	server := auth.Config{}.Server(h)
	var wg sync.WaitGroup
	wg.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		server.Close()
		wg.Wait()
	})
	return listener.Addr().String()
}

// Worker is a Source Job worker.
type Worker struct {
	*broker.Broker
	api.Endpoint
	t testing.TB
}

// StartWorker starts and lists a worker. By default it is of the default cluster's first job.
func (d *Directory) StartWorker(t testing.TB, cfg broker.Config) *Worker {
	if cfg.Cluster == "" {
		cfg.Cluster = api.DefaultSourceCluster
	}
	cfg.JobID = cfg.Cluster + "-1"
	w := &Worker{Broker: broker.New(cfg), t: t}
	w.Endpoint = api.Endpoint{Addr: Serve(t, w.Broker), Cluster: cfg.Cluster, JobID: cfg.JobID, Stage: 1}
	t.Cleanup(w.Kill)
	d.List(w.Endpoint)
	return w
}

// Kill closes the worker's connections, and makes it refuse new ones.
func (w *Worker) Kill() {
	w.Abort()
	_ = w.Drain(context.Background())
}

// Dial connects to the worker on the wire protocol, until the test ends. It sets the cluster and job of hello.
func (w *Worker) Dial(hello wire.Hello) (*wire.Conn, error) {
	hello.Cluster, hello.JobID = w.Cluster, w.JobID
	conn, _, err := wire.Dial(w.t.Context(), Credentials, w.Addr, hello)
	if err == nil {
		w.t.Cleanup(conn.Close)
	}
	return conn, err
}

// Metric returns the sum of a mantid_source_* metric.
func (w *Worker) Metric(name string) (sum int) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(w.Broker)
	families, err := registry.Gather()
	if err != nil {
		w.t.Fatal(err)
	}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == "mantid_source_"+name {
				sum += int(m.GetCounter().GetValue() + m.GetGauge().GetValue())
			}
		}
	}
	return sum
}

// Subscribe connects to the worker over SSE. params holds further parameters, each followed by its value.
func (w *Worker) Subscribe(query string, params ...string) *Stream {
	return Open(w.t, "http://"+w.Addr+"/", append(params, "criterion", query)...)
}
