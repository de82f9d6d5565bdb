package api

import (
	"strings"
	"testing"
	"unicode/utf8"
)

// Text that is sent arrives byte for byte, and only what is not UTF-8 is refused.
func FuzzTextThatIsSent(f *testing.F) {
	for _, seed := range []string{"${a} {{b}} \"\n\x00", "\ufffd", `\ufffd`, `\` + "\xff", "\U0001F600 \u2028"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		body, err := encodeBody(Pair{Name: "app", Value: text})
		if (err == nil) != utf8.ValidString(text) ||
			err != nil && !strings.Contains(err.Error(), "invalid UTF-8 after `{\"name\":\"app\"") {
			t.Fatalf("%q gave %v", text, err)
		}
		var got Pair
		if _, err := Decode(body, &got); utf8.ValidString(text) && (err != nil || got.Value != text) {
			t.Errorf("%q arrived as %q, %v", text, got.Value, err)
		}
	})
}

func TestDecode_RejectsAnUnpairedSurrogate(t *testing.T) {
	for escaped, expected := range map[string]string{
		`\ud83d\ude00`: "\U0001F600", `\\ud83d`: `\ud83d`, `\ufffd`: "\ufffd",
		`\ud83d`: "", `\ude00\ud83d`: "", `\ud83d \ude00`: "", `\ud83d\u0041`: "",
	} {
		var got Pair
		_, err := Decode([]byte(`{"value":"`+escaped+`"}`), &got)
		if got.Value != expected || expected == "" && (err == nil || !strings.Contains(err.Error(), "column 11")) {
			t.Errorf("%s gave %q, %v", escaped, got.Value, err)
		}
	}
}
