// Package workload generates seeded request events and queries over them, for
// benchmarks, tests and the demo. A shorter run is a prefix of a longer one.
package workload

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// random is SplitMix64, so that the same bytes are easy to get in any language.
type random struct{ state uint64 }

func (r *random) next() uint64 {
	r.state += 0x9E3779B97F4A7C15
	z := r.state
	z = (z ^ z>>30) * 0xBF58476D1CE4E5B9
	z = (z ^ z>>27) * 0x94D049BB133111EB
	return z ^ z>>31
}

func (r *random) below(n int) int        { return int(r.next() % uint64(n)) }
func (r *random) between(lo, hi int) int { return lo + r.below(hi-lo) }

func pick[T any](r *random, items ...T) T { return items[r.below(len(items))] }

type weighted[T any] []struct {
	item   T
	weight int
}

func (w weighted[T]) pick(r *random) T {
	total := 0
	for _, choice := range w {
		total += choice.weight
	}
	i := 0
	for x := r.below(total); x >= w[i].weight; i++ {
		x -= w[i].weight
	}
	return w[i].item
}

var (
	services  = []string{"gateway", "catalog", "playback", "search", "billing", "profiles", "license", "artwork"}
	resources = []string{
		"titles", "search", "manifest", "license", "profiles", "ratings", "history", "invoices", "images", "devices",
		"sessions", "queue",
	}
	backends = []string{"cache", "userdb", "ranker", "drm", "ledger", "geoip"}
	fields   = []string{
		"ts", "requestId", "customerId", "status", "latencyMs", "path", "method", "service",
		"region", "host", "bytesOut", "device", `e["device"]["os"]`, `e["geo"]["country"]`, "calls",
	}
	regions   = weighted[string]{{"us-east-1", 40}, {"us-west-2", 25}, {"eu-west-1", 25}, {"ap-south-1", 10}}
	methods   = weighted[string]{{"GET", 78}, {"POST", 17}, {"PUT", 4}, {"DELETE", 1}}
	countries = weighted[string]{
		{"US", 34}, {"BR", 11}, {"GB", 9}, {"DE", 8}, {"IN", 8}, {"FR", 7}, {"MX", 6}, {"JP", 6}, {"CA", 5}, {"KR", 3},
		{"PL", 2}, {"NZ", 1},
	}
	devices = weighted[string]{
		{"tv tizen", 22}, {"tv webos", 14}, {"phone android", 24}, {"phone ios", 18}, {"browser chrome", 14},
		{"tablet ipados", 5}, {"console ps5", 3},
	}
	statuses = weighted[int]{
		{200, 9000}, {204, 250}, {304, 400}, {400, 60}, {401, 60}, {403, 30}, {404, 90}, {429, 30}, {500, 40}, {502, 10},
		{503, 20}, {504, 10},
	}
	latencies = weighted[[2]int]{
		{[2]int{2, 30}, 450}, {[2]int{30, 120}, 400}, {[2]int{120, 500}, 125}, {[2]int{500, 2000}, 20},
		{[2]int{2000, 8000}, 5},
	}
)

func (r *random) customer() string { return fmt.Sprintf("c%08d", r.below(50_000)*1999) }

func (r *random) latency() int {
	span := latencies.pick(r)
	return r.between(span[0], span[1])
}

// Events returns n JSON events, of 594 bytes on average.
func Events(seed uint64, n int) [][]byte {
	r := &random{(&random{seed}).next()}
	events := make([][]byte, n)
	for i := range events {
		events[i] = slices.Clip(r.event(i))
	}
	return events
}

// event draws its values in the order in which the arguments are written.
func (r *random) event(i int) []byte {
	status, region := statuses.pick(r), regions.pick(r)
	kind, system, _ := strings.Cut(devices.pick(r), " ")
	e := fmt.Appendf(nil,
		`{"ts":%d,"requestId":"%016x%016x","customerId":%q,"sessionId":"s-%016x","service":%q,"region":%q,"zone":%q,"host":"i-%08x"`,
		1_700_000_000_000+int64(i*3+r.below(3)), r.next(), r.next(), r.customer(), r.next(), pick(r, services...), region,
		region+pick(r, "a", "b", "c"), uint32(r.below(400))*2654435761)
	e = fmt.Appendf(e,
		`,"method":%q,"path":"/api/v%d/%s/%d","status":%d,"latencyMs":%d,"bytesIn":%d,"bytesOut":%d,"cpuLoad":%s,"cached":%t`,
		methods.pick(r), r.between(1, 4), pick(r, resources...), r.below(10_000_000), status, r.latency(),
		r.between(80, 2000), r.between(200, 90_000), strconv.FormatFloat(float64(r.between(1, 1000))/1000, 'f', -1, 64),
		r.below(100) < 30)
	e = fmt.Appendf(e,
		`,"clientIp":"10.%d.%d.%d","userAgent":"Player/%d.%d (%s; %s)","device":{"kind":%q,"os":%q,"build":%d},"geo":{"country":%q,"asn":%d},"calls":[`,
		r.below(256), r.below(256), r.between(1, 255), r.between(5, 10), r.below(20), system, kind, kind, system,
		r.between(4000, 4200), countries.pick(r), r.between(1000, 60_000))
	for range r.between(1, 5) {
		to, ms, code := pick(r, backends...), r.latency(), 200
		if r.below(1000) < 2 {
			code = 503
		}
		e = fmt.Appendf(e, `{"to":%q,"ms":%d,"code":%d},`, to, ms, code)
	}
	e[len(e)-1] = ']'
	if status >= 500 {
		e = fmt.Appendf(e, `,"error":%q`,
			pick(r, "upstream timeout", "connection reset", "pool exhausted", `bad reply: "EOF"`))
	}
	return append(e, '}')
}

// Queries returns k queries over [Events]. Of each 20, five test an id, three
// the status, three the latency, three mix "and" with "or", two use a regular
// expression, two look inside a list and two take a sticky sample.
func Queries(seed uint64, k int) []string {
	const kinds = "silbriwksilbRiwkslbi"
	seeds := &random{seed}
	seeds.next()
	r := &random{seeds.next()}
	queries := make([]string, k)
	for i := range queries {
		var selected []string
		for expected := r.between(2, 6); len(selected) < expected; {
			if f := pick(r, fields...); !slices.Contains(selected, f) {
				selected = append(selected, f)
			}
		}
		if i%7 == 3 {
			selected = []string{"*"}
		}
		queries[i] = fmt.Sprintf("select %s from stream where %s", strings.Join(selected, ", "),
			r.condition(kinds[i%len(kinds)]))
	}
	return queries
}

func (r *random) condition(kind byte) string {
	service, country := pick(r, services...), countries.pick(r)
	switch kind {
	case 'i':
		return fmt.Sprintf("customerId == %q", r.customer())
	case 's':
		span := pick(r, [2]int{500, 600}, [2]int{400, 500}, [2]int{502, 505})
		return fmt.Sprintf("status >= %d and status < %d and service == %q", span[0], span[1], service)
	case 'l':
		low := r.between(10, 40) * 100
		return fmt.Sprintf("latencyMs > %d and latencyMs <= %d and region == %q", low, 2*low, regions.pick(r))
	case 'b':
		return fmt.Sprintf(`(status == %d or latencyMs > %d) and e["geo"]["country"] == %q and method != "DELETE"`,
			pick(r, 401, 404, 429, 500, 503), r.between(15, 60)*100, country)
	case 'r':
		return fmt.Sprintf(`path ==~ /\/api\/v[12]\/%s\/\d*%d/`, pick(r, resources...), r.between(10, 100))
	case 'R':
		return fmt.Sprintf(`userAgent ==~ /.*%d\.%d.*/ and service == %q`, r.between(5, 10), r.between(2, 20), service)
	case 'w':
		if r.below(2) == 1 {
			return fmt.Sprintf(`e["calls"][*]["ms"] > %d`, r.between(6000, 7900))
		}
		return fmt.Sprintf(`e["calls"][*]["code"] == 503 and region == %q`, regions.pick(r))
	}
	return fmt.Sprintf(
		`service == %q sample {"strategy": "STICKY", "keys": ["customerId"], "threshold": %d, "factor": 10000, "salt": %d}`,
		service, pick(r, 100, 200, 300), r.below(1000))
}
