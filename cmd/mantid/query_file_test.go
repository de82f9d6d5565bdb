package main

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

func runCommand(t *testing.T, stdin string, args ...string) (stdout, stderr string, err error) {
	var out, messages strings.Builder
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&messages)
	err = root.ExecuteContext(t.Context())
	if !utf8.ValidString(out.String() + messages.String()) {
		t.Errorf("%q printed invalid UTF-8: %q, %q", args, &out, &messages)
	}
	return strings.TrimSpace(out.String()), messages.String(), err
}

func writeInput(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestQueryFile_ReadsEveryFile(t *testing.T) {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, _ = writer.Write([]byte("[\n{\"n\":10},\n{\"n\":20}\n]"))
	writer.Close()
	plain, gzipped := writeInput(t, "a,b.jsonl", `{"n":1}`), writeInput(t, "b.json.gz", compressed.String())
	args := []string{"query", "--file", plain, "--file", gzipped, "--file", "-"}
	stdout, stderr, err := runCommand(t, `{"n":100}`, append(args, "select sum(n) as n")...)
	if stdout != `{"n":131}` || stderr != "" || err != nil {
		t.Errorf("got %q, %q, %v", stdout, stderr, err)
	}
	stdout, stderr, err = runCommand(t, "M\xfcnchen\n{\xfc}", append(args, "select sum(n) as n")...)
	if stdout != `{"n":31}` || !strings.Contains(stderr, "standard input, line 2") || err == nil {
		t.Errorf("with an unusable input: got %q, %q, %v", stdout, stderr, err)
	}
	stdout, stderr, err = runCommand(t, "never read", append(args, "select n limit 2")...)
	if stdout != "{\"n\":1}\n{\"n\":10}" || stderr != "" || err != nil {
		t.Errorf("with a limit: got %q, %q, %v", stdout, stderr, err)
	}
}

func TestQueryFile_GivesPartialRowsOfTruncatedGzip(t *testing.T) {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, _ = writer.Write([]byte("{}\n{}\n{"))
	writer.Flush()
	stdout, _, err := runCommand(t, "{}", "query", "--file", writeInput(t, "cut.gz", compressed.String()), "--file", "-",
		"select count(*) as n")
	if stdout != `{"n":3,"@partial":true}` || err == nil || !strings.Contains(err.Error(), "cut.gz: the compressed data") {
		t.Errorf("got %q, %v", stdout, err)
	}
}

func TestQueryFile_PrintsHints(t *testing.T) {
	events := strings.Repeat(`{"status":200,"path":"/","size":"-","ms":"5","ts":1772618401,"at":{"t":"2026-03-04 10:00:01"}}`+"\n",
		199) +
		`{"status":200,"size":"7","rare":true,"items":[{"id":1}]}`
	for query, expected := range map[string]string{
		"select * where staus == 200":                    "200 events, none with a field `staus`; there is `status`.",
		"select * where status == 404":                   "200 events, and none met the where clause.",
		"select * where rare == 1":                       "`rare` is a boolean in these events",
		"select sum(path)":                               "`path` is a non-numeric string in these events",
		"select count(*) window 1m":                      "one window; these fields look like times: ts, at.t\n",
		"select ms order by ms desc limit 1":             "order by `cast(ms as float)`",
		"select ms as s, count(*) group by s order by 1": "sort as text",
		"select path order by path limit 1":              "",
		"select sum(size)":                               "",
		"select * where rare == true":                    "",
		`select * where e["items"][*]["id"] == 1`:        "",
		`select * where e["items"][0]["id"] == 1`:        "",
		"select count(*) where status == 200":            "",
		"select count(*) window |10| limit 100000":       "",
	} {
		_, stderr, err := runCommand(t, events, "query", "--file", "-", query)
		if err != nil || !strings.Contains(stderr, expected) || expected == "" && stderr != "" {
			t.Errorf("%s gave %q, %v; expected %q", query, stderr, err, expected)
		}
	}
}

func TestQueryEdge_WritesValidUTF8ID(t *testing.T) {
	queries := writeInput(t, "q.jsonl", "{\"id\":\"\xfc\",\"query\":\"select a\"}")
	stdout, _, err := runCommand(t, `{"a":1}`, "query", "--file", "-", "--edge", "--queries", queries)
	if stdout != "{\"matched\":[\"\ufffd\"],\"event\":{\"a\":1}}" || err != nil {
		t.Errorf("got %q, %v", stdout, err)
	}
}

func TestFlags_RejectRepeatedValue(t *testing.T) {
	t.Setenv("MANTID_ADDR", "127.0.0.1:1")
	for command, expected := range map[string]string{
		"query --app a --app b select":        `already has "a"`,
		"apply -f a.hcl -f b.hcl":             `already has "a.hcl"`,
		"job logs A --stage 1 --stage 2":      `already has "1"`,
		"job run A -p a=1 --secret a=2":       `parameter "a" is given twice`,
		"query --file - --file - select\t*":   "--file - is given twice",
		"publish --stream a --stream b":       `already has "a"`,
		"publish --stream a --stream a a b c": "accepts at most 1 arg",
	} {
		_, _, err := runCommand(t, "", strings.Split(command, " ")...)
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s gave %v, expected %s", command, err, expected)
		}
	}
}

func TestQueryFile_ReportsSyntaxErrorInOneLineArray(t *testing.T) {
	args := []string{"query", "--file", "-", "select sum(n) as n"}
	stdout, stderr, err := runCommand(t, `[{"n":1},{"n":NaN},{"n":2}]`, args...)
	if stdout != `{"n":3}` || !strings.Contains(stderr, "left out 1 of 3") || err != nil {
		t.Errorf("with an invalid token: got %q, %q, %v", stdout, stderr, err)
	}
	stdout, _, err = runCommand(t, `[{"n":1},{"n":"x},{"n":2}]`, args...)
	if stdout != `{"n":1,"@partial":true}` || err == nil || !strings.Contains(err.Error(), "result is incomplete") {
		t.Errorf("with an unbalanced quote: got %q, %v", stdout, err)
	}
}

func TestQueryFile_PrintsJoinHints(t *testing.T) {
	const events = `{"s":"requests","id":1,"path":"/","user":7,"n":1}
		{"s":"replies","id":1,"status":200,"user":"7","n":2}`
	const join = " from requests join replies 1m on "
	for query, expected := range map[string]string{
		"select paht" + join + "id":                     "2 events, none with a field `paht`; there is `path`.",
		"select sum(path)" + join + "id":                "`path` is a non-numeric string in these events",
		"select *" + join + "id where status == 404":    "none met the where clause",
		"select *" + join + "usr":                       "none with a field `usr`; there is `user`.",
		"select *" + join + "path":                      "no event of `replies` has the key `path`.",
		"select *" + join + "user":                      "type number in `requests`, and string in `replies`.",
		"select *" + join + "n":                         "has the same `n` as one of `replies` within 1m0s.",
		"select * from requests join replys 1m on id":   "names the stream `replys`; there is `replies`.",
		"select * from request":                         "names the stream `request`; there is `requests`.",
		"select path" + join + "id where status == 200": "",
	} {
		_, stderr, err := runCommand(t, events, "query", "--file", "-", "--stream-field", "s",
			"--time-field", "n", "--time-unit", "s", query)
		hasWhereHint := strings.Contains(stderr, "where clause") && !strings.Contains(expected, "where clause")
		if err != nil || !strings.Contains(stderr, expected) || expected == "" && stderr != "" || hasWhereHint {
			t.Errorf("%s gave %q, %v; expected %q", query, stderr, err, expected)
		}
	}
}
