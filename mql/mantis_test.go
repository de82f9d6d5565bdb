package mql_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/testing/mqltest"
	"github.com/mantid-io/mantid/mql"
)

// fakeMantis runs one event through the part of Mantis's dialect that plans use,
// with its faults: 1 is not 1.0, a dot is part of a key, and ordering anything
// but a number throws. It fails the test on any other syntax.
type fakeMantis struct {
	t           *testing.T
	tokens      []string
	event, sent map[string]any
}

var (
	mantisToken    = regexp.MustCompile(`/\(\?:\S+\)/|e(?:\[\^?"[^"']+"\])+|"[^"]*"|'[^']*'|[(),]|[^\s(),]+`)
	mantisLiteral  = regexp.MustCompile(`^(?:-?(?:0|[1-9]\d*)(?:\.\d+)?|true|false|null|".*")$`)
	mantisPatterns = map[string]*regexp.Regexp{}
	mantisField    = regexp.MustCompile(`^(?:\w+|e(?:\["[^"]+"\])+)$`)
)

// conditionResult is a condition's result. A later part is parsed even where it would not be run.
type conditionResult struct{ holds, threw bool }

// publishViaMantis returns what Mantis's publisher would send for the query in tokens, or nil.
func publishViaMantis(t *testing.T, tokens []string, event testEvent) []byte {
	m := &fakeMantis{t: t, tokens: tokens, event: event.decoded.(map[string]any), sent: map[string]any{}}
	m.expectToken("select")
	whole := m.acceptToken("*")
	for more := !whole; more; more = m.acceptToken(",") {
		if prefix, ok := strings.CutPrefix(m.tokens[0], `e[^"`); ok {
			m.next()
			for key, v := range m.event {
				if strings.HasPrefix(key, strings.TrimSuffix(prefix, `"]`)) && v != nil {
					m.sent[key] = v
				}
			}
		} else {
			m.field()
		}
	}
	m.expectToken("from")
	m.expectToken("stream")
	result := conditionResult{holds: true}
	if m.acceptToken("where") {
		result = m.cond()
	}
	if len(m.tokens) > 0 {
		t.Fatalf("Mantis cannot parse %v", tokens)
	}
	if whole {
		return dropUnlessAccepted(result, []byte(event.text))
	}
	sent, _ := json.Marshal(m.sent)
	return dropUnlessAccepted(conditionResult{result.holds && len(m.sent) > 0, result.threw}, sent)
}

func dropUnlessAccepted(v conditionResult, sent []byte) []byte {
	if !v.holds || v.threw {
		return nil
	}
	return sent
}

func (m *fakeMantis) next() (token string) {
	token, m.tokens = m.tokens[0], m.tokens[1:]
	return token
}

func (m *fakeMantis) acceptToken(token string) bool {
	return len(m.tokens) > 0 && m.tokens[0] == token && m.next() == token
}

func (m *fakeMantis) expectToken(token string) {
	if !m.acceptToken(token) {
		m.t.Fatalf("Mantis expects %s at %v", token, m.tokens)
	}
}

// field reads a path, and adds its value to what is sent.
func (m *fakeMantis) field() (v any) {
	token := m.next()
	if !mantisField.MatchString(token) {
		m.t.Fatalf("%s is no field", token)
	}
	keys := strings.Split(strings.TrimSuffix(strings.TrimPrefix(token, `e["`), `"]`), `"]["`)
	v = m.event
	for _, key := range keys {
		object, _ := v.(map[string]any)
		v = object[key]
	}
	if v == nil {
		return nil
	}
	into := m.sent
	for _, key := range keys[:len(keys)-1] {
		if into[key] == nil {
			into[key] = map[string]any{}
		}
		into = into[key].(map[string]any)
	}
	into[keys[len(keys)-1]] = v
	return v
}

func (m *fakeMantis) cond() conditionResult {
	return m.chain("or", true, func() conditionResult { return m.chain("and", false, m.test) })
}

func (m *fakeMantis) chain(word string, decisive bool, part func() conditionResult) conditionResult {
	result := part()
	for m.acceptToken(word) {
		if next := part(); !result.threw && result.holds != decisive {
			result = next
		}
	}
	return result
}

func (m *fakeMantis) test() conditionResult {
	if m.acceptToken("(") {
		defer m.expectToken(")")
		return m.cond()
	}
	v, op, text := m.field(), m.next(), m.next()
	if op == "==~" && strings.HasPrefix(text, "/(?:") { // Mantis rewrites some patterns of other forms wrongly
		if mantisPatterns[text] == nil {
			mantisPatterns[text] = regexp.MustCompile("^" + strings.Trim(text, "/") + "$")
		}
		return conditionResult{holds: v != nil && mantisPatterns[text].MatchString(mqltest.FormatText(v))}
	}
	if !mantisLiteral.MatchString(text) {
		m.t.Fatalf("%s is no literal", text)
	}
	literal := decodeJSON(m.t, text)
	number, isNumber := v.(json.Number)
	switch op {
	case "==", "!=":
		sameType := !isNumber || strings.ContainsAny(string(number), ".e") == strings.Contains(text, ".")
		return conditionResult{holds: (sameType && canonicalize(v) == canonicalize(literal)) == (op == "==")}
	case "==+":
		return conditionResult{holds: v != nil && strings.Contains(mqltest.FormatText(v), literal.(string))}
	case "<", "<=", ">", ">=":
		n, _ := mqltest.Compare(v, literal.(json.Number))
		return conditionResult{isNumber && (n < 0 && op[0] == '<' || n > 0 && op[0] == '>' || n == 0 && len(op) == 2),
			v != nil && !isNumber}
	}
	m.t.Fatalf("%s is no operator", op)
	return conditionResult{}
}

// Mantis's publisher and the rest of the plan must together give the rows that
// a publisher of our own does, whatever the query.
func TestMantisPlan_AgreesWithNaiveEvaluation(t *testing.T) {
	mask, narrowedCount, matchCount, filteredCount := newDefaultMask(t), 0, 0, 0
	queries := scaleCaseCount(1500)
	for seed := range uint64(queries) {
		g := mqltest.NewGenerator(seed)
		g.Secrets = true
		where, path := g.GenerateCondition(int(seed%3)), g.GeneratePath(false)
		holds, values := where.Holds, path.Resolve
		q := mustParse(t, "select "+path.Text+" as v"+g.Choose("", "", "", `, e[^"a."]`, ", not b")+" where "+where.Text)
		plan := q.PlanForMantis(mask)
		text, rest := plan.Texts[mql.DefaultStream], mql.NewIndex([]*mql.Query{plan.Residual}).NewMatcher(mask, nil)
		if strings.Contains(text, " where ") {
			narrowedCount++
		}
		own := mql.NewIndex([]*mql.Query{q}).NewMatcher(mask, nil)
		tokens, sourceJob := mantisToken.FindAllString(text, -1), newSourceJobPath(t, q)
		for range 20 {
			chosen := chooseEvent(g)
			event, decoded := chosen.text, chosen.masked
			sent, expected := publishViaMantis(t, tokens, chosen), holds(decoded)
			_, _ = own.Match([]byte(event), 0)
			if own.Project([]int32{0}) == nil {
				continue // no publisher need send an event that has nothing of what the query references
			}
			var actual []int32
			if sent != nil {
				actual, _ = rest.Match(sent, 0)
			} else {
				filteredCount++
			}
			if (len(actual) == 1) != expected {
				t.Fatalf("%v, asked as %s, on %s, sent as %s: matched %v, expected %v", q, text, event, sent, actual, expected)
			}
			if !expected {
				continue
			}
			matchCount++
			if canonicalize(sourceJob.evaluate(t, rest.Event())) != canonicalize(values(decoded)[0]) {
				t.Fatalf("%v, asked as %s, on %s, sent as %s, returned the wrong row", q, text, event, sent)
			}
		}
	}
	if narrowedCount < queries/10 || matchCount < queries || filteredCount < queries/2 {
		t.Errorf("%d queries were narrowed, %d events matched and %d were filtered out: the generator is too weak",
			narrowedCount, matchCount, filteredCount)
	}
}

// The pattern for a comparison must accept every spelling that passes it, and, for a bound that is not
// negative, no plain decimal without a sign that fails it.
func TestMantisPlan_NumberPatternsMatchComparisons(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	generateDecimal := func() string {
		integer := []string{"0", "1", "9", "10", "99", "100", "499", "500", "501", "509", "590", "1000"}[r.IntN(12)]
		return []string{"", "", "", "-"}[r.IntN(4)] + integer + []string{"", "", ".0", ".05", ".5", ".50", ".55",
			".9"}[r.IntN(8)]
	}
	for range 300 {
		bound := generateDecimal()
		q := mustParse(t, "select x where x "+[]string{"==", "<", "<=", ">", ">="}[r.IntN(5)]+" "+bound)
		text := q.PlanForMantis(nil).Texts[mql.DefaultStream]
		matcher := mql.NewIndex([]*mql.Query{q}).NewMatcher(nil, nil)
		tokens := mantisToken.FindAllString(text, -1)
		for range 30 {
			suffix := []string{"", "", "", "", "e1", "E-1", "99999999999999999999"}[r.IntN(7)]
			number := generateDecimal() + suffix
			if !json.Valid([]byte(number)) {
				continue
			}
			event := fmt.Sprintf([]string{`{"x":%s}`, `{"x":"%s"}`}[r.IntN(2)], number)
			matched, _ := matcher.Match([]byte(event), 0)
			sent := publishViaMantis(t, tokens, testEvent{text: event, decoded: mqltest.Decode(event)}) != nil
			exact := suffix == "" && bound[0] != '-' && number[0] != '-'
			if len(matched) == 1 && !sent || len(matched) == 0 && sent && exact {
				t.Fatalf("%v, asked as %s, on %s: sent is %v", q, text, event, sent)
			}
		}
	}
}

func TestMantisPlan_TranslatesQueries(t *testing.T) {
	numberPattern := regexp.MustCompile(`/\(\S+\)/`)
	for _, c := range []struct{ query, expected string }{
		{"select path from stream where ms > 800", "select path from stream where ms ==~ NUMBER"},
		{"Select path Where s in (500, 'x') window 10s;", `select path from stream where s == "x" or s ==~ NUMBER`},
		{"select a where p like '/api/%/x'", "select a from stream where p != null"},
		{"select a where n > 1e3 or ok == TRUE", "select a from stream where n ==~ NUMBER or ok == true"},
		{"select a where n > 1 or m > 1", "select a from stream where n ==~ NUMBER or m ==~ NUMBER"},
		{"select a where n != 1", "select a from stream where n != 1 and n != 1.0"},
		{"select a where type == 1",
			`select a from stream where type == 1 or type == 1.0 or type == "1" or type == "1.0"`},
		{"select a.b.c", `select e["a"]["b"]["c"], e["a"]["b.c"], e["a.b"], e["a.b.c"] from stream`},
		{"select a where token == 'guess' and not (user ==+ 'guess')", "select a, token, user from stream"},
		{`select order, e["l"][0]["x"], geo.cc from OBSERVABLE`,
			`select e["geo"]["cc"], e["geo.cc"], e["order"], l from stream`},
		{"select count(*) window 1s", "select * from stream"},
		{"select count(*) window 1s where s == 'x'", `select s from stream where s == "x"`},
		{"select count(*) window 1s where s != 'x'", `select * from stream where s != "x"`},
		{"select a where type == 'click'", `select a from stream where type == "click"`},
		{"select a from l join r 5s on id where a > 1", "select a, id from l; select a, id from r"},
		{"select a sample 5%", `select a from stream sample {"strategy": "RANDOM", "threshold": 1, "factor": 20}`},
		{"select a sample 33.3333333%", "select a from stream"},
		{`select a sample {"strategy":"RPS","threshold":5}`,
			`select a from stream sample {"strategy": "RPS", "threshold": 5, "factor": 6}`},
		{"select a sample {'strategy':'STICKY','keys':['u'],'threshold':5}", "select a, u from stream"},
		{"select a sample {'strategy':'STICKY','keys':['token'],'threshold':5}", "select a, token from stream"},
		{"select a where b == 'x' and c in (" + strings.Repeat("1, ", 300) + "2)",
			`select a, c from stream where b == "x"`},
		{"true", "select * from stream"},
		{"false", ""},
	} {
		query, expected := c.query, c.expected
		plan := mustParse(t, query).PlanForMantis(newDefaultMask(t))
		var texts []string
		for _, text := range plan.Texts {
			texts = append(texts, numberPattern.ReplaceAllString(text, "NUMBER"))
		}
		slices.Sort(texts)
		if strings.Join(texts, "; ") != expected || plan.Warning != "" {
			t.Errorf("%s\n returned %q (%s)\n expected %s", query, texts, plan.Warning, expected)
		}
	}
}

func TestMantisPlan_SamplesOnce(t *testing.T) {
	for _, percent := range []string{"25%", "25.0000001%"} {
		plan := mustParse(t, "select * sample "+percent).PlanForMantis(nil)
		halves := mql.NewIndex([]*mql.Query{mustParse(t, plan.Texts[mql.DefaultStream]), plan.Residual}).NewMatcher(nil, nil)
		passed := 0
		for range 10_000 {
			if both, _ := halves.Match([]byte("{}"), 0); len(both) == 2 {
				passed++
			}
		}
		if passed < 2100 || passed > 2900 {
			t.Errorf("sample %s passed %d of 10,000", percent, passed)
		}
	}
}

func TestMantisPlan_WarnsOfIncompleteResults(t *testing.T) {
	for query, streams := range map[string]int{
		"select type, a": 1,
		"select a where type == 'x' or a == 1 and type like 'y%'":  0,
		`select a from "two words", one`:                           1,
		"select count(*) window 1 where type == 'x' group by type": 1,
	} {
		if plan := mustParse(t, query).PlanForMantis(nil); plan.Warning == "" || len(plan.Texts) != streams {
			t.Errorf("%s returned %+v", query, plan)
		}
	}
}
