package mql_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// In these events and texts, § is a secret, and all else must stay as it is. See also listSecretShapes.
var (
	qualifiedNameEvents = []string{
		`{"GITHUB_TOKEN_RO":"§","DB_PASSWORD_PROD":"§","api_key_v2":"§","dbPasswordStaging":"§"}`,
		`{"API_KEY_STRIPE":"§","api_key_stripe":"§","token_prod_eu_2":"§","SMTP_PASS_DEV":"§"}`,
		`{"env":[{"name":"GITHUB_TOKEN_RO","value":"§"},{"name":"API_KEY_STRIPE","value":"§"}]}`,
		`{"pairs":[["api_key_v2","§"]],"args":["--db-password-replica","§"]}`,
		`{"a":{"type":"password","value":"§"},"b":{"id":"api_key","value":"§"},"c":{"label":"Password","value":"§"}}`,
		`{"password\t§":"1"}`, `{"creds":"§"}`, `{"password：§":"1"}`, `{"role_id":"app","secret_id":"§"}`,
	}
	listEvents = []string{
		`{"h":["Authorization","Bearer","§"]}`, `{"h":[["Authorization","Basic","§"],["Host","shop"]]}`,
		`{"h":["-H","Authorization:","Bearer","§","url"]}`, `{"h":["Cookie","§"]}`,
		`{"args":["--password","§"]}`, `{"args":["--password","=","§"]}`, `{"args":["--token","--password","§"]}`,
		`{"args":["curl","-ubob:§"]}`, `{"args":["curl","--proxy-user","bob:§"]}`, `{"args":["curl","--user=bob:§"]}`,
		`{"args":["curl","-sSu","bob:§"]}`, `{"args":["curl","-kubob:§"]}`, `{"args":["curl","-U","bob:§"]}`,
	}
	separatorTexts = []string{
		"password\t§", "password:\t§", "password=\t§", "password \t §", "user\tbob\tapi_key\t§\tip\t::1",
		"\"token\"\t\"§\"",
		`password\t§`, `user\tbob\ntoken\t§`, "password= §", "Authorization\tBearer §", "app --password\t§",
		`password -> §`, `password => §`, `password->§`, `password=>§`, `token --> §`,
		`token → §`, `[password] => §`,
		`Map(user -> bob, password -> §)`, `"password" -> "§"`, `app --password   § --host db`,
		`GITHUB_TOKEN_RO=§`, `DB_PASSWORD_PROD=§`, `api_key_v2=§&page=1`, `api_key_v2: §`, `API_KEY_STRIPE=§ x`,
		`api_key_stripe: §`, `db.password.staging=§`, `app --token-ro §`, `<apiKeyV2>§</apiKeyV2>`,
		"- name: GITHUB_TOKEN_RO\n  value: §", `{'API_KEY_STRIPE': '§', 'peer': <socket>}`,
	}
	configurationTexts = []string{
		"smtp:\n  user: bob\n  pass: §\n", `smtp_pass: §`, `password: "§" # note`, `{user: bob, password: §}`,
		`<pass>§</pass>`, `<add key="ApiKey" value="§"/>`, "<name>db.password</name>\n  <value>§</value>",
		`<key>Password</key><string>§</string>`, `<input type="password" value="§">`,
		`<input name="token" type="hidden" value="§">`, `<input value="§" name="password">`,
		`declare -x DB_PASSWORD="§"`, "HOME=/root\nDB_PASSWORD=§\nTERM=xterm", `ENV DB_PASSWORD §`,
		`PGPASSWORD=§ psql -h db`, `java -Ddb.password=§ -jar app.jar`, `app -password § -v`, `keytool -storepass §`,
		`openssl rsa -passin pass:§`, `curl -ubob:§ https://shop/`, `curl --user=bob:§ https://shop/`,
		`curl --proxy-user bob:§ https://shop/`, `curl -b '§' https://shop/`, `curl -d 'user=bob&password=§'`,
		`Driver={SQL};Uid=app;Pwd=§;`, `AccountName=a;AccountKey=§;EndpointSuffix=b`, `SharedAccessSignature=§`,
		`mongodb+srv://app:§@db/shop`, `Set-Cookie: §`, `theme=dark; sessionid=§; lang=en`,
		`machine shop login bob password §`, `the password is §`, `your password is "§"`,
		`ALTER ROLE bob LOGIN PASSWORD '§'`, `ALTER USER bob IDENTIFIED WITH sha256_password BY '§'`,
		`OrderedDict([('password', '§')])`, `environ['API_KEY'] = '§'`, `User(name='bob', password='§')`,
		`setProperty("password", "§")`, `setPassword("§")`, `define('DB_PASSWORD', '§');`, `map[password:§ user:bob]`,
		`a:1:{s:8:"password";s:10:"§";}`, "[\"password\"]=>\n  string(10) \"§\"", `password := "§"`,
		`password - §`, `Password for bob: §`, `the password for bob is §`, `&lt;password&gt;§&lt;/password&gt;`,
		`dial bob:§@db.example:5432/shop`, `password: §, user: bob`,
	}
	declarationTexts = []string{
		`api_key: str = "§"`, `val password: String = "§"`, `token: str="§"`, `token: Optional[SecretStr] = '§'`,
		`const TOKEN: &'static str = "§";`, `token: string | null = "§"`, `token: AccessKey = "§"`, `api_key: str = §`,
		`token: !secret §`, `api_key: !vault §`, `token: !custom "§"`, "token: !vault |\n  §\nuser: bob",
		`password = """§"""`, `token = """§""" # note`, `token = '''§'''`, `token = r"""§"""`, "token = \"\"\"§",
		`token = \"\"\"§\"\"\"`, `password <- "§"`, `token<-'§'`, `msg="token: §" user="bob"`,
	}
	commandTexts = []string{
		`curl -su bob:§ url`, `curl -ku bob:§`, `curl -sSu 'bob:§' url`, `curl -fsSLu bob:§ url`, `curl -subob:§ url`,
		"curl -u\tbob:§ url", "curl\t-sSu\tbob:§", "curl --user\tbob:§", `curl -u  bob:§`, `['curl', '-sSu', 'bob:§']`,
	}
	pairTexts = []string{
		"- value: §\n  name: DB_PASSWORD", "- name: DB_PASSWORD\n  type: string\n  value: §",
		"- name: DB_PASSWORD # prod\r\n  # note\r\n\r\n  value: \"§\"\r\n- name: HOME\r\n  value: /root",
		"env:\n  - value: /root\n    name: HOME\n  - value: §\n    name: TOKEN\n  - value: xterm\n    name: TERM",
		"- value: |\n    §\n  name: TOKEN", "name: user\nvalue: bob\nname: token\nvalue: §",
		`value="§" name="password"`, `value=§ type=string key=api_key`, `{value: §, name: DB_PASSWORD}`,
		`name="password" label="Your code" value="§"`, `name=user value=bob name=password value=§`,
		`value=bob name=user value=§ name=password`,
	}
	promptTexts = []string{
		`Password for user postgres: §`, `Password for 'https://git.example': §`, `password (prod): §`,
		`Password (again) = "§"`, `SECRET_ID=§`, `VAULT_SECRET_ID=§ x=1`, `password：§`, `token： §`,
		`/prod/db/password -> §`, "field=password\t§ for bob", "user\tpassword\t§",
	}
)

func TestMask_MasksEveryWordOfUnquotedPassword(t *testing.T) {
	m := newWholeEventMatcher(t)
	for text, expected := range map[string]string{
		"password: correct horse battery":                    "password: ***",
		"db:\n  password: this is a secret\n  user: bob":     "db:\n  password: ***\n  user: bob",
		"DB_PASSWORD_DEV=correct horse\nHOME=/root":          "DB_PASSWORD_DEV=***\nHOME=/root",
		"Uid=app;Pwd=correct horse battery;Encrypt=true":     "Uid=app;Pwd=***;Encrypt=true",
		"user=bob password=correct horse battery ip=::1":     "user=bob password=*** ip=::1",
		"Login(password=correct horse, user=bob)":            "Login(password=***, user=bob)",
		"password -> correct horse (attempt 2)":              "password -> *** (attempt 2)",
		"password\tcorrect horse\tbob":                       "password\t***\tbob",
		"password: correct horse token = abc":                "password: *** = ***",
		"password: correct, horse & battery - staple # note": "password: *** # note",
		"password=hunter2 user=bob":                          "password=*** user=bob",
		"tried password: hunter2 for bob":                    "tried password: *** for bob",
		"token=abc request failed":                           "token=*** request failed",
		"password=*** login failed":                          "password=*** login failed",
		"<password><![CDATA[correct horse]]></password> a":   "<password>***</password> a",
	} {
		assertRows(t, text, maskEvent(t, m, `{"m":`+quoteJSON(text)+`}`), `{"m":`+quoteJSON(expected)+`}`)
		if strings.Contains(text, "horse") {
			assertRows(t, "a search of "+text, projectEvents(t, `select m where m ==+ "horse"`, `{"m":`+quoteJSON(text)+`}`))
		}
	}
}

func TestMask_MasksValueThatResemblesSyntax(t *testing.T) {
	m := newWholeEventMatcher(t)
	for text, expected := range map[string]string{
		"password: !hunter user=bob1":              "password: *** user=bob1",
		"password: secret user=bob":                "password: *** user=bob",
		`msg="token: YWJj=" user="bob"`:            `msg="token: ***" user="bob"`,
		"msg=\"password\thunter\"":                 "msg=\"password\t***\"",
		"curl url; mysql -pSuper":                  "curl url; mysql -p***",
		"['curl', 'mysql', '-pSuper']":             "['curl', 'mysql', '-p***']",
		"password\tstatus":                         "password\t***",
		"user\tbob\tpassword\thunter":              "user\tbob\tpassword\t***",
		"/prod/db/password -> hunter":              "/prod/db/password -> ***",
		"token = \"\"\"a\n\"b\" c\"\"\" next":      `token = """***""" next`,
		"- value: correct horse\n  name: PASSWORD": "- value: ***\n  name: PASSWORD",
	} {
		assertRows(t, text, maskEvent(t, m, `{"m":`+quoteJSON(text)+`}`), `{"m":`+quoteJSON(expected)+`}`)
	}
}

func TestMask_MasksPlainWordUnderQualifiedName(t *testing.T) {
	const shape = `{"GITHUB_TOKEN_RO":"§","api_key_v2":"§","ssn_backup":"§","TOKEN_GITHUB":"§",` +
		`"m":"SECRET_BILLING=§ api_key_v2=§","h":["Authorization","§","§1"]}`
	actual := maskEvent(t, newWholeEventMatcher(t, "ssn"), strings.ReplaceAll(shape, "§", "hunter"))
	assertRows(t, shape, actual, strings.NewReplacer("§1", "***", "§", "***").Replace(shape))
}

func TestMask_MasksWholeValueThatContainsAnotherSecret(t *testing.T) {
	m := newWholeEventMatcher(t)
	for event, expected := range map[string]string{
		`{"h":["Cookie","sid=1; token=2"]}`:          `{"h":["Cookie","***"]}`,
		`{"name":"cookie","value":"sid=1; token=2"}`: `{"name":"cookie","value":"***"}`,
		`{"h":["Authorization: Bearer","abc"]}`:      `{"h":["Authorization: ***","***"]}`,
	} {
		assertRows(t, event, maskEvent(t, m, event), expected)
	}
}

func TestMask_FindsPairsForShortAndNonASCIIRules(t *testing.T) {
	for rule, name := range map[string]string{"q": "Q", "*_cc": "userCC", "42": "42", "clé": "CLÉ", "ssn": "ſſn"} {
		const shape = `{"name":%q,"value":%q}`
		actual := maskEvent(t, newWholeEventMatcher(t, rule), fmt.Sprintf(shape, name, "abc"))
		assertRows(t, rule, actual, fmt.Sprintf(shape, name, "***"))
	}
}

func TestMask_LeavesDescriptionsOfSecretsUnchanged(t *testing.T) {
	m := newWholeEventMatcher(t)
	events := []string{
		`{"tokenCount":"12","token_type":"Bearer","password_policy":"nist800-63b","PASSWORD_POLICY":"strict"}`,
		`{"token_id":"4bf92f3577b34da6a3ce929d0e0e4736","password_changed_at":"2026-03-04T10:00:01Z","token_ro":true}`,
		`{"TOKEN_URL_PROD":"https://id.example/v2","DB_PASSWORD_FILE":"/run/db","secretName":"db-main-2"}`,
		`{"token_usage":{"input":3},"token_budget":4096,"token-service":"v1.22.3","password_step":"confirm"}`,
		`{"top":[["TOKEN_EXPIRED",412],["PASSWORD_RESET",3]],"name":"token_budget","value":4096}`,
		`{"codes":["PASSWORD_RESET","LOGIN_2FA"],"schemes":["Bearer","Basic"],"type":"token","value":3}`,
	}
	for _, text := range []string{
		"token_type=Bearer password_policy=strict TOKEN_TTL=3600 MAX_TOKEN_BATCH=16", "TokenService: user123 logged in",
		"PASSWORD_RESET: sent to bob", "pull token-service:build42", "INFO\tinvalid token\t{\"user\":\"bob\"}",
		"invalid password\tuser=bob", "ok\texample.com/token\t0.01s", `C:\secret\temp`, "$token->getValue()",
		"password reset for user123", "password is too short", "wrong password 3 times", "password attempt=12345",
		"--- PASS: TestLogin2", "auth: user123 logged in", `getSecret("db-main")`, "docker run -uroot app",
		`<input type="text" name="user" value="bob"><input type="password">`, "<name>user</name><value>bob</value>",
		"app:build42@sha256:0123abcd", "to:bob1234@example.com", "invalid password for bob: too short",
		`column "password" is missing`, `app --token-file /run/token --password-policy strict`,
		"service=auth\tstatus=500", "event=password\tstatus=500", "kind=secret\tname=db", "kind=\"secret\"\tname=db123",
		"event:password\tstatus:500", `event=password\tstatus=500`, "event=password\t500", "GET /token -> 500",
		"POST /login/password -> 302", "GET /token => 500", "GET /token → timeout",
		"/oauth/token -> 401", "GET /token: 500",
		"user\tpassword\temail", "method\tpath\ttoken\tstatus", "ID\tPassword\tCreatedAt\n", `user\tpassword\temail`,
		"token: str = None", "token <- next", "token：not found", "secretId=db-main-2 secret_id_ttl=10m",
		"invalid password for user bob: too short", "wrong password (attempt 2): retry", "curl -output a:b", "ps -su a:b",
		"- name: TOKEN\n  valueFrom: vault\n- type: string\n  value: 3", "- value: 3\n- name: TOKEN",
		"value=3 path=/oauth/token", "{value: 3, name: retries}, {name: token}",
	} {
		events = append(events, `{"message":`+quoteJSON(text)+`}`)
	}
	for _, event := range events {
		assertRows(t, event, maskEvent(t, m, event), event)
	}
}

func TestMask_ScansOrdinaryTextWithoutAllocating(t *testing.T) {
	m := newWholeEventMatcher(t)
	event := []byte(`{"m":` + quoteJSON("user\tpassword\temail\nGET /token -> 500\ncurl -sSL url\ntoken: str = None\n"+
		"value=3 name=retries\n- value: 3\n  name: retries\n") + `}`)
	allocationCount := testing.AllocsPerRun(5, func() {
		_, _ = m.Match(event, 0)
		m.Event()
	})
	if allocationCount > 0 && !isRaceEnabled {
		t.Errorf("%v allocations for %s, expected 0", allocationCount, event)
	}
}

func TestMask_KeepsListUnderQualifiedNameSearchable(t *testing.T) {
	const event = `{"token_buckets":[{"size":5}]}`
	assertRows(t, event, projectEvents(t, `select * where e["token_buckets"][*]["size"] == 5`, event), event)
}

// listSecretShapes returns events in which § is a secret.
func listSecretShapes() []string {
	shapes := slices.Concat(secretEvents, qualifiedNameEvents, listEvents, argumentEvents)
	for _, text := range slices.Concat(
		secretTexts, separatorTexts, configurationTexts, declarationTexts, commandTexts, pairTexts, promptTexts,
		encodedTexts, spacedTexts, argumentTexts, tableTexts, distantPairTexts, sentenceTexts, nearbyTexts,
	) {
		shapes = append(shapes, `{"message":`+quoteJSON(text)+`}`)
	}
	return shapes
}
