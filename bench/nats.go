package main

import (
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// startNATS runs core NATS the same way: a publisher, a server and a
// subscriber in this process, over loopback TCP, with default settings.
func startNATS(onEvent rowFunc) (send func([]byte), stop func()) {
	s := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true}))
	s.Start()
	require(s.ReadyForConnections(10*time.Second), "NATS did not start")
	subscriber, publisher := must(nats.Connect(s.ClientURL())), must(nats.Connect(s.ClientURL()))
	sub := must(subscriber.Subscribe("events", func(m *nats.Msg) { onEvent(m.Data) }))
	check(subscriber.Flush())
	return func(event []byte) { check(publisher.Publish("events", event)) }, func() {
		require(must(sub.Dropped()) == 0, "NATS dropped events")
		publisher.Close()
		subscriber.Close()
		s.Shutdown()
		s.WaitForShutdown()
	}
}
