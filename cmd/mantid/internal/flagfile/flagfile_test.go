package flagfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

// loadFlags returns the flags' values after parsing args and loading a file that holds text.
func loadFlags(t *testing.T, text string, args ...string) (string, error) {
	t.Helper()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	name := flags.String("node-id", "none", "")
	count := flags.Int("count", 1, "")
	join := flags.StringSlice("join", []string{"default"}, "")
	wait, on := flags.Duration("wait", 0, ""), flags.Bool("on", false, "")
	flags.String("config", "", "")
	path := filepath.Join(t.TempDir(), "m.hcl")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	_, err := Load(flags, path, "config")
	return fmt.Sprintf("%s %d %v %v %v", *name, *count, *join, *wait, *on), err
}

func TestLoad_PrefersFlagsThenFileThenDefaults(t *testing.T) {
	const full = "node-id = \"m1\"\ncount = 3\njoin = [\"a\", \"b\"]\nwait = \"90s\"\non = true\n"
	for _, c := range []struct{ text, args, expected string }{
		{"# nothing\n", "", "none 1 [default] 0s false"},
		{full, "", "m1 3 [a b] 1m30s true"},
		{full, "--count 1 --join c --on=false", "m1 1 [c] 1m30s false"},
		{`join = "a"`, "", "none 1 [a] 0s false"},
		{`join = []`, "", "none 1 [] 0s false"},
	} {
		if got, err := loadFlags(t, c.text, strings.Fields(c.args)...); err != nil || got != c.expected {
			t.Errorf("%q with %q gave %s, %v; expected %s", c.text, c.args, got, err, c.expected)
		}
	}
}

func TestLoad_ErrorNamesFileAndLine(t *testing.T) {
	for line, expected := range map[string]string{
		`node_id = "m1"`:   `Did you mean "node-id"?`,
		`config = "other"`: `"config" is not expected`,
		`server {}`:        `"server" are not expected`,
		`count = "three"`:  `count: "three" is no valid int`,
		`count = 1.5`:      `"1.5" is no valid int`,
		`count = [1]`:      "must be of the type int",
		`join = [["a"]]`:   "must be of the type stringSlice",
		`node-id = null`:   "must be of the type string",
		`node-id = m1`:     "Variables not allowed",
		`node-id = "m1`:    "Invalid multi-line string",
		`on = false`:       "Attribute redefined",
	} {
		_, err := loadFlags(t, "on = true\n"+line+"\n")
		if err == nil || !strings.Contains(err.Error(), "m.hcl:2") ||
			!strings.Contains(err.Error(), expected) {
			t.Errorf("%s gave %v, expected line 2 and %s", line, err, expected)
		}
	}
}
