package broker

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

const sourceNameKey = "mantis.meta.sourceName"

// connectionFilter filters, labels and samples one connection's events, in that order.
type connectionFilter struct {
	substrings   [][]byte // that an event must all contain
	label        []byte   // a JSON member, or nil
	samplePeriod time.Duration

	mu sync.Mutex
	// sample is the last event so far of the period that ends at periodEnd, or empty.
	sample         []byte
	sampleMetadata wire.RowMetadata
	sampleStream   string
	periodEnd      time.Time
	encoder        encoder
	// flaggedWindow is the last window of which the connection has been sent a partial row or a marker.
	flaggedWindow wire.Span
}

// newConnectionFilter returns nil if options is zero and sourceName is empty.
func newConnectionFilter(options wire.FilterOptions, sourceName string) *connectionFilter {
	if len(options.Filter) == 0 && options.Sample == 0 && sourceName == "" {
		return nil
	}
	f := &connectionFilter{samplePeriod: options.Sample, periodEnd: time.Now().Add(options.Sample)}
	for _, substring := range options.Filter {
		f.substrings = append(f.substrings, []byte(substring))
	}
	if sourceName != "" {
		name, _ := json.Marshal(sourceName) // a string always encodes
		f.label = append([]byte(`"`+sourceNameKey+`":`), name...)
	}
	return f
}

// subscriptionIDSuffix keeps connections with different filters out of one subscription, where each would discard
// events that the other needs. f may be nil.
func (f *connectionFilter) subscriptionIDSuffix() string {
	if f == nil || len(f.substrings) == 0 {
		return ""
	}
	return fmt.Sprintf("/%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", f.substrings)))
}

// apply returns the event to send now, which may be in *buffer, or nil.
func (f *connectionFilter) apply(stream string, event []byte, metadata wire.RowMetadata, buffer *[]byte) []byte {
	for _, substring := range f.substrings {
		if !bytes.Contains(event, substring) {
			return nil
		}
	}
	if f.label != nil && bytes.HasPrefix(event, []byte("{")) && !wire.HasMember(event, `"`+sourceNameKey+`"`) {
		*buffer = wire.AppendMembers(append((*buffer)[:0], event...), f.label)
		event = *buffer
	}
	if f.samplePeriod == 0 {
		return event
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sample = append(f.sample[:0], event...)
	f.sampleMetadata, f.sampleStream = metadata, stream
	return nil
}

// needsMarker records whether a row is sent, and reports whether its window's marker must be sent instead. Rows
// with no time window share one marker in each batch, and hasWindowlessMarker is set once the batch has it.
func (f *connectionFilter) needsMarker(metadata wire.RowMetadata, isSent, hasWindowlessMarker bool) bool {
	if !metadata.Partial {
		return false
	}
	if metadata.Window == (wire.Span{}) {
		return !isSent && !hasWindowlessMarker
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	wasFlagged := f.flaggedWindow == metadata.Window
	f.flaggedWindow = metadata.Window
	return !isSent && !wasFlagged
}

// flushSample delivers the sample of a period that has ended, or with isFinal of the current period. It returns the
// delay until the next call is due.
func (c *consumer) flushSample(isFinal bool) time.Duration {
	f := c.filter
	if f == nil || f.samplePeriod == 0 {
		return wire.IdleInterval
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	overdue := time.Since(f.periodEnd)
	if overdue < 0 && !isFinal {
		return -overdue
	}
	if len(f.sample) > 0 {
		c.sub.stats.add(&wire.StatsDelta{SampledOut: -1}) // the dispatcher counted it when apply returned nil
		f.encoder.reset(c.format, f.sampleStream)
		if !f.encoder.add(f.sample, f.sampleMetadata) {
			c.reportLoss(wire.Loss{Reason: wire.InvalidEvent, Count: 1, Matched: true, From: c.broker.clock.now()})
		}
		c.deliver(c.broker.ctx, &f.encoder, false)
	}
	f.sample = f.sample[:0]
	f.periodEnd = f.periodEnd.Add(overdue.Truncate(f.samplePeriod) + f.samplePeriod)
	return time.Until(f.periodEnd)
}
