package mql_test

import (
	"strings"
	"testing"

	"github.com/mantid-io/mantid/mql"
)

// Mantis's publisher sees secrets. It must not test them, and must send what the worker needs to find them.
func TestMantisPlan_DoesNotTestSecrets(t *testing.T) {
	for query, expected := range map[string]string{
		`select id where url ==+ "token=a"`:         `select id from stream where url != null`,
		`select id where url ==~ /.*=a.*/`:          `select id from stream where url != null`,
		`select e["credentials"]["guess"]`:          `select credentials from stream`,
		`select e["hits"]["/cb?token=x"]`:           `select hits from stream`,
		`select value`:                              `select * from stream`,
		`select e[^"old"]`:                          `select * from stream`,
		`select e["header"]["value"]`:               `select header from stream`,
		`select id where e["h"]["value"] == "x"`:    `select h, id from stream`,
		`select id where smtpPass == "x"`:           `select id, smtpPass from stream`,
		`select id where url != "/cb?token=x"`:      `select id, url from stream`,
		`select id where url == "/cb?token=***"`:    `select id, url from stream`,
		`select id where url == "/cb?state=public"`: `select id from stream where url == "/cb?state=public"`,
	} {
		plan := mustParse(t, query).PlanForMantis(newDefaultMask(t))
		if actual := plan.Texts[mql.DefaultStream]; actual != expected {
			t.Errorf("%s became %s, expected %s", query, actual, expected)
		}
	}
}

// A worker's counts show whether Mantis's publisher sent an event, so that must not depend on the event's secret.
func TestMantisPlan_SendsEventRegardlessOfSecret(t *testing.T) {
	shapes := listSecretShapes()
	for _, shape := range shapes[:scaleCaseCount(len(shapes))] {
		guessed, other := strings.ReplaceAll(shape, "§", canary), strings.ReplaceAll(shape, "§", "0th3rV4lue")
		for _, path := range listPaths("e", decodeJSON(t, guessed)) {
			queries := []string{"select 1 where " + path + ` ==~ /.*S3CR.*/`, "select 1 where " + path + " != null"}
			for _, test := range []string{` ==+ "S3CR"`, ` like "%S3CR%"`, ` == "` + canary + `"`, ` > "S"`} {
				queries = append(queries, "select 1 where "+path+test, "select 1 where not ("+path+test+")")
			}
			for _, query := range queries {
				text := mustParse(t, query).PlanForMantis(newDefaultMask(t)).Texts[mql.DefaultStream]
				isSent := func(event string) bool {
					tokens := mantisToken.FindAllString(text, -1)
					return publishViaMantis(t, tokens, testEvent{text: event, decoded: decodeJSON(t, event)}) != nil
				}
				if isSent(guessed) != isSent(other) {
					t.Errorf("%s, translated to %s, reveals the secret in %s", query, text, shape)
				}
			}
		}
	}
}
