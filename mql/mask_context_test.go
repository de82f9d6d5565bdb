package mql_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/mql"
)

var (
	manyOptions = strings.Repeat("--verbose ", 200)
	manyFields  = strings.Repeat("path=/a/b ", 200)
	manyLines   = strings.Repeat("  other: text\n", 200)
)

// In these events and texts, § is a secret even if it is a plain word. See also listSecretShapes.
var (
	argumentEvents = []string{
		`{"args":["vault","login","§"]}`, `{"args":["redis-cli","-h","db","auth","§"]}`, `{"args":["AUTH","bob","§"]}`,
		`{"args":["htpasswd","-b","file","bob","§"]}`, `{"args":["setx","API_TOKEN","§"]}`,
		`{"args":["mysql","` + manyOptions + `","-p§"]}`, `{"api%5Fkey":"§","user%255Bpassword%255D":"§"}`,
		`{"name":"api%5Fkey","value":"§"}`, `{"|password|§|":"1"}`,
		`{"args":["smbclient","-U","bob%§"]}`, `{"args":["smbclient","-Ubob%§"]}`,
		`{"args":["rabbitmqctl","add_user","bob","§"]}`, `{"masterauth":"§"}`,
	}
	encodedTexts = []string{
		`access%5Ftoken=§`, `api%5fkey=§&page=1`, `%70%61%73%73%77%6F%72%64=§`, `api%5Fkey: §`, `password%3A%20§`,
		`redirect=%2Fcb%3Faccess_token%3D§%26x%3D1&y=2`, `a=%252Fcb%253Fapi%255Fkey%253D§%2526x%253D1`,
		`%7B%22password%22%3A+%22§%22%7D`, `h=Authorization%3A%20Bearer%20§`, `100% api%5Fkey=§ 5%`,
	}
	spacedTexts = []string{
		`ENV API_TOKEN §`, `ENV token "§"`, `setenv API_KEY §`, `setx API_TOKEN "§" /M`, `setx /M API_TOKEN §`,
		`set -gx GITHUB_TOKEN §`, `aws configure set aws_secret_access_key § --profile prod`,
		`npm config set //host/:_authToken §`, `CONFIG SET requirepass §`, `pulumi config set token §`,
		`git config --global github.token §`, "port 6379\nrequirepass §\n", `api_key "§";`,
		`token (prod): §`, `bad token (prod): §`, `API key (read only): §`, `using api_key [eu] = §`,
		"password=\n§", "password:\r\n§\r\nuser: bob", "Enter token: \n  §", "password = \\\n  §", "\"token\":\n\"§\"",
		"loaded token: |\n  §\nnext", "config=passwords:\n  §\nnext",
	}
	argumentTexts = []string{
		`redis-cli AUTH §`, `redis-cli -h db auth bob §`, `AUTH §`, `AUTH user §`, `[0 ::1] "AUTH" "bob" "§"`,
		`HELLO 3 AUTH default §`, `vault login §`, `/bin/vault login -method=token '§' && ls`, `vault operator unseal §`,
		`vault login -no-print §`, `htpasswd -b file user §`, `htpasswd -nbB -C 12 user § > file`,
		`echo § | docker login --password-stdin`, `echo -n "§" | helm registry login -u bob --password-stdin host`,
		`printf §|gh auth login --with-token`, `echo '§' | sudo -S ls`, `echo § | passwd --stdin bob`,
		`docker login --password-stdin host <<< "§"`, `mysql -password § db`,
		`masterauth §`, `smbclient //h/s -U bob%§`, `smbclient -U 'bob%§' //h/s`, `rabbitmqctl add_user bob §`,
		`rabbitmqctl -n node change_password bob '§'`,
		"mysql " + manyOptions + "-p§", "curl " + manyOptions + "\\\n" + manyOptions + "-sSu bob:§",
		"echo § | docker login " + manyOptions + "--password-stdin",
	}
	tableTexts = []string{
		`| password | § |`, `|token|§|`, "| user | bob |\n| API key | § |\n| host | db |", " password | §\n user | bob",
		`│ password │ § │`, "| `api_key` | § | prod |", "user,password\nbob,§\nann,§\n\ntotal, 2",
		"user\tpassword\temail\nbob\t§\tb@example.com", "id;note;api_key\r\n1;\"a;b\";§\r\n",
		"+----+----+\n| account | token |\n+----+----+\n| bob | § |\n| ann | § |\n+----+----+\n2 rows",
		"rows: service,api_key,region\nshop,§,eu", "| service | password |\n| shop | § |",
		"NAME     TOKEN        AGE\nbob      §   3d",
		"| password | user |\n|---|---|\n| § | bob |",
	}
	distantPairTexts = []string{
		"name=password " + manyFields + "value=§", "value=§ " + manyFields + "name=password",
		"- name: TOKEN\n" + manyLines + "  value: §", "- value: §\n" + manyLines + "  name: TOKEN",
		strings.Repeat("name=retries value=3 ", 100) + "name=password value=§", `name=password&type=text&value=§`,
	}
)

// In these texts, § is a secret if it is password-like.
var sentenceTexts = []string{
	`using token § for bob`, `the api key is §`, `token for user bob: §`, `got secret "§"`, `token(prod): §`,
	`token(prod):§`, "Your token:\n\n  §", `q=password+is+§`, `cmd=mysql+-p§`,
	`Bearer%20§`, `h=Bearer+§&x=1`, `Bearer%2520§`, `Bearer%2B§`, `sent AUTH § to the server`, `| pass | § |`,
}

func assertMaskedText(t *testing.T, m *mql.Matcher, text, expected string) {
	t.Helper()
	assertRows(t, text, maskEvent(t, m, `{"m":`+quoteJSON(text)+`}`), `{"m":`+quoteJSON(expected)+`}`)
}

func TestMask_MasksPlainWordInCertainContext(t *testing.T) {
	m := newWholeEventMatcher(t)
	for _, texts := range [][]string{encodedTexts, spacedTexts, argumentTexts, tableTexts, distantPairTexts} {
		for _, text := range texts {
			assertMaskedText(t, m, strings.ReplaceAll(text, "§", "hunter"), strings.ReplaceAll(text, "§", "***"))
		}
	}
	for _, event := range argumentEvents {
		actual := maskEvent(t, m, strings.ReplaceAll(event, "§", "hunter"))
		assertRows(t, event, actual, strings.ReplaceAll(event, "§", "***"))
	}
}

func TestMask_MasksValueAfterEveryDefaultNameAndSpace(t *testing.T) {
	m := newWholeEventMatcher(t)
	for _, rule := range mql.DefaultMaskRules() {
		name := strings.TrimPrefix(rule, "*")
		for _, spelling := range []string{name, strings.ToUpper(name)} {
			assertMaskedText(t, m, "using "+spelling+" "+canary, "using "+spelling+" ***")
		}
	}
}

func TestMask_MasksPercentEncodedFormOfEveryText(t *testing.T) {
	m := newWholeEventMatcher(t)
	for _, texts := range [][]string{separatorTexts, configurationTexts, spacedTexts, argumentTexts, tableTexts} {
		for _, text := range texts {
			text = strings.ReplaceAll(text, "§", canary)
			for range 3 {
				text = url.QueryEscape(text)
				actual := maskEvent(t, m, `{"m":`+quoteJSON("/a?b=%2F&q=%0A"+text)+`}`)[0]
				if strings.Contains(actual, canary) {
					t.Errorf("%s has a secret", actual)
				}
			}
		}
	}
}

func TestMask_MasksEntireSecretInContext(t *testing.T) {
	m := newWholeEventMatcher(t, "ssn")
	for text, expected := range map[string]string{
		`api%5Fkey=ab+cd%20ef&x=1`:                       `api%5Fkey=***&x=1`,
		`Bearer+a1b+cd/ef x`:                             `Bearer+*** x`,
		`| password | correct a|b horse | prod |`:        `| password | *** | prod |`,
		"name,ssn\nbob,123-45-6789":                      "name,ssn\nbob,***",
		"password,user\n\"a,\"\"b,c\",bob":               "password,user\n***,bob",
		"password=\ncorrect horse\nuser=bob":             "password=\n***\nuser=bob",
		"| user | password |\n| bob | a|b |":             "| user | password |\n| bob | *** |",
		"ENV DB_PASSWORD correct horse":                  "ENV DB_PASSWORD ***",
		"password: too short horse":                      "password: ***",
		"password: TooShort":                             "password: ***",
		`password: "expired"`:                            `password: "***"`,
		"curl -b sid=a.txt url":                          "curl -b *** url",
		"mysql -portal":                                  "mysql -p***",
		"echo bob:hunter | chpasswd":                     "echo *** | chpasswd",
		"password for https://bob:abc@host: hunter2 end": "password for https://bob:***@host: *** end",
	} {
		assertMaskedText(t, m, text, expected)
	}
}

func TestMask_LeavesSimilarMessagesUnchanged(t *testing.T) {
	m := newWholeEventMatcher(t)
	for _, text := range []string{
		"token bucket refilled", "invalid token for bob", "invalid token for user123", "POST /oauth/token HTTP/1.1",
		`secret "db-main-2" not found`, `unexpected token "else"`, "API_TOKEN is not set", "API_TOKEN missing",
		"API_TOKEN environment variable", "failed to set cookie header", "failed to set API_TOKEN for bob",
		"ENV TOKEN_URL https://id.example", "auth user123 logged in", "token (prod): expired", "token user=bob123",
		"AUTH failed for bob", "AUTH TLS", "INFO AUTH user bob logged in", "vault login failed: timeout",
		"vault login -method=oidc role=dev", "vault status now", "htpasswd -c file bob", "echo hello | grep password",
		"cat file | docker login --password-stdin", "echo start && cat file | docker login --password-stdin",
		"password=\nuser=bob", "password =\nuser = bob", "password:\nuser: bob", "password=\n\nnext", "token=\n[section]",
		"| user | password | email |", "INFO | auth | user logged in", "cat token | base64", "| /oauth/token | 200 |",
		"ps | grep password | sort | uniq", "| token | expired |", "user,token_type\nbob,Bearer",
		"/search?q=token%20bucket&tag=a%2Fb", "Bearer%20token%20missing", "token%5Ftype=Bearer", "50% of c++",
		"token: expired", "password: too short", "api_key: revoked.", "cookie: missing", "secret: invalid user=bob",
		"mysql -port 3306", "curl -b cookies.txt url", "curl -b /tmp/session url", "['curl', '-b', 'cookies.txt']",
		"mysql db\n" + manyOptions + "-print", strings.Repeat("name=retries value=3 ", 1000),
	} {
		assertMaskedText(t, m, text, text)
	}
}
