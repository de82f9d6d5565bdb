package value

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestFloat_AgreesWithStrconv(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		original := random.NormFloat64() * math.Pow10(random.IntN(24)-6)
		text := strconv.FormatFloat(original, "ffeE"[random.IntN(4)], random.IntN(16), 64)
		expected, _ := strconv.ParseFloat(text, 64)
		if parsed := Value(text).Float(); parsed != expected {
			t.Fatalf("%s was parsed as %v, expected %v", text, parsed, expected)
		}
		formatted := string(AppendFloat(nil, expected))
		if math.Abs(expected) >= 1e-6 && formatted != strconv.FormatFloat(expected, 'f', -1, 64) {
			t.Fatalf("%s was formatted as %s", text, formatted)
		}
	}
}
