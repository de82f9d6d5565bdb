package main

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/valyala/fastjson"
	"quamina.net/go/quamina"

	"github.com/mantid-io/mantid/internal/workload"
)

func (b *bench) measureMatchingPeers() {
	b.printTable("Matching beside other libraries", "Job", "Peer", "Its time", "Mantid's rate against it")
	events := workload.Events(b.seed, workloadEvents)
	show := func(job, peer string, theirs, ours func([]byte)) {
		nanos, ratio := b.compare(events, theirs, ours)
		b.printRow("%s | %s | %.0f ns | %.2f", job, peer, nanos, ratio)
	}

	q, queries := must(quamina.New()), []string(nil)
	for i := range 1000 {
		var r request
		check(json.Unmarshal(events[i*len(events)/1000], &r))
		check(q.AddPattern(i, fmt.Sprintf(`{"customerId":[%q],"geo":{"country":[%q]}}`, r.CustomerID, r.Geo.Country)))
		queries = append(queries,
			fmt.Sprintf(`select * where customerId == %q and e["geo"]["country"] == %q`, r.CustomerID, r.Geo.Country))
	}
	m := newMatcher(queries)
	for _, e := range events {
		require(len(must(q.MatchesForEvent(e))) == len(must(m.Match(e, 0))), "Quamina and Mantid disagree")
	}
	show("1,000 equality patterns, match only", "Quamina", func(e []byte) { must(q.MatchesForEvent(e)) },
		func(e []byte) { must(m.Match(e, 0)) })

	// The libraries get an easier job than the scanner has: secrets are known by their exact keys.
	const job = "Check, find secrets at any depth, take three fields"
	m = newMatcher([]string{"select status, service, latencyMs"})
	scan := func(e []byte) { check(m.Load(e)) }
	secrets := []string{"password", "passwd", "secret", "token", "authorization", "cookie", "api_key"}
	isSecret := func(key string) bool { return slices.Contains(secrets, key) }
	var parser fastjson.Parser
	var visit func(key []byte, v *fastjson.Value)
	visit = func(key []byte, v *fastjson.Value) {
		if isSecret(string(key)) {
			panic("the workload has no secret")
		}
		if object := v.GetObject(); object != nil {
			object.Visit(visit)
		}
		for _, element := range v.GetArray() {
			visit(nil, element)
		}
	}
	show(job, "fastjson", func(e []byte) {
		v := must(parser.ParseBytes(e))
		visit(nil, v)
		require(v.Get("status") != nil && v.Get("service") != nil && v.Get("latencyMs") != nil, "a field is missing")
	}, scan)
	show("The same, against parsing alone", "fastjson", func(e []byte) { must(parser.ParseBytes(e)) }, scan)
	var each func(key, v gjson.Result) bool
	each = func(key, v gjson.Result) bool {
		if v.Type == gjson.JSON {
			v.ForEach(each)
		}
		return !isSecret(key.Str)
	}
	show(job, "gjson", func(e []byte) {
		require(gjson.ValidBytes(e), "an event is not JSON")
		gjson.ParseBytes(e).ForEach(each)
	}, scan)
}
