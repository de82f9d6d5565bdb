// Command app is the soak's long-lived application. It publishes 200 events a
// second, and serves its own /metrics at the address that it is given.
package main

import (
	"fmt"
	"log"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/publish"
	"github.com/mantid-io/mantid/publish/promstats"
)

func main() {
	p, err := publish.New(publish.Config{App: "steady"})
	if err != nil {
		log.Fatal(err)
	}
	prometheus.MustRegister(promstats.New(p))
	var loopback auth.Config
	l, err := loopback.Listen(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(loopback.Server(promhttp.Handler()).Serve(l)) }()
	n := 0
	for range time.Tick(20 * time.Millisecond) {
		for range 4 {
			n++
			p.Publish(fmt.Appendf(nil, `{"n":%d,"user":"u%d","status":%d,"ms":%d}`, n, n, 200+100*(n%4), n%997))
		}
	}
}
