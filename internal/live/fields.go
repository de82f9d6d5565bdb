package live

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/mantid-io/mantid/mql"
	"github.com/mantid-io/mantid/mql/inspect"
)

const (
	sampleEventsPerSecond = 100 // from each publisher
	maxSampleEvents       = 2000
	maxSamplePaths        = 2000
)

// Field is a path that occurs in events.
type Field struct {
	// Path is written as in a query.
	Path  string   `json:"path"`
	Types []string `json:"types"`
	// Events is how many of the sampled events had the path.
	Events int64 `json:"events"`
	// Example is the JSON of one scalar value, masked, and truncated if long.
	Example string `json:"example,omitempty"`
}

// Sample is the fields of some events.
type Sample struct {
	Events int64   `json:"events"`
	Fields []Field `json:"fields"`
	// Truncated is set if there were more paths than are listed.
	Truncated bool `json:"truncated,omitempty"`
}

type fieldStats struct {
	Field
	kinds mql.Kinds
	// lastEventNumber keeps a path that occurs several times in one event from counting more than once.
	lastEventNumber int64
}

// fieldCollector is the [Output] that builds a Sample.
type fieldCollector struct {
	sample Sample
	byPath map[string]*fieldStats
}

func (c *fieldCollector) Flush() error { return nil }

func (c *fieldCollector) Row(event []byte) error {
	c.sample.Events++
	inspect.WalkFields(event, c.addValue)
	return nil
}

func (c *fieldCollector) addValue(keys []string, kind mql.Kinds, value []byte) {
	path := inspect.FormatPath(keys)
	field := c.byPath[path]
	if field == nil {
		if len(c.byPath) == maxSamplePaths {
			c.sample.Truncated = true
			return
		}
		field = &fieldStats{Path: path}
		c.byPath[path] = field
	}
	field.kinds |= kind
	if field.lastEventNumber != c.sample.Events {
		field.lastEventNumber = c.sample.Events
		field.Events++
	}
	if field.Example == "" && value[0] != '{' && value[0] != '[' && value[0] != 'n' {
		field.Example = fmt.Sprintf("%.60s", value)
	}
}

// SampleFields samples the events of stream, for at most cfg.Duration. It ignores cfg.Query.
func SampleFields(ctx context.Context, cfg Config, stream string) (Sample, Summary, error) {
	const format = `select * from %s sample {"strategy": "RPS", "threshold": %d} limit %d`
	var err error
	cfg.Query, err = mql.Parse(fmt.Sprintf(format, mql.Quote(stream), sampleEventsPerSecond, maxSampleEvents))
	if err != nil || !slices.Equal(cfg.Query.Streams(), []string{mql.StreamName(stream)}) {
		return Sample{}, Summary{}, fmt.Errorf("no query can name the stream %q: see `mantid streams`", stream)
	}
	collector := &fieldCollector{sample: Sample{Fields: []Field{}}, byPath: map[string]*fieldStats{}}
	summary, err := Run(ctx, cfg, collector)
	sample := collector.sample
	for _, path := range slices.Sorted(maps.Keys(collector.byPath)) {
		field := collector.byPath[path]
		field.Types = field.kinds.Names()
		sample.Fields = append(sample.Fields, field.Field)
	}
	return sample, summary, err
}
