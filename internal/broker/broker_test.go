package broker_test

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestSSE_RefusesInvalidParameters(t *testing.T) {
	w := testplane.NewDirectory().StartWorker(t, broker.Config{})
	for expected, params := range map[string][]string{
		"column 19":                               {"criterion", "select * where a >"},
		"criterion is missing":                    {"clientId", "c"},
		"limit of 16384":                          {"criterion", "select " + strings.Repeat("a", 17_000)},
		"limit of 256":                            {"criterion", "select *", "clientId", strings.Repeat("c", 257)},
		"parameter sampleMSec":                    {"criterion", "select *", "sampleMSec", "49"},
		"parameter sample ":                       {"criterion", "select *", "sample", "soon"},
		"parameter filter":                        {"criterion", "select *", "filter", strings.Repeat("a,", 17)},
		"parameter slotId":                        {"criterion", "select *", "slotId", strings.Repeat("s", 257)},
		"parameter enablePings":                   {"criterion", "select *", "enablePings", "yes"},
		"parameter heartbeatSec":                  {"criterion", "select *", "heartbeatSec", "0"},
		"parameter enableMetaMessages":            {"criterion", "select *", "enableMetaMessages", "2"},
		"parameter metaMessagesSec":               {"criterion", "select *", "metaMessagesSec", "1"},
		"parameter mantis.meta.sourceName":        {"criterion", "select *", "mantis.meta.sourceName", "Edge"},
		"parameter mantis.EnableCompressedBinary": {"criterion", "select *", "mantis.EnableCompressedBinary", "gzip"},
		"parameter mantis.CompressionDelimiter": {
			"criterion", "select *", "mantis.CompressionDelimiter", strings.Repeat("|", 65),
		},
	} {
		reply := testplane.Open(t, "http://"+w.Addr+"/", params...)
		if body, _ := io.ReadAll(reply.Body); reply.StatusCode != http.StatusBadRequest ||
			!strings.Contains(string(body), expected) {
			t.Errorf("got %d %.200s, expected %s", reply.StatusCode, body, expected)
		}
	}
	if n := w.Metric("subscriptions"); n != 0 {
		t.Errorf("there are %d subscriptions", n)
	}
}

func TestBroker_LimitsSubscriptionsPerStream(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		w := testplane.NewDirectory().StartWorker(t, broker.Config{})
		subscribe := func(id int, query string) error {
			_, err := w.Dial(wire.Hello{Consumer: &wire.Subscription{ID: strconv.Itoa(id), Query: query}})
			return err
		}
		for i := range wire.MaxSubscriptions {
			w.Subscribe("select *", "subscriptionId", strconv.Itoa(i))
		}
		if err := subscribe(-1, "select *"); err == nil || !strings.Contains(err.Error(), "2000 subscriptions, the limit") {
			t.Errorf("one more gave %v", err)
		}
		if err := subscribe(-1, "select * from another"); err != nil {
			t.Errorf("another stream gave %v", err)
		}
	})
}

func TestBroker_ReportsStalledAndDisconnectedPublishers(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		w := testplane.NewDirectory().StartWorker(t, broker.Config{})
		conn, err := w.Dial(wire.Hello{Publisher: &wire.Publisher{App: "shop", Instance: "i\ndata: 1"}})
		if err != nil {
			t.Fatal(err)
		}
		sink := w.Subscribe("select *")
		for _, expected := range []string{"has not confirmed the query", "connection broke"} {
			if line, _ := sink.Line(); !strings.HasPrefix(line, ": events may be missing") ||
				!strings.Contains(line, expected) || !strings.Contains(line, "shop on i") {
				t.Errorf("got %q, expected %s", line, expected)
			}
			conn.Close()
		}
	})
}
