package publish_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/mantid-io/mantid/publish"
)

func Example() {
	p, err := publish.New(publish.Config{App: "checkout", Mask: []string{"card.number"}})
	if err != nil {
		log.Fatal(err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = p.Close(ctx)
	}()

	// select * where total > 100
	p.Publish([]byte(`{"order":17,"total":120}`))

	// select sku from stock where left == 0
	stock := p.Stream("stock")
	stock.PublishValue(map[string]any{"sku": "A-7", "left": 0})

	// select msg from logEventStream where level == "ERROR"
	logHandler := p.Stream(publish.LogStream).LogHandler(nil)
	slog.SetDefault(slog.New(slog.NewMultiHandler(slog.NewTextHandler(os.Stderr, nil), logHandler)))

	// select route, p99(latencyMs) from requestEventStream window 10s group by route
	http.Handle("/", p.Stream(publish.RequestStream).Middleware(http.NotFoundHandler()))
}

// Until a query reads a stream, its events are skipped before they are encoded.
func ExampleStream_PublishValue() {
	p, err := publish.New(publish.Config{App: "checkout", NoDiscovery: true})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close(context.Background())

	type item struct {
		SKU string `json:"sku"`
	}
	stock := p.Stream("stock")
	fmt.Println(stock.Active(), stock.PublishValue(item{"A-7"}) == publish.Skipped)
	// Output: false true
}
