package autoscaler

import "math"

const (
	// outlierSigmas is the residual, in standard deviations, above which a sample may start a level shift.
	outlierSigmas = 4.0
	// The slope has changed if the residuals of the last slopeChangeSeconds together reach slopeChangeSigmas.
	slopeChangeSigmas  = 3.5
	slopeChangeSeconds = 15.0
	// A slope change adds slopeChangeLevelVar and slopeChangeSlopeVar to the filter's variances. A level shift resets the
	// slope's to initialSlopeVar, which is small so that a step is not taken for a ramp.
	slopeChangeLevelVar = 0.5
	slopeChangeSlopeVar = 0.1
	initialSlopeVar     = 0.01
	// slopeSigmas is the number of standard errors within which a slope is attributed to noise.
	slopeSigmas        = 1.8
	noiseWindowSeconds = 30.0
)

// trendFilter fits a line to the demand with a Kalman filter. It averages over an ever longer period while the line
// fits, and raises its variances at a slope change or a level shift.
type trendFilter struct {
	level, slope float64
	// levelVar, covariance and slopeVar are the error covariance matrix, in units of the noise variance.
	levelVar, covariance, slopeVar float64
	// dispersion is the noise variance divided by the rate: 1 for Poisson arrivals, more for batches.
	dispersion, sampleCount float64
	// bias is the mean of the latest residuals, in standard deviations.
	bias float64
	// outlierStreak counts the consecutive outliers above the line or, if negative, below it.
	outlierStreak int
	lastRate      float64
}

// add takes the next sample of the rate. An outlier is held back: a single one is noise, two make a level shift, and
// four a steep ramp. Workers' reports that are out of phase spread a step over three samples.
func (t *trendFilter) add(rate, elapsedSeconds float64) {
	previousRate := t.lastRate
	t.lastRate = rate
	if t.sampleCount == 0 {
		t.level, t.levelVar, t.slopeVar, t.sampleCount = rate, 1, initialSlopeVar, 1
		return
	}
	t.predict(elapsedSeconds)
	residual := (rate - t.level) / math.Sqrt(t.noiseVariance(max(rate, t.level))*(1+t.levelVar))
	outlierSign := 0
	if math.Abs(residual) > outlierSigmas {
		outlierSign = int(math.Copysign(1, residual))
	}
	if t.outlierStreak*t.outlierStreak == 1 && outlierSign != t.outlierStreak {
		t.correct(previousRate)
		outlierSign = 0
	}
	if outlierSign*t.outlierStreak <= 0 {
		t.outlierStreak = 0
	}
	t.outlierStreak += outlierSign
	switch t.outlierStreak * outlierSign {
	case 0:
		t.detectSlopeChange(residual)
		t.correct(rate)
	case 1:
	case 2, 3:
		t.level, t.slope, t.bias = rate, 0, 0
		t.levelVar, t.covariance, t.slopeVar = 1, 0, initialSlopeVar
	default: // the line through the last two samples
		t.level, t.slope = rate, (rate-previousRate)/max(elapsedSeconds, 1)
		t.levelVar, t.covariance, t.slopeVar = 1, 1, 2
	}
}

// predict is the Kalman filter's prediction step.
func (t *trendFilter) predict(elapsedSeconds float64) {
	t.level = max(t.level+t.slope*elapsedSeconds, 0)
	t.levelVar += elapsedSeconds * (2*t.covariance + elapsedSeconds*t.slopeVar)
	t.covariance += elapsedSeconds * t.slopeVar
}

// correct is the Kalman filter's measurement update.
func (t *trendFilter) correct(rate float64) {
	residual, residualVar := rate-t.level, 1+t.levelVar
	t.sampleCount = min(t.sampleCount+1, noiseWindowSeconds)
	t.dispersion += (residual*residual/residualVar/max(rate, t.level, 1) - t.dispersion) / t.sampleCount
	t.level = max(t.level+residual*t.levelVar/residualVar, 0)
	t.slope += residual * t.covariance / residualVar
	t.slopeVar -= t.covariance * t.covariance / residualVar
	t.levelVar /= residualVar
	t.covariance /= residualVar
}

// detectSlopeChange takes a residual in standard deviations.
func (t *trendFilter) detectSlopeChange(residual float64) {
	t.bias += (residual - t.bias) / slopeChangeSeconds
	if t.bias*t.bias*2*slopeChangeSeconds > slopeChangeSigmas*slopeChangeSigmas {
		t.levelVar += slopeChangeLevelVar
		t.slopeVar += slopeChangeSlopeVar
		t.bias = 0
	}
}

// noiseVariance returns the variance of one second's event count at a rate. It is at least that of Poisson arrivals,
// and at least 1.
func (t *trendFilter) noiseVariance(rate float64) float64 { return max(t.dispersion, 1) * max(rate, 1) }

// stdError returns the standard error of the level.
func (t *trendFilter) stdError() float64 { return math.Sqrt(t.levelVar * t.noiseVariance(t.level)) }

// significantSlope returns the slope, shrunk towards 0 by the part that noise could explain.
func (t *trendFilter) significantSlope() float64 {
	squaredThreshold := slopeSigmas * slopeSigmas * t.slopeVar * t.noiseVariance(t.level)
	if t.slope*t.slope <= squaredThreshold {
		return 0
	}
	return t.slope - squaredThreshold/t.slope
}
