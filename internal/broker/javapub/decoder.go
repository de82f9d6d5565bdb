package javapub

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"slices"

	"github.com/klauspost/compress/gzip"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
	"github.com/mantid-io/mantid/mql/inspect"
)

// decoder parses posts into events for a receiver. It reuses its buffers from post to post.
type decoder struct {
	receiver                    *broker.PostReceiver
	envelopeReader, eventReader *inspect.Reader
	libraryKeys                 []string
	gzipReader                  gzip.Reader

	body             bytes.Buffer
	key, data, event []byte
	ids              [][]byte
}

func newDecoder(receiver *broker.PostReceiver) *decoder {
	return &decoder{
		receiver: receiver, envelopeReader: inspect.NewReader(), eventReader: inspect.NewReader(),
		libraryKeys: mql.MantisKeys(),
	}
}

// decode delivers the events of a post, unless its body is malformed or inflates to more than maxBytes.
func (d *decoder) decode(pages [][]byte, isGzipped bool, maxBytes int) *rejection {
	if err := d.inflate(pages, isGzipped, maxBytes); err != nil {
		return rejectAsInvalid(http.StatusBadRequest, "a post is not gzip, as it claims: %w", err)
	}
	if d.body.Len() > maxBytes {
		return rejectAsTooLarge(maxBytes)
	}
	envelope, err := d.envelopeReader.Object(d.body.Bytes())
	if err != nil {
		return rejectAsInvalid(http.StatusBadRequest, `a post must be {"eventList": [{"data": …}]}: %w`, err)
	}
	d.receiver.Begin()
	defer d.receiver.End()
	for key, list := range envelope.Members() {
		if name := key.Text(&d.key); (string(name) == "eventList" || string(name) == "events") && list.IsList() {
			for _, item := range list.Members() {
				d.writeEvent(d.extractData(item))
			}
			return nil
		}
	}
	d.writeEvent(envelope) // as in Mantis, a body that is not an envelope is one event
	return nil
}

// inflate fills d.body, and stops one byte past maxBytes.
func (d *decoder) inflate(pages [][]byte, isGzipped bool, maxBytes int) error {
	var body io.Reader = new(net.Buffers(slices.Clone(pages)))
	if isGzipped {
		if err := d.gzipReader.Reset(body); err != nil {
			return err
		}
		body = &d.gzipReader
	}
	d.body.Reset()
	_, err := d.body.ReadFrom(io.LimitReader(body, int64(maxBytes)+1))
	return err
}

// extractData returns the JSON that an item of an envelope holds inside its string member "data".
func (d *decoder) extractData(item inspect.Raw) []byte {
	for key, value := range item.Members() {
		if string(key.Text(&d.key)) == "data" {
			return value.Text(&d.data)
		}
	}
	return nil
}

// writeEvent separates the application's fields from the library's, so that no consumer sees another's query id.
func (d *decoder) writeEvent(data []byte) {
	object, err := d.eventReader.Object(data)
	if err != nil {
		d.receiver.CountUnreadable()
		return
	}
	d.event = append(d.event[:0], '{')
	d.ids = d.ids[:0]
	for key, value := range object.Members() {
		switch name := key.Text(&d.key); {
		case string(name) == "matched-clients":
			d.readIDs(value)
		case !slices.ContainsFunc(d.libraryKeys, func(libraryKey string) bool { return libraryKey == string(name) }):
			if len(d.event) > len("{") {
				d.event = append(d.event, ',')
			}
			d.event = append(append(append(d.event, key...), ':'), value...)
			if value == nil {
				d.event = append(d.event, "null"...)
			}
		}
	}
	d.event = append(d.event, '}')
	d.receiver.Write(d.ids, d.event)
}

func (d *decoder) readIDs(list inspect.Raw) {
	for _, id := range list.Members() {
		if len(d.ids) == wire.MaxSubscriptions {
			return
		}
		var unescaped []byte
		d.ids = append(d.ids, id.Text(&unescaped))
	}
}
