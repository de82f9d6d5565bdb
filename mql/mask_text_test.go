package mql_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mantid-io/mantid/mql"
)

const canary = "S3CR3Tx9zq"

// In these events, § is a secret, and all else must stay as it is.
var secretEvents = []string{
	`{"env":[{"name":"DB_PASSWORD","value":"§"},{"name":"HOME","value":"/root"}]}`,
	`{"env":[{"value":"§","name":"apiKey"}]}`,
	`{"name":"password","value":"§"}`,
	`{"headers":[{"Key":"Authorization","Values":"§"}]}`,
	`{"parameters":[{"ParameterKey":"DbPass","ParameterValue":"§"}]}`,
	`{"change":{"field":"password","oldValue":"§","newValue":"§"}}`,
	`{"headers":[["Host","shop"],["Authorization","§"]],"pairs":[["password","§"]]}`,
	`{"rawHeaders":["Host","shop","Authorization","§","X-Api-Key","§","cookie","§"]}`,
	`{"argv":["mysql","--password","§","--host","db"],"env":["HOME=/root","DB_PASSWORD=§"]}`,
	`{"access_tokens":"§","userJwt":"§","authorizationHeader":"§","db_pass":"§","secret_key_base":"§"}`,
	`{"JSESSIONID":"§","X-Auth-Key":"§","smtpPass":"§","pass":"§","auth":"§","tokenValue":"§"}`,
	`{"DB_PASSWORD_PROD":"§","privateKeyPem":"§","hmacKey":"§","client-key-data":"§","args":["--requirepass","§"]}`,
	`{"tokens":{"access":"§","refresh":"§","input":3},"tags":[{"key":"api_key","vStr":"§"}]}`,
	`{"hasPassword":"§","ms_per_token":"§","/prod/db/password":"§"}`,
	`{"by_url":{"postgres://app:§@db/x":"up"}}`, `{"form":[{"pw=§":"1"}]}`, `{"token=§":"1"}`,
	`{"args":["mysql","-u","root","-p§"]}`, `{"a":["curl","-u","bob:§"],"b":["redis-cli","-a","§"]}`,
	`{"changes":[{"field":"password","old":"§","new":"§"}],"sessionid":"§","passwordNew":"§"}`,
}

// In these texts, § is a secret, and all else must stay as it is.
var secretTexts = []string{
	`/cb?access_token=§`, `/cb?state=1&access_token=§&next=/home`, `/blob?sv=2024&sig=§&se=1`,
	`/login?next=%2Fcb%3Faccess_token%3D§%26state%3D1`, `user%5Bpassword%5D=§&user%5Bname%5D=bob`,
	`password=§`, `login failed: user=bob password=§ ip=10.0.0.1`, `password = § for bob`, `password: §`,
	`password="§" user=bob`, `password='§', user='bob'`, `Server=db;User Id=app;Password=§;Encrypt=true`,
	`Login(user=bob, password=§)`, `{User:bob Password:§ Admin:false}`, `{'user': 'bob', 'password': '§'}`,
	`:password => "§"`, `export AWS_SECRET_ACCESS_KEY=§`, `spring.datasource.password=§`, `db_pass=§ x=1`, `API key: §`,
	`Authorization: Bearer §`, "GET / HTTP/1.1\r\nAuthorization: Basic §\r\nHost: shop", `sent Bearer § to the API`,
	`curl -H 'X-Api-Key: §' https://shop/`, `mysql --password § --host db`, `run --token=§ --fast`,
	`postgres://app:§@db/shop`, `dial redis://:§@cache:6379: refused`, `app:§@tcp(db:3306)/shop`,
	`<user>bob</user><password>§</password>`, `{"user":"bob","password":"§"}`, `[INFO] body={"token":"§"} took 3ms`,
	`[{"value":"§","name":"DB_PASSWORD"}]`, `{"body":"{\"password\":\"§\"}"}`, `{"user":"bob","password":"§`,
	`[('Host', 'a'), ('X-Api-Key', '§')]`, `[(b'authorization', b'§')]`, "env:\n- name: DB_PASSWORD\n  value: §\n",
	`EnvVar{Name:DB_PASSWORD,Value:§,ValueFrom:nil}`, `<property name="password" value="§"/>`,
	`{\x22password\x22:\x22§\x22}`, `{&quot;password&quot;:&quot;§&quot;}`, "\x1b[36mpassword\x1b[0m=§ user=bob",
	`curl -u bob:§ https://shop/`, `curl --user 'bob:§' https://shop/`, `CREATE USER bob WITH PASSWORD '§'`,
	`ALTER USER bob IDENTIFIED BY '§'`, `mysql -uroot -p§ shop`, `docker login -u bob -p § registry`,
	`redis-cli -a '§' ping`,
	`/maps?key=§&q=Paris`, `/cb?code=§&state=1`, `git clone https://§@git.example/a.git`,
	`jdbc:oracle:thin:scott/§@db:1521:orcl`,
	"--b\r\nContent-Disposition: form-data; name=\"password\"\r\n\r\n§\r\n--b--", `<entry key="db.password">§</entry>`,
	`<wsse:Password Type="http://docs.example/profile#PasswordText">§</wsse:Password>`, `passphrase=§ user=bob`,
	`Command '['app', '--password', '§']' returned 1`, `['Host', "it's", 'Authorization', '§']`,
	`{b'cookie': b'§', 'n': None}`,
	`[{'value': '§', 'name': 'DB_PASSWORD'}]`, `run(['mysql', '-p§'])`, `{b'authorization': b'§', 'peer': <socket>}`,
	"args:\n  - --password\n  - §\n  - --host", `[app, --password, §]`, `<RequestsCookieJar[<Cookie sid=§ for h/>]>`,
	"password: |2 # note\n\n  §\nuser: bob", "password: # note\n  §\n", "password: &pw !!str §",
	`u=postgres%3A%2F%2Fapp%3A§%40db`, "password: |\n  §\nuser: bob", "db:\n  password:\n    §\n  user: bob",
}

// These are secrets by their form. They are put together here so that secret scanners pass over this file.
var secretForms = []string{
	"eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl", "AKIA" + strings.Repeat("A7", 8),
	"ghp_" + strings.Repeat("a1", 18), "github_pat_" + strings.Repeat("a1_", 10), "sk_live_" + strings.Repeat("a1", 12),
	"sk-" + strings.Repeat("a1-", 10) + "z", "xoxb-" + strings.Repeat("12-", 8) + "a", "AIza" + strings.Repeat("a1-_Z", 7),
	"hvs." + strings.Repeat("a1", 12), "glpat-" + strings.Repeat("a1", 10), "mantid_" + strings.Repeat("A7", 26),
	"api.telegram.org/bot" + strings.Repeat("1", 9) + ":" + strings.Repeat("aB-", 11) + "c",
	"-----BEGIN RSA " + "PRIVATE KEY-----\nMIIEow\nAB+/==\n-----END RSA PRIVATE KEY-----",
}

var ordinaryTexts = []string{
	"invalid password for bob", "refresh token: context deadline exceeded", "--- PASS: TestLogin (0.01s)",
	"token.go:42: parse failed", "password= user=bob", "password=null", "tokenCount=5 passed=true author=bob bypass=1",
	"https://shop.example:8443/users/bob@example.com?page=2&key=name", "ssh://git@host/repo", "2026-03-04T10:00:01Z",
	"4bf92f3577b34da6a3ce929d0e0e4736", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
	"the bearer token is missing", `Bearer realm="api"`, "Basic authentication failed", "sk-learn-feature-pipeline-stage",
	"task-1234567890123456789012345", "eyJwYWdlIjoyLCJzaXplIjo1MH0=", "-----BEGIN CERTIFICATE-----", "--password-stdin x",
	"mantid_source_events_dropped_total", `{"pass":true,"tokens":5,"fields":["password","email"]}`, "secret::Store",
	"docker run -u 1000:1000 app", "name=latency value=3", `[('user', 'bob')]`, `{"tags":["auth","v2"]}`,
	"read secret: permission denied", "InvalidToken: signature expired", "fetch token: 401 Unauthorized", "pass=10 fail=0",
	"Access denied for user 'bob'@'db' (using password: YES)", "--token is required", "TTY=pts/0 ; PWD=/root ; USER=root",
	"Unexpected token: '<' at 0", `Get "http://a/token": dial tcp: timeout`, "auth=ok",
	"postgres://db:5432/shop?user=bob@example.com",
	`(1, 'bob', None) ['password', 'email']`, "mysql -p shop", "ssh -p 2222 host", "docker run -p 80:80 app",
	"/cache?key=user_12345&code=404",
	`<input name="password"><b>Sign in</b>`, "jdbc:oracle:thin:@//db:1521/orcl",
}

func quoteJSON(text string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text)
	return strings.TrimSpace(out.String())
}

func newWholeEventMatcher(t testing.TB, rules ...string) *mql.Matcher {
	return mql.NewIndex([]*mql.Query{mustParse(t, "select *")}).NewMatcher(newDefaultMask(t, rules...), nil)
}

func TestMask_MasksOnlySecretsInPairsAndText(t *testing.T) {
	m := newWholeEventMatcher(t)
	for _, shape := range listSecretShapes() {
		expected := strings.ReplaceAll(shape, "§", "***")
		assertRows(t, shape, maskEvent(t, m, strings.ReplaceAll(shape, "§", canary)), expected)
		assertRows(t, "masking again", maskEvent(t, m, expected), expected)
	}
	for _, secret := range secretForms {
		event := `{"message":` + quoteJSON("got "+secret+", retrying") + `,"k":` + quoteJSON(secret) + `}`
		assertRows(t, secret, maskEvent(t, m, event), `{"message":"got ***, retrying","k":"***"}`)
	}
}

func TestMask_MasksEntireSecretWithDelimiters(t *testing.T) {
	m := newWholeEventMatcher(t, "ssn")
	for text, expected := range map[string]string{
		`password=p@ss;w&r)d user=bob`:                       `password=*** user=bob`,
		`password="two \"quoted\" words" user=bob`:           `password="***" user=bob`,
		`postgres://app:p@ss@db/shop`:                        `postgres://app:***@db/shop`,
		`postgres://app:pa/ss@db/shop`:                       `postgres://app:***@db/shop`,
		`https://0123456789abcdef0123@git.example/x`:         `https://***@git.example/x`,
		`Cookie: a=1; sid=2; b=3 next`:                       `Cookie: *** next`,
		"Authorization: Digest user=\"a\", response=\"b\"":   `Authorization: ***`,
		`map[Accept:[*/*] Authorization:[Bearer x]]`:         `map[Accept:[*/*] Authorization:***]`,
		`credentials={"a":"}","b":[1]} next`:                 `credentials=*** next`,
		`header Basic Ym9iOmh1bnRlcjI= sent`:                 `header Basic *** sent`,
		`passphrase=correct horse battery user=bob`:          `passphrase=*** user=bob`,
		`field 'password': rejected value [a b]; codes`:      `field 'password': rejected value ***; codes`,
		`Authorization: Api-Key k1 next`:                     `Authorization: *** next`,
		`-H 'Cookie: a="1"; g={"i":0}; sid=2' next`:          `-H 'Cookie: ***' next`,
		`auth=('bob', 'a b') password=SecretStr('a b') next`: `auth=*** password=*** next`,
		"password: |\n  a\n\n  b\n\nnext: 1":                 "password: |\n  ***\n\nnext: 1",
		`password='it''s' next`:                              `password='***' next`,
		`postgres://app:12/x@db/shop`:                        `postgres://app:***@db/shop`,
		"api_keys:\n- a\n- b\nnext: 1":                       "api_keys:\n***\nnext: 1",
		`pass=1234 secret: hunter and more`:                  `pass=*** secret: *** and more`,
		`user=bob ssn=123-45-6789`:                           `user=bob ssn=***`,
		"-----BEGIN " + "PRIVATE KEY-----\nMIIEow":           `***`,
	} {
		assertRows(t, text, maskEvent(t, m, `{"m":`+quoteJSON(text)+`}`), `{"m":`+quoteJSON(expected)+`}`)
	}
	assertRows(t, "an object as the value",
		maskEvent(t, m, `{"a":[{"key":"password","value":{"stringValue":"x"}}],"url":"\/cb?token\u003dx"}`),
		`{"a":[{"key":"password","value":"***"}],"url":"/cb?token=***"}`)
	assertRows(t, "a user and a password", maskEvent(t, m, `{"auth":["bob","x"]}`), `{"auth":"***"}`)
	assertRows(t, "a user's rule has no exception",
		maskEvent(t, newWholeEventMatcher(t, "has_password"), `{"hasPassword":true}`), `{"hasPassword":"***"}`)
}

func TestMask_LeavesOrdinaryDataUnchanged(t *testing.T) {
	m := newWholeEventMatcher(t)
	events := []string{
		`{"tokenCount":5,"total_tokens":9,"passed":true,"pass":true,"bypass":"cdn","author":"bob","sessionId":"s-1"}`,
		`{"fields":["password","email"],"tags":["token","other_tag"],"auth":{"user":"bob"}}`,
		`{"name":"latency","value":3,"other":{"name":"password"}}`,
		`{"hasPassword":true,"with_credentials":false,"ms_per_token":12.5,"timeToFirstToken":0.3,"services":{"auth":"up"}}`,
		`{"hits":{"/oauth/token":412},"top":[["/oauth/token",412]],"name":"POST /oauth/token","value":31}`,
	}
	for _, text := range ordinaryTexts {
		events = append(events, `{"message":`+quoteJSON(text)+`}`)
	}
	for _, event := range events {
		assertRows(t, event, maskEvent(t, m, event), event)
	}
}

// listPaths returns every path of an event, with indexes and with stars.
func listPaths(prefix string, v any) (paths []string) {
	switch v := v.(type) {
	case map[string]any:
		for key, member := range v {
			paths = append(paths, listPaths(fmt.Sprintf("%s[%q]", prefix, key), member)...)
			paths = append(paths, listPaths(prefix+"[*]", member)...)
		}
	case []any:
		for i, element := range v {
			paths = append(paths, listPaths(fmt.Sprintf("%s[%d]", prefix, i), element)...)
			paths = append(paths, listPaths(prefix+"[*]", element)...)
		}
	}
	if prefix != "e" {
		paths = append(paths, prefix)
	}
	return paths
}

// countingThrottle counts the patterns that are evaluated, whose CPU time a subscriber sees.
type countingThrottle struct{ evaluationCount int }

func (c *countingThrottle) Begin(int) bool { c.evaluationCount++; return true }
func (*countingThrottle) Expired() bool    { return false }
func (*countingThrottle) End() bool        { return true }

// Masking is lazy, which must be unobservable: any query gets from an event what it gets from that event masked
// beforehand.
func TestMask_LazyMaskingIsUnobservable(t *testing.T) {
	random := rand.New(rand.NewPCG(16, 1))
	for _, shape := range listSecretShapes() {
		raw, maskedForm := strings.ReplaceAll(shape, "§", canary), strings.ReplaceAll(shape, "§", "***")
		texts := []string{`select e[^"e"], e[^"m"]`, `select 1 where e[*] ==+ "S3"`}
		paths := append(listPaths("e", decodeJSON(t, raw)), listPaths("e", decodeJSON(t, maskedForm))...)
		slices.Sort(paths)
		for _, path := range slices.Compact(paths) {
			for _, test := range []string{`== "§"`, `== "***"`, `==+ "R3T"`, `==+ "**"`, `==~ /.*S3[A-Z]R3T.*/`,
				`> "S"`, `!= null`} {
				texts = append(texts, "select 1 where "+path+" "+strings.ReplaceAll(test, "§", canary))
			}
			if !strings.Contains(path, "[*]") {
				texts = append(texts, "select "+path, "select list("+path+") window 1 group by "+path)
			}
		}
		for _, text := range texts {
			queries := []*mql.Query{mustParse(t, text), mustParse(t, texts[random.IntN(len(texts))])}
			observe := func(event string) string {
				m, throttle := mql.NewIndex(queries).NewMatcher(newDefaultMask(t), nil), &countingThrottle{}
				if random.IntN(2) == 0 { // the scanner records strings only after a whole event has been read
					_ = m.Load([]byte(`{}`))
					m.Event()
				}
				m.Throttle = throttle
				matched, err := m.Match([]byte(event), 0)
				var state []byte
				if queries[0].CanPreAggregate() {
					var pane mql.Pane
					m.Aggregate(0, &pane)
					pane.Take(func(chunk []byte) { state = append(state, chunk...) })
				}
				return fmt.Sprintf("%v %v %d %q %s", matched, err, throttle.evaluationCount, state, m.Project(matched))
			}
			if actual, expected := observe(raw), observe(maskedForm); actual != expected {
				t.Fatalf("%v on %s returned %s, expected %s", queries, raw, actual, expected)
			}
		}
	}
}

func TestMatcher_ReplacesInvalidUnicode(t *testing.T) {
	m := newWholeEventMatcher(t)
	for event, expected := range map[string]string{
		"{\"c\":\"M\xfcnchen\",\"\xe4\":\"\xff\xfe\"}": "{\"c\":\"M\ufffdnchen\",\"\ufffd\":\"\ufffd\ufffd\"}",
		`{"c":"\ud83d \ude00 \ud83d\ude00 \\ud83d"}`:   `{"c":"\ufffd \ufffd \ud83d\ude00 \\ud83d"}`,
	} {
		if actual := maskEvent(t, m, event)[0]; actual != expected {
			t.Errorf("%q became %q, expected %q", event, actual, expected)
		}
	}
}

// Whatever a string holds, the masked event is valid JSON in UTF-8, and a secret in a later string is masked.
func FuzzMaskText(f *testing.F) {
	for _, texts := range [][]string{
		secretTexts, secretForms, ordinaryTexts, secretEvents, separatorTexts, configurationTexts, listEvents,
		declarationTexts, commandTexts, pairTexts, promptTexts, encodedTexts, spacedTexts, argumentTexts, tableTexts,
		sentenceTexts, argumentEvents, nearbyTexts, errorCauseTexts,
	} {
		for _, text := range texts {
			f.Add(text)
		}
	}
	m := newWholeEventMatcher(f)
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, canary) || len(text) > mql.MaxEventBytes/20 {
			return
		}
		event := maskEvent(t, m, fmt.Sprintf(`{"a":%s,"b":[%[1]s,"x"],"c":"token=%s"}`, quoteJSON(text), canary))[0]
		if !json.Valid([]byte(event)) || !utf8.ValidString(event) || strings.Contains(event, canary) {
			t.Errorf("%q returned %q", text, event)
		}
		if _, err := m.Match([]byte(text), 0); err == nil && !json.Valid(m.Event()) {
			t.Errorf("%q returned %q", text, m.Event())
		}
	})
}

// BenchmarkMaskText shows whether any text takes more than linear time.
func BenchmarkMaskText(b *testing.B) {
	for _, unit := range []string{
		"plain words ", "a=b&", "a:", "://", "x://a:b", "eyJ-", "sk-a-", "--a", "<token> ", "Bearer ", "Basic ", "token=\"",
		"token=[", "token=%22", "token: Bearer ", "cookie=;", "--BEGIN PRIVATE KEY", "{\"a\":", "token=&", "Basic Basic,",
		"a>", "a\">", " -p", "?key=", "form-data; name=", "form-data; name=\"token\"", "passphrase=a ", "oracle:thin:",
		"('", "[(", "{'a':", "cookie=a;", "token:\n", "token=('", "%3A%2F%2F",
		"token\t", "password->a ", "password ", "token_a=", "<a value=", "<value>", "token(\"", "password= ", "token_a=[",
		"--user=", "a_pw:a", "passwordX",
		"&lt;token&gt;", "password for ", "a_pw: a b ", "<a value=\"b\" ", "password=a('",
		"value=", "value=1 ", "a=value=1 ", "value: 1\n", "name=a value=1 name=token value=2 ", "a' value=", "%25", "%2525+",
		"token%3Da+", "Bearer+", "ss", "token ", "token (", "ENV TOKEN '", "api_key \"", "AUTH ", "AUTH '", "vault login -a ",
		"htpasswd ", "echo | --password-stdin ", "chpasswd <<<", "sudo -S ", "mysql -port ", "curl -b /", "token=\n",
		"|token", "token| is a", "user,token\n", "token,", "\n",
		"token) Zq7xK2mP9w ", "token,'a1", "token: a1:", "cannot get token: ", "smbclient -U [", "rabbitmqctl ",
		"session closed, (permission) 'keyword' session=4 ",
	} {
		b.Run(unit, func(b *testing.B) {
			m := newWholeEventMatcher(b)
			event := []byte(`{"m":` + quoteJSON(strings.Repeat(unit, 500_000/len(unit))) + `}`)
			b.SetBytes(int64(len(event)))
			for b.Loop() {
				_, _ = m.Match(event, 0)
				m.Event()
			}
		})
	}
}
