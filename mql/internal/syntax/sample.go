package syntax

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
)

// The strategies of a [Sample].
const (
	RandomStrategy = "RANDOM"
	RateStrategy   = "RPS"
	StickyStrategy = "STICKY"
)

// Sample is a sample clause. It passes Threshold of every Factor events or keys, or Threshold events a second.
type Sample struct {
	Strategy    string   `json:"strategy"`
	Threshold   int64    `json:"threshold"`
	Factor      int64    `json:"factor"`
	Keys        []string `json:"keys"`
	Salt        int64    `json:"salt"`
	Extrapolate bool     `json:"extrapolate"`
}

// Scale returns the factor by which additive aggregates are extrapolated. s may be nil.
func (s *Sample) Scale() float64 {
	if s == nil || !s.Extrapolate || s.Threshold == 0 {
		return 1
	}
	return float64(s.Factor) / float64(s.Threshold)
}

func (p *parser) parseSample() {
	start := p.nextOffset()
	s := &Sample{Threshold: 10000, Factor: 10000}
	if strings.HasPrefix(p.peekRest(), "{") {
		p.parseSampleObject(s)
	} else {
		percent := p.parseNumber(`a percentage, as in "5%", or an object with a "strategy"`)
		p.expectSymbol("%")
		if percent < 0 || percent > 100 {
			p.failAt(start, "a percentage is from 0 to 100")
		}
		s = &Sample{Strategy: RandomStrategy, Threshold: int64(math.Round(percent * 1e7)), Factor: 1e9}
	}
	passesAll := s.Threshold >= s.Factor
	isKnownStrategy := slices.Contains([]string{RandomStrategy, RateStrategy, StickyStrategy}, s.Strategy)
	switch {
	case !isKnownStrategy && (s.Strategy != "" || !passesAll):
		p.failAt(start, `expected "strategy" to be "RANDOM", "RPS" or "STICKY", found %.40q`, s.Strategy)
	case passesAll:
		if s.Strategy == RateStrategy {
			p.query.Warnf(`the sample passes everything, since "threshold" is not below "factor" (%d): raise "factor"`, s.Factor)
		}
		return
	case s.Threshold < 0:
		p.failAt(start, `the sample's "threshold" cannot be negative`)
	case s.Strategy == RateStrategy && s.Extrapolate:
		p.failAt(start, "an RPS sample has no fixed share, so it cannot be extrapolated: use RANDOM or STICKY")
	case s.Strategy == StickyStrategy && len(s.Keys) == 0:
		p.query.Warnf(`a STICKY sample with no "keys" passes nothing`)
	}
	p.query.Sample = s
}

func (p *parser) parseSampleObject(s *Sample) {
	decoder := json.NewDecoder(strings.NewReader(strings.ReplaceAll(p.peekRest(), "'", `"`)))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(s)
	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		p.failAt(p.offset, "the sample's %q cannot be a %s", wrongType.Field, wrongType.Value)
	}
	if err != nil {
		p.failAt(p.offset, "expected a JSON object of strategy, threshold, factor, keys, salt and extrapolate: %s",
			strings.TrimPrefix(err.Error(), "json: "))
	}
	p.offset += int(decoder.InputOffset())
}
