//go:build integration

package console

import (
	"encoding/json"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/workload"
	"github.com/mantid-io/mantid/publish"
)

const hostile = `</td><img src=x onerror=alert(1)><marquee>&amp;{{.}}`

// startApplication publishes requests at a rate, and beside them events of the stream "notes" that have hostile text.
func startApplication(t testing.TB, in *testcluster.Installation, perSecond int) {
	p, err := publish.New(
		publish.Config{
			App:       "shop",
			Discovery: in.Client,
			Token:     in.Token(),
			CACert:    in.CA(),
			Budget:    publish.NoBudget,
			Log:       slog.New(slog.DiscardHandler),
		},
	)
	testcluster.Must(t, err)
	note, _ := json.Marshal(map[string]any{hostile: hostile, "id": json.Number("12345678901234567891")})
	events, notes, startTime := workload.Events(1, 5000), p.Stream("notes"), time.Now()
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		defer p.Close(t.Context())
		for sent, tick := 0, time.Tick(20*time.Millisecond); t.Context().Err() == nil; <-tick {
			for notes.Publish(note); sent < int(time.Since(startTime).Seconds()*float64(perSecond)); sent++ {
				p.Publish(events[sent%len(events)])
			}
		}
	})
}

func (b *browser) signIn(token string) {
	b.t.Helper()
	b.fill("[name=token]", token)
	b.sendKeys(kb.Enter)
}
