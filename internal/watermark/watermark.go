// Package watermark combines the watermarks of several inputs into one. A watermark is a time, in Unix milliseconds,
// before which an input will deliver no further event.
package watermark

import "math"

// Combiner computes the minimum watermark of the inputs added to it. The zero value has no input.
type Combiner[Input any] struct {
	hasInput bool
	minimum  int64
	slowest  Input
}

// Add includes the current watermark of input.
func (c *Combiner[Input]) Add(input Input, watermark int64) {
	if !c.hasInput || watermark < c.minimum {
		*c = Combiner[Input]{hasInput: true, minimum: watermark, slowest: input}
	}
}

// HasInput reports whether any input has been added.
func (c Combiner[Input]) HasInput() bool { return c.hasInput }

// Min returns the minimum watermark, or math.MaxInt64 if there is no input.
func (c Combiner[Input]) Min() int64 {
	if !c.hasInput {
		return math.MaxInt64
	}
	return c.minimum
}

// Slowest returns the first input that has the minimum watermark.
func (c Combiner[Input]) Slowest() Input { return c.slowest }

// MinWithin returns the minimum watermark, clamped to the range from now-maxLagMillis to now, so that a stalled input
// cannot keep windows open indefinitely. isStalled reports that the result is ahead of the slowest input: the windows
// that it closes may lack that input's events.
func (c Combiner[Input]) MinWithin(now, maxLagMillis int64) (watermark int64, isStalled bool) {
	if oldest := now - maxLagMillis; c.Min() < oldest {
		return oldest, true
	}
	return min(c.Min(), now), false
}
