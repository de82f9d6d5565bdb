package output

import (
	"slices"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// truncateRow returns the JSON object row, truncated to at most maxBytes, and the number of values that it omitted. The
// largest members share the space equally: a list retains its leading elements, and any other value becomes null. If the
// small members alone are too many, the last of them are omitted.
func truncateRow(row value.Value, maxBytes int) (out []byte, omittedCount int64) {
	var sizes []int
	available := maxBytes - len(row)
	for c := row.Children(); c.Next(); {
		sizes = append(sizes, len(c.Value))
		available += len(c.Value)
	}
	const minShare = 64 // numbers and short keys are always worth keeping
	share := max(computeShare(sizes, available), minShare)
	out = append(make([]byte, 0, maxBytes), '{')
	for c := row.Children(); c.Next(); {
		start, count := len(out), int64(0)
		out = value.AppendKey(out, c.Key)
		switch {
		case len(c.Value) <= share:
			out = c.Value.AppendJSON(out)
		case c.Value.Kind() == value.List:
			out, count = appendTruncatedList(out, c.Value, share)
		default:
			out, count = append(out, "null"...), 1
		}
		if len(out) >= maxBytes {
			out, count = out[:start], count+1
		}
		omittedCount += count
	}
	return append(out, '}'), omittedCount
}

// computeShare returns the largest size to which the larger of sizes can be truncated for all to fit in available.
func computeShare(sizes []int, available int) int {
	slices.Sort(sizes)
	for i, size := range sizes {
		if share := available / (len(sizes) - i); size > share {
			return share
		}
		available -= size
	}
	return available
}

func appendTruncatedList(dst []byte, elements value.Value, maxBytes int) (_ []byte, omittedCount int64) {
	start := len(dst)
	dst = append(dst, '[')
	for c := elements.Children(); c.Next(); {
		if omittedCount > 0 || len(dst)-start+max(len(c.Value), len("null"))+len(",]") > maxBytes {
			omittedCount++
			continue
		}
		if len(dst) > start+1 {
			dst = append(dst, ',')
		}
		dst = c.Value.AppendJSON(dst)
	}
	return append(dst, ']'), omittedCount
}
