package api

import (
	"fmt"
	"strings"
	"testing"
)

func TestReceiver_DistinguishesRowsNoticesAndErrors(t *testing.T) {
	var got []string
	err := Receiver{
		Row:    func(event []byte) error { got = append(got, string(event)); return nil },
		Notice: func(loss string) { got = append(got, "lost "+loss) },
		Status: func(c Completeness) { got = append(got, fmt.Sprint("matched ", c.Matched)) },
	}.read(strings.NewReader(
		"data: {\"a\": 1}\n\n: 3 dropped: slow\n\n:\n\nevent: status\ndata: {\"matched\":7}\n\ndata: 2\r\n\r\nevent: " +
			"error\ndata: no more\n\ndata: 3\n\n"))
	text, expected := fmt.Sprintf("%q %v", got, err), `["{\"a\": 1}" "lost 3 dropped: slow" "matched 7" "2"] no more`
	if text != expected {
		t.Errorf("got %s, expected %s", text, expected)
	}
}
