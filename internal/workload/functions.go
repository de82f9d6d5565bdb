package workload

import "fmt"

// FunctionQueries returns k queries over [Events], each with arithmetic or a string function in its condition. They
// match about as many events as those of [Queries].
func FunctionQueries(seed uint64, k int) []string {
	r := &random{seed}
	conditions := []func() string{
		func() string { return fmt.Sprintf("latencyMs / 1000 > %d", r.between(2, 7)) },
		func() string { return fmt.Sprintf("bytesIn + bytesOut > %d", r.between(90_500, 91_500)) },
		func() string { return fmt.Sprintf("lower(service) == %q and status >= 500", pick(r, services...)) },
		func() string {
			return fmt.Sprintf(`contains(path, "/%s/%d")`, pick(r, resources...), r.between(10, 100))
		},
		func() string { return fmt.Sprintf("floor(status / 100) == 5 and region == %q", regions.pick(r)) },
		func() string { return fmt.Sprintf(`starts_with(clientIp, "10.%d.")`, r.below(256)) },
		func() string {
			return fmt.Sprintf(`userAgent ilike "player/%d.%d (ios%%"`, r.between(5, 10), r.below(20))
		},
		func() string {
			return fmt.Sprintf(`split_part(path, "/", 4) == %q and latencyMs > %d`, pick(r, resources...), r.between(500, 2000))
		},
		func() string { return fmt.Sprintf("bytesOut / latencyMs > %d", r.between(25_000, 40_000)) },
		func() string { return fmt.Sprintf(`substr(requestId, 1, 2) == "%02x"`, r.below(256)) },
	}
	queries := make([]string, k)
	for i := range queries {
		queries[i] = "select requestId, path, status where " + conditions[i%len(conditions)]()
	}
	return queries
}
