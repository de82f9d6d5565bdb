package master

import (
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/mantid-io/mantid/internal/connlimit"
	"github.com/mantid-io/mantid/master/internal/loop"
)

// DefaultMaxConnections takes about 270 MB when it is reached.
const DefaultMaxConnections = 10_000

func registerConnectionMetrics(metrics prometheus.Registerer, limiter *connlimit.Limiter) {
	factory := promauto.With(metrics)
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "mantid_master_connections", Help: "Open connections to the API.",
	}, func() float64 { return float64(limiter.OpenCount()) })
	factory.NewCounterFunc(prometheus.CounterOpts{
		Name: "mantid_master_connections_dropped_total", Help: "Connections that were closed at --max-connections.",
	}, func() float64 { return float64(limiter.ClosedCount()) })
}

// logDroppedConnections periodically logs how many connections limiter has closed, until ctx ends.
func logDroppedConnections(ctx context.Context, limiter *connlimit.Limiter, log *slog.Logger) {
	var loggedCount int64
	for ctx.Err() == nil {
		if closedCount := limiter.ClosedCount(); closedCount > loggedCount {
			log.Warn("connections were closed at the cap; find the client that leaks them, or raise --max-connections",
				"count", closedCount-loggedCount)
			loggedCount = closedCount
		}
		loop.Sleep(ctx, loop.RepairInterval, nil)
	}
}
