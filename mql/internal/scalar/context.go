package scalar

import (
	"bytes"
	"encoding/json/jsontext"
	"strconv"

	"github.com/mantid-io/mantid/mql/internal/pattern"
	"github.com/mantid-io/mantid/mql/internal/value"
)

const (
	// MaxResultBytes bounds one result. It is the limit on an event.
	MaxResultBytes = 1 << 20
	// MaxArenaBytes bounds all the results between two calls of [Context.Release].
	MaxArenaBytes = 16 << 20
	// maxRetainedBytes bounds the buffers that are kept for the next event.
	maxRetainedBytes = 256 << 10
)

// Context holds the results of functions, and what they read besides their arguments. It belongs to one goroutine.
type Context struct {
	// Now is the value of now(), and the clock of rate samples, in Unix milliseconds.
	Now int64
	// Deadline is set while a query that may be expensive is evaluated.
	Deadline pattern.Deadline
	// IsOverLimit is set when a result is null only because it was too large. The caller must then report a loss.
	IsOverLimit bool

	arena []byte
	// These buffers are valid within one function.
	scratch  []byte
	comparer value.Comparer
	match    [2]int
}

// Release invalidates all results.
func (c *Context) Release() {
	c.arena, c.IsOverLimit = c.arena[:0], false
	if cap(c.arena)+cap(c.scratch) > maxRetainedBytes {
		c.arena, c.scratch = nil, nil
	}
}

// UsedBytes returns the size of the results since Release.
func (c *Context) UsedBytes() int { return len(c.arena) }

// HasExpired reports whether the evaluation is to be abandoned.
func (c *Context) HasExpired() bool { return c.Deadline != nil && c.Deadline.Expired() }

// commit adopts arena, which is c.arena with one more result, and returns that result.
func (c *Context) commit(arena []byte) value.Value {
	start := len(c.arena)
	if len(arena)-start > MaxResultBytes || len(arena) > MaxArenaBytes {
		return c.failOverLimit()
	}
	c.arena = arena
	return arena[start:len(arena):len(arena)]
}

func (c *Context) failOverLimit() value.Value {
	c.IsOverLimit = true
	return nil
}

// Unquote returns the characters of the string v, which are valid until Release.
func (c *Context) Unquote(v value.Value) []byte {
	text := v[1 : len(v)-1]
	if bytes.IndexByte(text, '\\') < 0 {
		return text
	}
	return c.commit(append(c.arena, v.Unquote(&c.scratch)...))
}

// newString returns text as a JSON string, with U+FFFD for invalid bytes.
func (c *Context) newString(text []byte) value.Value {
	if len(text) > MaxResultBytes {
		return c.failOverLimit()
	}
	arena, _ := jsontext.AppendQuote(c.arena, text) // the only error is for invalid bytes
	return c.commit(arena)
}

// newScratchString is newString for a text that was appended to c.scratch[:0].
func (c *Context) newScratchString(text []byte) value.Value {
	c.scratch = text
	return c.newString(text)
}

func (c *Context) newInteger(n int64) value.Value { return c.commit(strconv.AppendInt(c.arena, n, 10)) }

// FormatNumber returns n as JSON.
func (c *Context) FormatNumber(n Number) value.Value {
	switch n.kind {
	case nullKind:
		return nil
	case integerKind:
		return c.newInteger(n.integer)
	case wideKind:
		return c.commit(n.wide.Append(c.arena, 10))
	}
	return c.commit(value.AppendFloat(c.arena, n.Float))
}

// ParseNumber returns the number that v is, or that the string v holds. For any other value it returns null.
func (c *Context) ParseNumber(v value.Value) Number {
	v = v.AsNumber(&c.scratch)
	if v == nil {
		return Number{}
	}
	return ParseNumber(v)
}
