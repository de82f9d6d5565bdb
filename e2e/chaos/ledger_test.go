package chaos

import (
	"fmt"
	"testing"

	"github.com/mantid-io/mantid/job"
)

// newRow is a row of a window of a second.
func newRow(second int64, partial bool, numbers ...int) Row {
	return Row{
		job.Row[[]int]{Value: numbers, Partial: partial, Window: job.Span{Start: 1000 * second, End: 1000*second + 1000}},
		fmt.Sprint("row", second),
	}
}

// newLedger has the events 0 to 3, published at 10.1, 10.2, 15.1 and 15.2 s.
func newLedger(rows ...Row) *Ledger {
	l := new(Ledger)
	for _, at := range []int64{10_100, 10_200, 15_100, 15_200} {
		l.Publish(at)
	}
	for _, r := range rows {
		l.Add(r)
	}
	return l
}

func TestLedger_FindsDuplicates(t *testing.T) {
	for name, c := range map[string]struct {
		rows         []Row
		wrong, split bool
	}{
		"each once":             {rows: []Row{newRow(10, false, 0, 1), newRow(15, false, 2, 3)}},
		"a sink's retry":        {rows: []Row{newRow(10, false, 0, 1), newRow(10, false, 0, 1)}},
		"parts that say so":     {rows: []Row{newRow(10, false, 0), newRow(10, true, 1)}},
		"twice in a row":        {rows: []Row{newRow(10, false, 0, 0)}, wrong: true},
		"in two windows":        {rows: []Row{newRow(10, false, 0), newRow(11, false, 0)}, wrong: true},
		"twice though partial":  {rows: []Row{newRow(10, true, 0), newRow(10, true, 0, 1)}, wrong: true},
		"made up":               {rows: []Row{newRow(10, false, 4)}, wrong: true},
		"parts that seem whole": {rows: []Row{newRow(10, false, 0), newRow(10, false, 1)}, split: true},
	} {
		if l := newLedger(c.rows...); (l.Err() != nil) != c.wrong || (l.CheckSplitWindows() != nil) != c.split {
			t.Errorf("%s: the verdicts are %v and %v", name, l.Err(), l.CheckSplitWindows())
		}
	}
}

func TestLedger_ExplainsOnlyReportedLosses(t *testing.T) {
	for name, c := range map[string]struct {
		report    Row
		explained int
	}{
		"a partial row":                      {newRow(15, true, 3), 1},
		"a marker":                           {newRow(15, true), 1},
		"the next window, as it was in hand": {newRow(16, true), 1},
		"a whole row":                        {newRow(15, false, 3), 0},
		"an earlier window":                  {newRow(14, true), 0},
		"a later window":                     {newRow(17, true), 0},
	} {
		b := newLedger(newRow(10, false, 0, 1), c.report).Balance(0, 3)
		if b.Sent != 3 || b.Missing != 1 || b.First.Number != 2 || b.Explained != c.explained ||
			(b.Unexplained.Number == 2) == (c.explained == 1) {
			t.Errorf("%s: the balance is %+v", name, b)
		}
	}
}

func TestLedger_FindsCompleteWindows(t *testing.T) {
	l := newLedger(newRow(10, false, 0, 1), newRow(15, false, 2))
	if n, ok := l.CompleteAfter(10_500); !ok || n != 2 || !l.Reached(2) || l.Reached(3) {
		t.Errorf("the whole window begins at event %d (%v)", n, ok)
	}
	l.Add(newRow(15, true))
	_, whole := l.CompleteAfter(10_500)
	_, marked := l.FindMarker(15_000)
	if _, later := l.FindMarker(15_001); whole || !marked || later {
		t.Errorf("after a marker: whole %v, marked %v, marked later %v", whole, marked, later)
	}
	l.Add(newRow(16, true))
	if window, marked := l.FindMarker(16_000); marked {
		t.Errorf("the marker of %v, which has no unflagged row, counts as a failure", window)
	}
}
