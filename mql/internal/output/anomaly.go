package output

import (
	"math"

	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// estimateEntryBytes is charged for a group's estimate, in addition to its key.
const estimateEntryBytes = 72

// estimate is the anomaly state of one group.
type estimate struct {
	value float64
	// lowerBound stands for an estimate that has been lost. It starts no higher than 0 and moves as value does, until
	// the two have converged. It equals value from then on, and if nothing has been lost.
	lowerBound float64
	// isProvisional is set while only partial rows have contributed.
	isProvisional bool
}

// anomalyDetector evaluates an anomaly clause.
type anomalyDetector struct {
	clause *syntax.Anomaly
	get    expr.Getter
	pool   *state.Pool
	// isPerGroup is set if each group has its own estimate across windows, because groups differ in level.
	isPerGroup bool
	estimates  map[string]estimate
	// isHistoryLost is set if a group with no estimate may have had one.
	isHistoryLost bool
	// isUncertain is set if the last result of detect may be wrong.
	isUncertain bool
}

func newAnomalyDetector(c *expr.Compiler, clause *syntax.Anomaly, pool *state.Pool, isPerGroup bool) *anomalyDetector {
	return &anomalyDetector{
		clause: clause, get: c.CompileValue(clause.Operand), pool: pool, isPerGroup: isPerGroup,
		estimates: map[string]estimate{},
	}
}

// detect moves the estimate of group one step towards the current value, and returns whether that value is anomalous.
// It returns null if the estimate of a new group would exceed a limit. isPartial is set if the value may lack events.
func (d *anomalyDetector) detect(group string, env *expr.Env, isPartial bool) value.Value {
	d.isUncertain = false
	v := d.get(env).AsNumber(&env.Left)
	if v == nil {
		return value.False
	}
	if !d.isPerGroup {
		group = ""
	}
	current := v.Float()
	e, found := d.estimates[group]
	switch {
	case found && (!e.isProvisional || isPartial):
		e.value, e.lowerBound = d.step(e.value, current), d.step(e.lowerBound, current)
	case !value.IsFinite(current): // no number of steps would make such an estimate finite
		return value.False
	case found || group == "" || d.reserveEstimate(group):
		e = estimate{value: current, lowerBound: current, isProvisional: isPartial}
		if d.isHistoryLost {
			e.lowerBound -= math.Abs(current)
		}
	default:
		d.pool.RefusedCount++
		d.isUncertain = true
		return nil
	}
	if e.value-e.lowerBound <= 2*d.clause.Step { // two estimates may stay this far apart for ever
		e.lowerBound = e.value
	}
	d.estimates[group] = e
	d.isUncertain = e.lowerBound < e.value && d.clause.Factor*e.lowerBound < current
	return value.FromBool(d.clause.Factor*e.value < current)
}

// step returns previous, moved one step towards current.
func (d *anomalyDetector) step(previous, current float64) float64 {
	if previous < current {
		return previous + d.clause.Step
	}
	return previous - d.clause.Step
}

func (d *anomalyDetector) reserveEstimate(group string) bool {
	return len(d.estimates) < d.pool.MaxGroups && d.pool.UsedBytes < d.pool.MaxBytes/2 &&
		d.pool.Reserve(getEstimateBytes(group))
}

// getEstimateBytes returns what is charged for the estimate of group. That of a query with no groups is free.
func getEstimateBytes(group string) int {
	if group == "" {
		return 0
	}
	return estimateEntryBytes + len(group)
}

// appendAnomalyFlag appends the "anomalous" member to the unclosed object in dst.
func appendAnomalyFlag(dst []byte, flag value.Value) []byte {
	return flag.AppendJSON(value.AppendKey(dst, value.Value(`"`+syntax.AnomalousKey+`"`)))
}
