package streams

import (
	"net/url"
	"regexp"

	"github.com/mantid-io/mantid/internal/wire"
)

const (
	// gapPrefix starts the notice of a loss of unknown size.
	gapPrefix = "events may be missing: "
	// repeatPrefix starts the notice of duplicates, which is reported as a loss is.
	repeatPrefix = "rows may be repeated: "
)

// lossPattern matches those and every [wire.Loss.String]. Workers send losses to the gateway only as that text.
var lossPattern = regexp.MustCompile(`^(` + gapPrefix + `|` + repeatPrefix + `|rows are partial: |\d+ events?: )`)

// noticeFilter says which comments a WebSocket client gets as frames.
type noticeFilter int

const (
	// lossNotices is the default, so a stream that loses nothing has only payloads.
	lossNotices noticeFilter = iota
	allNotices
	noNotices
)

// parseNoticeFilter takes an invalid value as absent, which keeps the notices of loss.
func parseNoticeFilter(params url.Values) noticeFilter {
	const name = "enableMetaMessages"
	isEnabled, err := wire.ParseBool(params.Get, name, false)
	switch {
	case err != nil || params.Get(name) == "":
		return lossNotices
	case isEnabled:
		return allNotices
	}
	return noNotices
}

func (f noticeFilter) accepts(comment []byte) bool {
	return f == allNotices || f == lossNotices && lossPattern.Match(comment)
}
