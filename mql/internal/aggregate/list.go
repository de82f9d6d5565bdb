package aggregate

import (
	"cmp"
	"iter"
	"slices"

	"github.com/mantid-io/mantid/internal/varint"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// list retains all values as JSON, each preceded by a comma.
type list struct {
	text []byte
	// runs splits text by [state.Pool.Sequence]. The values before the first run have the sequence 0.
	runs  []listRun
	count int64
}

// listRun begins at an offset in a list's text, after count values.
type listRun struct {
	sequence, count int64
	offset          int
}

const listRunBytes = 48

func newList() Accumulator { return new(list) }

func (a *list) Add(account *state.Account, v value.Value) {
	if a.isFull(account, v) {
		account.Refuse()
	} else if account.ReserveOrRefuse(a.computeCharge(account, v)) {
		a.push(account, v)
	}
}

// isFull reports whether adding v would make the list too large for a row.
func (a *list) isFull(account *state.Account, v value.Value) bool {
	return len(a.text)+len(v) >= account.Pool.MaxRowBytes
}

func (a *list) startsRun(account *state.Account) bool {
	return account.Pool.Sequence != 0 && (len(a.runs) == 0 || a.runs[len(a.runs)-1].sequence != account.Pool.Sequence)
}

// computeCharge returns the memory that pushing v takes, with spare capacity and garbage.
func (a *list) computeCharge(account *state.Account, v value.Value) int {
	if a.startsRun(account) {
		return 2*(len(v)+1) + listRunBytes
	}
	return 2 * (len(v) + 1)
}

// push appends v, which the caller has charged for.
func (a *list) push(account *state.Account, v value.Value) {
	if a.startsRun(account) {
		a.runs = append(a.runs, listRun{account.Pool.Sequence, a.count, len(a.text)})
	}
	a.text = append(append(a.text, ','), v...)
	a.count++
}

func (a *list) AppendResult(dst []byte) ([]byte, bool) {
	if len(a.text) == 0 {
		return dst, false
	}
	dst = slices.Grow(dst, len(a.text)+1)
	return append(append(append(dst, '['), a.text[1:]...), ']'), false
}

func (a *list) AppendState(dst []byte) []byte {
	if len(a.text) == 0 {
		return varint.AppendCount(dst, 0)
	}
	dst, _ = a.AppendResult(varint.AppendCount(dst, len(a.text)+1))
	return dst
}

func (a *list) MergeState(account *state.Account, d *varint.Decoder) {
	addElements(a, account, value.Decode(d))
}

// listChunk is the text of a run of a list's values.
type listChunk struct {
	text            []byte
	sequence, count int64
}

// iterateValues yields the values in the text of a list or a chunk.
func iterateValues(text []byte) iter.Seq[value.Value] {
	return func(yield func(value.Value) bool) {
		for start := 1; start < len(text); {
			end := start
			if text[start] == '"' || text[start] == '[' || text[start] == '{' {
				end = value.SkipValue(text, start)
			}
			for end < len(text) && text[end] != ',' {
				end++
			}
			if !yield(text[start:end]) {
				return
			}
			start = end + 1
		}
	}
}

// collectChunks returns the runs of the lists that getList finds in cells, in order of arrival.
func collectChunks(cells []PaneCell, getList func(Accumulator) *list) (chunks []listChunk) {
	for _, cell := range cells {
		source, previous := getList(cell.Accumulator), listRun{}
		for i := range len(source.runs) + 1 {
			next := listRun{count: source.count, offset: len(source.text)}
			if i < len(source.runs) {
				next = source.runs[i]
			}
			if text := source.text[previous.offset:next.offset]; len(text) > 0 {
				chunks = append(chunks, listChunk{text, previous.sequence, next.count - previous.count})
			}
			previous = next
		}
	}
	slices.SortStableFunc(chunks, func(x, y listChunk) int { return cmp.Compare(x.sequence, y.sequence) })
	return chunks
}

func (a *list) CombinePanes(account *state.Account, cells []PaneCell) {
	isTruncated := false
	for _, chunk := range collectChunks(cells, func(cell Accumulator) *list { return cell.(*list) }) {
		switch {
		case isTruncated:
			account.Pool.RefusedCount += chunk.count
		case len(a.text)+len(chunk.text) <= account.Pool.MaxRowBytes && account.Reserve(2*len(chunk.text)):
			a.text, a.count = append(a.text, chunk.text...), a.count+chunk.count
		default:
			isTruncated = true
			account.IsPartial = true
			for v := range iterateValues(chunk.text) {
				a.Add(account, v)
			}
		}
	}
}
