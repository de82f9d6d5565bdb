package scalar

import (
	"math"
	"math/big"
)

func computeAbsolute(a, b Number) Number {
	if a.Float < 0 {
		return negate(a, b)
	}
	return a
}

// applyFloat returns the function that applies f to its argument.
func applyFloat(f func(float64) float64) func(a, _ Number) Number {
	return func(a, _ Number) Number { return newFloat(f(a.Float)) }
}

// applyToFraction is applyFloat for an f that leaves integers unchanged, so that a large one keeps its digits.
func applyToFraction(f func(float64) float64) func(a, _ Number) Number {
	return func(a, _ Number) Number {
		if a.isInteger() {
			return a
		}
		return newFloat(f(a.Float))
	}
}

func computePower(base, exponent Number) Number {
	return newFloat(math.Pow(base.Float, exponent.Float))
}

// computeLog10 is exact for powers of ten, which [math.Log10] is not: floor(log10(1e15)) must be 15.
func computeLog10(x float64) float64 {
	result := math.Log10(x)
	if nearest := math.Round(result); math.Abs(nearest) < 400 && math.Pow10(int(nearest)) == x && x > 0 {
		return nearest
	}
	return result
}

// round rounds halves away from zero.
func round(x, digitCount Number) Number {
	const maxExponent = 308
	digits, ok := digitCount.AsInteger()
	switch {
	case !ok:
		return Number{}
	case digits < -maxExponent:
		return NewInteger(0)
	case x.isInteger() && digits >= 0:
		return x
	case x.isInteger():
		return roundInteger(x.toWide(), -digits)
	case digits < 0:
		unit := math.Pow10(int(-digits))
		return newFloat(math.Round(x.Float/unit) * unit)
	}
	scale := math.Pow10(int(digits))
	if rounded := newFloat(math.Round(x.Float*scale) / scale); !rounded.IsNull() {
		return rounded
	}
	return x // it has fewer digits
}

// roundInteger rounds x to a multiple of 10^zeroCount.
func roundInteger(x *big.Int, zeroCount int64) Number {
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(zeroCount), nil)
	result := new(big.Int).Quo(unit, big.NewInt(2))
	result.Mul(result, big.NewInt(int64(x.Sign())))
	result.Add(result, x)
	result.Quo(result, unit)
	return newWide(result.Mul(result, unit))
}
