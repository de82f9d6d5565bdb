package mql_test

import (
	"math/rand/v2"
	"strings"
	"testing"
)

// In these texts, § is a secret if it is random-looking. See also listSecretShapes.
var nearbyTexts = []string{
	`INSERT INTO users (name, password) VALUES ('bob', '§')`, "INSERT INTO `clients` (`id`,`api_key`) VALUES (1,'§')",
	`INSERT INTO users (password, name) VALUES ` + strings.Repeat(`('§', 'bob'), `, 20),
	`DETAIL:  Key (api_key)=(§) already exists.`, `Duplicate entry '§' for key 'users.api_key'`,
	`SET PASSWORD FOR 'bob'@'%' = '§'`, `SET PASSWORD FOR 'bob'@'localhost'='§'`, `SET PASSWORD FOR bob = '§'`,
	`SELECT * FROM t WHERE token IN ('§')`, `Incorrect API key provided: §`, `Bad API key given: §. Retry`,
	`A temporary password is generated for root@localhost: §`, `~ password = "§" -> "§"`,
	`password changed from '§' to '§'`, `<tr><td>password</td><td>§</td></tr>`, `db.password ........ §`,
	`§ is not a valid token`, `failed to parse token: unknown value §`,
}

var errorCauseTexts = []string{
	"failed to read secret: open /run/secrets/db: no such file or directory", "failed to parse token: EOF",
	"could not check password: sql: no rows in result set", "failed to get secret: AccessDeniedException: not authorized",
	"jwt: token is expired by 3m2s", "jwt: token has invalid claims", "jwt: token contains an invalid number of segments",
	`failed to get token: Post "https://idp.example/token": dial tcp 10.0.0.4:443: i/o timeout`,
	"error validating token: x509: certificate has expired", "Unable to refresh the access token: HTTP 503",
	"failed to hash password: bcrypt: password length exceeds 72 bytes", "cannot load API key: S3Exception: timeout",
	"failed to get token: oauth2: server response missing access_token", "failed to parse token: token is malformed",
}

func TestMask_MasksEntireWordNearName(t *testing.T) {
	m := newWholeEventMatcher(t)
	for text, expected := range map[string]string{
		`password changed from 'abc12345' to 'Summer2024'`:       `password changed from '***' to '***'`,
		`password is generated for root@localhost: k#9L,q>X(w2;`: `password is generated for root@localhost: ***`,
		`WHERE token IN ('x7,Kq(2Z)p', 'Zq7x/K2m+P9w==')`:        `WHERE token IN ('***', '***')`,
	} {
		assertMaskedText(t, m, text, expected)
	}
}

func TestMask_MasksGeneratedKeysNearName(t *testing.T) {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	const sampleCount, maxLeakCount = 2000, 4 // a key may be pronounceable by chance
	m, random, leakCount := newWholeEventMatcher(t), rand.New(rand.NewPCG(1, 2)), 0
	for range sampleCount {
		key := make([]byte, 24)
		for i := range key {
			key[i] = alphabet[random.IntN(len(alphabet))]
		}
		key[random.IntN(len(key))] = '7'
		if strings.Contains(maskEvent(t, m, `{"m":"Incorrect API key provided: `+string(key)+`"}`)[0], string(key)) {
			leakCount++
		}
	}
	if leakCount > maxLeakCount {
		t.Errorf("%d of %d keys are not masked, expected at most %d", leakCount, sampleCount, maxLeakCount)
	}
}

func TestMask_LeavesIdentifiersNearNameUnchanged(t *testing.T) {
	m := newWholeEventMatcher(t)
	for _, text := range []string{
		"invalid password for bob", "token expired request_id=Zq7xK2mP9w", "token expired user: Zq7xK2mP9w",
		"token expired, nonce: Zq7xK2mP9w", `token expired {"nonce":"Zq7xK2mP9w"}`, "token expired in trace Zq7xK2mP9w",
		"token expired 4bf92f3577b34da6a3ce929d0e0e4736", "token expired '4BF92F35-77b3-4da6-a3ce-929d0e0e4736'",
		`token expired "01ARZ3NDEKTSV4RRFFQ69G5FAV"`, "token read from /tmp/Zq7xK2mP9w", "token read by OAuth2Client",
		`token read by "OAuth2Client" and X509Certificate`, "token sent to https://a.example/Zq7xK2mP9w",
		`password authentication failed for user "app123"`, `no secret in namespace "team-42"`,
		"token expired\nZq7xK2mP9w", "Zq7xK2mP9w\ntoken expired", "token expired " + manyOptions + "Zq7xK2mP9w",
		"POST /oauth/token 200 Zq7xK2mP9w", "token_count is 3 in Zq7xK2mP9w", "token expired at '2027-01-10T10:00:00Z'",
		"token expired: request_id=Zq7xK2mP9w", "token signed with HmacSHA256 at 10/Jan/2027:10:00:00",
		"smbclient //h/s -U bob", "psql -U bob%a", "rabbitmqctl add_user bob", "rabbitmqctl delete_user bob now",
	} {
		assertMaskedText(t, m, text, text)
	}
}

func TestMask_LeavesErrorCausesUnchanged(t *testing.T) {
	m := newWholeEventMatcher(t)
	for _, text := range errorCauseTexts {
		assertMaskedText(t, m, text, text)
	}
}

func TestMask_MasksSecretAfterFailure(t *testing.T) {
	m := newWholeEventMatcher(t)
	for text, expected := range map[string]string{
		"failed to parse token: hunter2 is malformed":  "failed to parse token: *** is malformed",
		"failed to parse token: hunter2: malformed":    "failed to parse token: *** malformed",
		"failed to parse token: Bearer hunter2":        "failed to parse token: Bearer ***",
		`cannot set password: "correct horse"`:         `cannot set password: "***"`,
		"cannot parse cookie: sid=abc":                 "cannot parse cookie: ***",
		"cannot set password=hunter":                   "cannot set password=***",
		"failed to connect with password: hunter":      "failed to connect with password: ***",
		"failed to connect, password: hunter":          "failed to connect, password: ***",
		"ERROR db password: hunter":                    "ERROR db password: ***",
		"Authorization: token abcdef sent to the host": "Authorization: token *** sent to the host",
	} {
		assertMaskedText(t, m, text, expected)
	}
}
