package worker

import (
	"math"
	"runtime/debug"
	"testing"
)

type limitedService struct {
	Service
	limit int64
}

func (s limitedService) MemoryLimit() int64 { return s.limit }

func TestApplyMemoryLimit_DefersToGOMEMLIMIT(t *testing.T) {
	const limit = 1 << 40
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	for _, c := range []struct {
		environment     string
		limit, expected int64
	}{{"", limit, limit}, {"", 0, math.MaxInt64}, {"off", limit, math.MaxInt64}} {
		debug.SetMemoryLimit(math.MaxInt64)
		t.Setenv("GOMEMLIMIT", c.environment)
		applyMemoryLimit(limitedService{limit: c.limit})
		if actual := debug.SetMemoryLimit(-1); actual != c.expected {
			t.Errorf("%+v gave the limit %d", c, actual)
		}
	}
}
