package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/authority"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workload"
)

// security is what the two ends of a fixture prove themselves with. The zero value is none.
type security struct {
	worker, client auth.Config
	ca             string
}

func newSecurity(jobID string) security {
	dir := must(os.MkdirTemp("", "mantid-bench"))
	defer os.RemoveAll(dir)
	must(authority.Init(dir, authority.Options{}, time.Now()))
	material := must(authority.Open(filepath.Join(dir, authority.MasterDir), slog.Default()))()
	chain, key, err := material.Issuer.IssueWorker(
		auth.Caller{Role: auth.Worker, Name: jobID, Builtin: api.PublishSourceArtifact}, time.Now())
	check(err)
	own := must(auth.ParseCertificates(material.CA, append(chain, key...)))
	return security{
		auth.Config{Certificates: func() *auth.Certificates { return own }},
		must(auth.ForClient(auth.NewSecret(), string(material.CA))),
		string(material.CA),
	}
}

// guard admits the client's token, as a worker would.
func (s security) guard(h http.Handler) http.Handler {
	var keyring auth.Keyring
	keyring.Set([]auth.Token{{SHA256: auth.Hash(s.client.Token), Role: auth.Admin}})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r, done, err := auth.Authorize(r, auth.Anyone,
			func(_ context.Context, hash string) (auth.Caller, context.Context, error) { return keyring.Find(hash) })
		defer done()
		if err != nil {
			wire.WriteAuthError(w, err)
			return
		}
		h.ServeHTTP(w, r)
	})
}

// measureTLS takes turns between plain and secured runs, so that both meet the same drift of the machine.
func (b *bench) measureTLS() {
	const rounds = 5
	b.printTable(
		fmt.Sprintf("TLS and tokens on both hops: medians of %d turns of %v, with no loss", rounds, b.hold/rounds), "Load",
		"Plain, events/s", "Secured", "Ratio", "CPU an event, plain", "Secured")
	events, secured := workload.Events(b.seed, workloadEvents), newSecurity(rigJob)
	for _, load := range []struct {
		name    string
		queries []string
	}{{"The first 20 queries", workload.Queries(b.seed, 20)}, {"Three fields of every event", []string{"select path, status, latencyMs"}}, {"`select *`", []string{"select *"}}} {
		var rates, cpus [2][]float64
		var ratios []float64
		for round := range rounds {
			for i, with := range []security{{}, secured} {
				r := newFixtureWith(with)
				f, subscriber := newCountingFlow(func([]byte) {})
				var stops []func()
				for _, q := range load.queries {
					stops = append(stops, r.startQuery(q, subscriber))
				}
				if len(load.queries) > 1 {
					f = flow{done: func() int { return int(r.Stats().Evaluated) }}
				}
				rate, cpu := f.run(b.hold/rounds, inFlight, events, func(e []byte) { r.Publish(e) })
				for _, stop := range stops {
					stop()
				}
				r.close()
				rates[i], cpus[i] = append(rates[i], rate), append(cpus[i], cpu)
			}
			ratios = append(ratios, rates[1][round]/rates[0][round])
		}
		median := func(values []float64) float64 { return quantile(values, 0.5) }
		b.printRow("%s | %.0f | %.0f | %.2f | %.0f ns | %.0f ns", load.name, median(rates[0]), median(rates[1]),
			median(ratios), median(cpus[0]), median(cpus[1]))
	}
}
