package mql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/mql"
)

func maskEvent(t *testing.T, m *mql.Matcher, event string) []string {
	t.Helper()
	matched, err := m.Match([]byte(event), 0)
	if err != nil {
		t.Fatal(err)
	}
	return []string{string(m.Project(matched))}
}

func TestMask_MasksSecretKeys(t *testing.T) {
	m := mql.NewIndex([]*mql.Query{mustParse(t, "select *")}).NewMatcher(newDefaultMask(t, "card.number", " SSN", "*_pin"), nil)
	// Each S is a secret, and each P is not.
	for _, shape := range []string{
		`{"users":[{"name":P,"PassWord":S},[{"password":S}]]}`,
		`{"accessToken":S,"X-Api-Key":S,"Set-Cookie":S,"client_secret":S,"aws_secret_access_key":S,"tokens":P,"tokenCount":P}`,
		`{"param.password":S,"password.old":S,"pass\u0077ord":S,"pa\u017f\u017fword":S}`,
		`{"a":{"card":[{"number":S}]},"card.number":S,"number":P,"discard":{"number":P},"card":{"x":{"number":P}}}`,
		`{"password1":S,"password_confirm":S,"user[password]":S,"card[number]":S,"db_pwd":S,"7":P,"sha256":P}`,
		`{"ssn":S,"lessn":P,"doorPin":S, "secret" : S }`,
	} {
		for _, secret := range []string{`"hunter2"`, `7`, `false`, `{"password":"inner","b":[1]}`} {
			event := strings.NewReplacer(":S", ":"+secret, ": S", ": "+secret, ":P", `:"plain"`).Replace(shape)
			expected := strings.NewReplacer(":S", `:"***"`, ": S", `:"***"`, ":P", `:"plain"`).Replace(shape)
			assertRows(t, event, maskEvent(t, m, event), expected)
		}
	}
	assertRows(t, "null", maskEvent(t, m, `{"password":null}`), `{"password":null}`)
	if actual := maskEvent(t, m, "{\n \"password\": \"a\",\r\n \"b\": 1\n}\n")[0]; actual != `{"password":"***","b":1}` {
		t.Errorf("an indented event became %q", actual)
	}
}

func TestMask_AppliesWhenKeyCacheIsFull(t *testing.T) {
	m := mql.NewIndex([]*mql.Query{mustParse(t, "select *")}).NewMatcher(newDefaultMask(t, "card.number"), nil)
	for i := range 5000 {
		const shape = `{"id%d":[{"card":{"number":%s}}],"%s":{"token":%[2]s}}`
		long := strings.Repeat("k", i%300)
		assertRows(t, "event", maskEvent(t, m, fmt.Sprintf(shape, i, "1", long)), fmt.Sprintf(shape, i, `"***"`, long))
	}
}

func TestMask_PreventsWhereFromProbingSecrets(t *testing.T) {
	const event = `{"id":1,"users":[{"password":"hunter2"}],"token":{"n":5},"after":2}`
	for _, test := range []string{
		`e["users"][*]["password"] == "hunter2"`, `e["users"][0]["password"] ==~ /h.*/`, `users ==+ "hunter"`, `e[*] ==+ "hunter"`,
		`users.0.password > "g"`, `e["token"]["n"] == 5`, `token.n is not null`, `e["token"][*] > 0`,
	} {
		if sent := projectEvents(t, "select id where "+test, event); sent != nil {
			t.Errorf("%s matched: %v", test, sent)
		}
	}
	assertRows(t, "the mask", projectEvents(t, `select after where token == "***" and after == 2`, event), `{"token":"***","after":2}`)
}

func TestNewMask_RejectsInvalidRules(t *testing.T) {
	for _, rule := range []string{"", "*", "a..b", "a.", "pass*", "a,b", `e["a"]`} {
		if _, err := mql.NewMask([]string{rule}, true); err == nil {
			t.Errorf("rule %q was accepted", rule)
		}
	}
}
