package autoscaler

import "math"

const (
	burstWindowSeconds = 1800.0
	// Demand is bursty once burstyFraction of it has arrived too suddenly for workers to start. The stage is then sized
	// at burstSigmas standard deviations above the mean demand, and does not follow it.
	burstyFraction = 0.3
	burstSigmas    = 2.0
	// reserveThreshold is the fraction of time with demand above the forecast from which capacity is reserved.
	reserveThreshold = 0.04
)

// burstDetector measures how much of the demand exceeded its forecast.
type burstDetector struct {
	// forecasts is a ring buffer, whose oldest entry is at nextIndex.
	forecasts [64]float64
	nextIndex int
	// The means are over windowSeconds. meanExcess is of the demand above the forecast, and meanGrowth of the forecast
	// rise, in events/s per second.
	windowSeconds                            float64
	mean, meanSquare, meanExcess, meanGrowth float64
	// excessSeconds is a decaying sum of the time in which demand exceeded the forecast.
	excessSeconds float64
}

// add takes the current demand, and its forecast for leadSeconds from now.
func (b *burstDetector) add(level, forecastLevel, leadSeconds, elapsedSeconds float64) {
	if b.windowSeconds == 0 {
		for i := range b.forecasts {
			b.forecasts[i] = level
		}
	}
	const size = len(b.forecasts)
	expectedLevel := b.forecasts[(b.nextIndex+size-int(min(leadSeconds, float64(size))))%size]
	b.forecasts[b.nextIndex] = forecastLevel
	b.nextIndex = (b.nextIndex + 1) % size
	excess := max(level-expectedLevel*(1+queueSeconds/leadSeconds), 0)
	b.windowSeconds = min(b.windowSeconds+elapsedSeconds, burstWindowSeconds)
	weight := elapsedSeconds / b.windowSeconds
	b.mean += weight * (level - b.mean)
	b.meanSquare += weight * (level*level - b.meanSquare)
	b.meanExcess += weight * (excess - b.meanExcess)
	b.meanGrowth += elapsedSeconds / burstWindowSeconds * ((forecastLevel-level)/leadSeconds - b.meanGrowth)
	b.excessSeconds *= 1 - elapsedSeconds/burstWindowSeconds
	if excess > 0 {
		b.excessSeconds += elapsedSeconds
	}
}

// isRecurring is false after a single step, which exceeds the forecast for only leadSeconds.
func (b *burstDetector) isRecurring(leadSeconds float64) bool { return b.excessSeconds > 2*leadSeconds }

func (b *burstDetector) isBursty(leadSeconds float64) bool {
	return b.isRecurring(leadSeconds) && b.meanExcess > burstyFraction*b.mean
}

// computeReserve returns the rate to keep capacity for between bursts. It is 0 until demand often exceeds the forecast,
// and then lies further above the mean the more often it does.
func (b *burstDetector) computeReserve(leadSeconds float64) float64 {
	stdDev := math.Sqrt(max(b.meanSquare-b.mean*b.mean, 0))
	relativeFrequency := b.excessSeconds / burstWindowSeconds / reserveThreshold
	switch {
	case b.isBursty(leadSeconds):
		return b.mean + burstSigmas*stdDev
	case b.isRecurring(leadSeconds) && relativeFrequency > 1:
		return b.mean + min(math.Log(relativeFrequency), burstSigmas)*stdDev
	}
	return 0
}
