package broker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
)

func TestBroker_WaitsUntilAPeerHasItsClients(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		directory := testplane.NewDirectory()
		stopping := directory.StartWorker(t, broker.Config{})
		connect := func(w *testplane.Worker, hello wire.Hello) {
			_, err := w.Dial(hello)
			testcluster.Must(t, err)
		}
		publisher := wire.Hello{Publisher: &wire.Publisher{App: "shop", Instance: "a", ID: "1"}}
		consumer := wire.Hello{Consumer: &wire.Subscription{ID: "0", Query: "select *"}}
		connect(stopping, publisher)
		connect(stopping, consumer)
		measureWait := func() time.Duration {
			startTime := time.Now()
			stopping.WaitForSuccessor(t.Context(), directory, testplane.Credentials, stopping.Addr)
			return time.Since(startTime)
		}
		if duration := measureWait(); duration > 0 {
			t.Errorf("a worker with no peer waited for %v", duration)
		}

		successor := directory.StartWorker(t, broker.Config{})
		durations := make(chan time.Duration, 1)
		go func() { durations <- measureWait() }()
		for _, hello := range []wire.Hello{consumer, publisher} {
			time.Sleep(time.Second)
			synctest.Wait()
			connect(successor, hello)
		}
		if duration := <-durations; duration < 2*time.Second || duration > 2200*time.Millisecond {
			t.Errorf("the peer had all clients after 2s, and the worker waited for %v", duration)
		}
	})
}
