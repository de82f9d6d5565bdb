package main

import (
	"strings"
	"testing"
)

func TestWriteJSON_EscapesTerminalControls(t *testing.T) {
	const text = "é<\x1b\u009b2J\u202e\x7f"
	for terminal, expected := range map[bool]string{
		true:  `"é<\u001b\u009b2J\u202e\u007f"`,
		false: "\"é<\\u001b\u009b2J\u202e\x7f\"",
	} {
		var out strings.Builder
		if err := writeJSON(&out, []string{text}, terminal); err != nil {
			t.Fatal(err)
		}
		expected = "[\n  " + expected + "\n]\n"
		if out.String() != expected {
			t.Errorf("with terminal %v: got %q, expected %q", terminal, &out, expected)
		}
	}
}
