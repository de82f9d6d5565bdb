package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/coder/websocket"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/wire"
)

// measureFraming shows why batches travel in frames of their own and not in WebSocket messages.
func (b *bench) measureFraming() {
	b.printTable("Carrying full batches over loopback", "Framing", "CPU for 594 bytes")
	const batches = 20_000
	ctx := context.Background()
	var batch wire.BatchWriter
	batch.Reset("s")
	batch.Add(nil, make([]byte, wire.BatchBytes))
	frame, never := batch.Frame(0, 0), func() time.Duration { return time.Hour }
	measure := func(name string, serve http.HandlerFunc, send func(addr string)) {
		server := httptest.NewServer(serve)
		defer server.Close()
		cpu := cpuTime()
		send(server.Listener.Addr().String())
		b.printRow("%s | %.0f ns", name, float64(cpuTime()-cpu)/batches/float64(len(frame))*594)
	}

	measure("WebSocket", func(w http.ResponseWriter, r *http.Request) {
		conn, buf := must(websocket.Accept(w, r, nil)), make([]byte, len(frame)+1)
		conn.SetReadLimit(-1)
		for _, message, err := conn.Reader(ctx); err == nil; _, message, err = conn.Reader(ctx) {
			n, _ := io.ReadFull(message, buf)
			require(n == len(frame), "a message was cut")
		}
	}, func(addr string) {
		conn, _, err := websocket.Dial(ctx, "ws://"+addr, nil) //nolint:bodyclose // the library closes it
		check(err)
		for range batches {
			check(conn.Write(ctx, websocket.MessageBinary, frame))
		}
		check(conn.Close(websocket.StatusNormalClosure, ""))
	})

	measure("Mantid's frames", func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := wire.Accept(w, r)
		check(err)
		check(conn.Write(wire.HelloResponse{}))
		out := wire.NewQueue(nil)
		check(conn.Run(ctx, wire.Handler{Out: out, Tick: never, Receive: func(f wire.Frame) error {
			if f.Kind == wire.KindClose {
				out.Close()
			}
			return nil
		}}))
	}, func(addr string) {
		conn, _, err := wire.Dial(ctx, auth.Config{}, addr, wire.Hello{})
		check(err)
		out := wire.NewQueue(nil)
		go func() {
			defer out.Close()
			for range batches {
				out.WaitToPut(ctx, func() bool { return out.Put(2<<20, frame, nil) })
			}
		}()
		check(conn.Run(ctx, wire.Handler{Out: out, Tick: never, Receive: func(wire.Frame) error { return nil }}))
	})
}
