package wire

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/testing/testmem"
)

func TestFrame_RefusesTooManyValuesBeforeDecoding(t *testing.T) {
	frame := Frame{KindControl, []byte(`{"losses":[` + strings.Repeat("{},", 600_000) + "{}]}")}
	testmem.AtMost(t, 1<<20, "a control message of 600,000 losses", func() {
		err := frame.Decode(func(ControlMessage) {})
		if !strings.Contains(fmt.Sprint(err), "over the limit of 65536 values") {
			t.Errorf("got %v", err)
		}
	})
}

func TestBatchReader_LimitsHandles(t *testing.T) {
	for _, c := range []struct {
		events, handles int
		expected        error
	}{
		{BatchBytes/MaxSubscriptions + 1, MaxSubscriptions, nil}, {1, MaxSubscriptions + 1, errBadBatch},
		{1000, MaxSubscriptions, errBadBatch},
	} {
		var batch BatchWriter
		batch.Reset("s")
		for range c.events {
			batch.Add(make([]Handle, c.handles), nil)
		}
		err := new(BatchReader).Read(batch.Frame(0, 0)[headerBytes:], func([]Handle, []byte) {})
		if !errors.Is(err, c.expected) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}

type hijackable struct {
	http.ResponseWriter
	conn net.Conn
}

func (h hijackable) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return h.conn, bufio.NewReadWriter(bufio.NewReader(h.conn), nil), nil
}

// acceptFrom runs Accept on what a peer sends.
func acceptFrom(send func(io.Writer)) (Hello, error) {
	local, remote := net.Pipe()
	defer local.Close()
	go func() { _, _ = io.Copy(io.Discard, remote) }()
	go send(remote)
	r := httptest.NewRequest(http.MethodGet, Path, nil)
	r.Header.Set("Upgrade", protocol)
	_, hello, err := Accept(hijackable{conn: local}, r)
	return hello, err
}

func TestDial_SenderHasLongerTimeoutThanConsumer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := httptest.NewTestServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if conn, _, err := Accept(w, r); err == nil {
				defer conn.Close()
				time.Sleep(handshakeTimeout + time.Second)
				_ = conn.Write(HelloResponse{}) // the consumer has disconnected
			}
		}))
		transport := server.Client().Transport.(*http.Transport)
		credentials := auth.Config{DialTCP: func(ctx context.Context, addr string) (net.Conn, error) {
			return transport.DialContext(ctx, "tcp", addr) // in memory
		}}
		_, _, err := Dial(t.Context(), credentials, "localhost:80", Hello{Consumer: &Subscription{}})
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the consumer got %v", err)
		}
		conn, _, err := Dial(t.Context(), credentials, "localhost:80", Hello{Sender: &Sender{}})
		if err != nil {
			t.Fatalf("the sender got %v", err)
		}
		conn.Close()
	})
}

func TestAccept_LimitsHelloSizeAndDuration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		worst := func(n int) string { return strings.Repeat("\x01", n) }
		name := worst(MaxNameBytes)
		longest := Hello{
			Consumer: &Subscription{name, name, worst(16 << 10), name, name, true},
			Filter:   FilterOptions{Filter: slices.Repeat([]string{name}, maxFilters)},
		}
		hello, err := acceptFrom(func(w io.Writer) { _, _ = w.Write(Append(nil, longest)) })
		if !reflect.DeepEqual(hello, longest) {
			t.Errorf("the longest hello gave %v", err)
		}
		_, err = acceptFrom(func(w io.Writer) { _, _ = w.Write([]byte{byte(KindHello), 0, 0, 16, 0}) })
		if !strings.Contains(fmt.Sprint(err), "over the limit") {
			t.Errorf("a hello of 1 MiB gave %v", err)
		}
		startTime := time.Now()
		_, err = acceptFrom(func(w io.Writer) {
			for _, b := range Append(nil, Hello{}) {
				_, _ = w.Write([]byte{b})
				time.Sleep(IdleTimeout / 3)
			}
		})
		if err == nil || time.Since(startTime) > IdleTimeout {
			t.Errorf("a hello sent byte by byte gave %v after %v", err, time.Since(startTime))
		}
		time.Sleep(time.Hour) // so that the peer ends
	})
}

// measureJSON is the naive twin of CheckJSONLimits. An empty object or list counts twice there.
func measureJSON(data []byte) (values, depth int) {
	in := json.NewDecoder(bytes.NewReader(data))
	in.UseNumber()
	var read func(level int)
	read = func(level int) {
		values++
		token, _ := in.Token()
		if open, ok := token.(json.Delim); ok {
			depth = max(depth, level)
			if !in.More() {
				values++
			}
			for in.More() {
				if open == '{' {
					_, _ = in.Token()
				}
				read(level + 1)
			}
			_, _ = in.Token()
		}
	}
	read(1)
	return values, depth
}

func FuzzCheckJSONLimits(f *testing.F) {
	for _, seed := range []string{
		`{"a,[":["\\",",\"{",{},[1,2]]}`, "1", strings.Repeat("[", 64) + strings.Repeat("]", 64),
		strings.Repeat("[", 65) + strings.Repeat("]", 65), `"\`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_ = CheckJSONLimits(data, 10)
		if !json.Valid(data) {
			return
		}
		values, depth := measureJSON(data)
		at, below := CheckJSONLimits(data, values), CheckJSONLimits(data, values-1)
		if (at != nil) != (depth > maxLevels) || below == nil {
			t.Errorf("%s has %d values and %d levels, and gave %v and %v", data, values, depth, at, below)
		}
	})
}

// checkRoundTrip starts from the second writing, since the first may turn an empty list into none.
func checkRoundTrip[M Message](t *testing.T, payload []byte) {
	var written [3][]byte
	for i := range written {
		err := (Frame{Payload: payload}).Decode(func(m M) { payload = Append(nil, m)[headerBytes:] })
		if err != nil && i > 0 {
			t.Fatalf("%s: %v", payload, err)
		}
		if err != nil {
			return
		}
		written[i] = payload
	}
	if !bytes.Equal(written[1], written[2]) {
		t.Errorf("%s came back as %s", written[1], written[2])
	}
}

func FuzzMessages(f *testing.F) {
	for _, m := range []Message{
		Hello{
			Publisher: &Publisher{App: "a"}, Consumer: &Subscription{Query: "q"}, Sender: &Sender{},
			Filter: FilterOptions{Filter: []string{"x"}},
		},
		ControlMessage{
			Losses: []Loss{{Reason: Late}}, Markers: []Span{{1, 2}}, Partitions: []Partition{{ID: 1}},
		}, Subscribe{Handle: 1}, Streams{Names: []string{"s"}},
	} {
		f.Add(Append(nil, m)[headerBytes:])
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		for _, check := range []func(*testing.T, []byte){
			checkRoundTrip[Hello], checkRoundTrip[HelloResponse], checkRoundTrip[Subscribe], checkRoundTrip[Heartbeat],
			checkRoundTrip[Loss], checkRoundTrip[Streams], checkRoundTrip[Hint], checkRoundTrip[ControlMessage],
			checkRoundTrip[Ack],
		} {
			check(t, payload)
		}
	})
}

func FuzzFilterOptions(f *testing.F) {
	f.Add("sample=0.05&filter=a,,b")
	f.Add("sampleMSec=1e9&sample=NaN")
	f.Fuzz(func(t *testing.T, query string) {
		params, _ := url.ParseQuery(query)
		options, err := ParseFilterOptions(params.Get)
		if err != nil {
			return
		}
		again, err := ParseFilterOptions(url.Values{"filter": {strings.Join(options.Filter, ",")}}.Get)
		if err != nil || !slices.Equal(again.Filter, options.Filter) || slices.Contains(options.Filter, "") ||
			options.Sample != 0 && (options.Sample < minSample || options.Sample > maxPeriod) {
			t.Errorf("%q gave %+v, and then %+v, %v", query, options, again, err)
		}
	})
}
