package streams

import (
	"bytes"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/wire"
)

func encodeRows(rows string) (messages []byte) {
	for row := range strings.FieldsSeq(rows) {
		messages = wire.AppendData(messages, []byte(row))
	}
	return wire.AppendComment(messages, "1 event: dropped")
}

type selectorFixture struct {
	jobSelector
	t   *testing.T
	now time.Time
}

// newSelectorFixture returns a selector whose current job, A-1, has sent rows.
func newSelectorFixture(t *testing.T, rows string) *selectorFixture {
	f := &selectorFixture{t: t, now: time.Unix(1e9, 0)}
	f.setCurrent("A-1")
	f.expectRows("A-1", rows, rows)
	return f
}

func (f *selectorFixture) expectRows(jobID, rows, expected string) {
	f.t.Helper()
	got := f.removeDuplicates(jobID, encodeRows(rows), f.now)
	if bytes.HasPrefix(got, []byte(": "+repeatPrefix)) {
		_, got, _ = bytes.Cut(got, messageEnd)
	}
	if !bytes.Equal(got, encodeRows(expected)) {
		f.t.Errorf("%q from %s gave %q, expected %q", rows, jobID, got, expected)
	}
}

func TestJobSelector_SendsRowOfOverlappingJobsOnce(t *testing.T) {
	f := newSelectorFixture(t, "1 1")
	replaced := f.setCurrent("A-2")
	f.expectRows("A-2", "1 2 2", "1 2 2")
	f.expectRows("A-1", "2 2 2 3 4", "2 3 4")
	f.expectRows("A-2", "3 3", "3")
	f.removeReplaced(replaced)
	f.expectRows("A-2", "3 2", "3 2")
}

// The successor lags by up to 3 rows at the switch, and again when the replaced job's output ends.
func TestJobSelector_DeduplicatesLaggingSuccessor(t *testing.T) {
	rows := strings.Fields("1 2 3 4 5 6 7 8 9")
	for _, repeatedRows := range []string{"", "x x "} {
		for first := range 4 {
			for split := first; split <= 6; split++ {
				f := newSelectorFixture(t, repeatedRows+"1 2 3")
				replaced := f.setCurrent("A-2")
				f.expectRows("A-1", "4 5 6", "4 5 6")
				f.expectRows("A-2", strings.Join(rows[first:split], " "), "")
				f.removeReplaced(replaced)
				f.expectRows("A-2", strings.Join(rows[split:], " "), "7 8 9")
			}
		}
	}
}

func TestJobSelector_KeepsNewRowEqualToEarlierOne(t *testing.T) {
	for name, c := range map[string]struct {
		oldRows, newRows string
		delay            time.Duration
	}{
		"repeated row":         {"a a b b", "a b a", 0},
		"successor not behind": {"a a b", "c b", 0},
		"old row":              {"a", "a", maxSuccessorLag + time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			f := newSelectorFixture(t, c.oldRows)
			f.now = f.now.Add(c.delay)
			f.removeReplaced(f.setCurrent("A-2"))
			f.expectRows("A-2", c.newRows, c.newRows)
		})
	}
}

func TestRowHistory_IsBounded(t *testing.T) {
	f := newSelectorFixture(t, "first")
	for n := range maxHistoryRows {
		f.expectRows("A-1", strconv.Itoa(n), strconv.Itoa(n))
	}
	f.setCurrent("A-2")
	f.expectRows("A-2", "first 0 "+strconv.Itoa(maxHistoryRows-1), "first")
}

func TestRelay_KeepsEqualRowsOfKafkaJobs(t *testing.T) {
	for readsKafka, expectedCount := range map[bool]int{true: 3, false: 2} {
		reply := httptest.NewRecorder()
		rl := &relay{selector: new(jobSelector), job: Job{ReadsKafka: func(string) bool { return readsKafka }}}
		rl.stream, _ = wire.StartSSE(reply)
		copyRows := func(jobID, rows string) {
			if err := rl.copyMessages(t.Context(), api.Endpoint{JobID: jobID}, bytes.NewReader(encodeRows(rows))); err != nil {
				t.Fatal(err)
			}
		}
		rl.selector.setCurrent("A-1")
		rl.selector.markEnded(rl.selector.setCurrent("A-2"))
		copyRows("A-1", "1 2")
		copyRows("A-2", "2")
		if count := strings.Count(reply.Body.String(), "data: "); count != expectedCount {
			t.Errorf("with readsKafka=%v got %q, expected %d rows", readsKafka, reply.Body, expectedCount)
		}
	}
}

func TestRelay_ReportsOnceThatRowsMayBeRepeated(t *testing.T) {
	numberRows := func(first, rowCount int) (rows string) {
		var numbers []string
		for n := range rowCount {
			numbers = append(numbers, strconv.Itoa(first+n))
		}
		return strings.Join(numbers, " ")
	}
	for name, c := range map[string]struct {
		// The old job sends earlierRows before the switch, and overlapRows after it. The new one follows after delay.
		earlierRows, overlapRows, newRows string
		delay                             time.Duration
		expectedCount                     int
	}{
		"all duplicates removed": {"1 2", "3 4", "2 3 4 5 5", 0, 0},
		"rows that repeat":       {"a a", "", "a a b", 0, 1},
		"successor far behind":   {"1 2", "", "2 3", 2 * maxSuccessorLag, 1},
		"long after the switch":  {"a a", "", "a", time.Hour, 0},
		"history overflow":       {numberRows(0, maxHistoryRows+1), "", "0", 0, 1},
		"overlap overflow":       {"", numberRows(0, maxUnpairedRows+1), strconv.Itoa(maxUnpairedRows), 0, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			reply := httptest.NewRecorder()
			rl := &relay{selector: new(jobSelector), job: Job{ReadsKafka: func(string) bool { return false }}}
			rl.stream, _ = wire.StartSSE(reply)
			copyRows := func(jobID, rows string) {
				if err := rl.copyMessages(t.Context(), api.Endpoint{JobID: jobID}, bytes.NewReader(encodeRows(rows))); err != nil {
					t.Fatal(err)
				}
			}
			rl.selector.setCurrent("A-1")
			copyRows("A-1", c.earlierRows)
			rl.selector.markEnded(rl.selector.setCurrent("A-2"))
			copyRows("A-1", c.overlapRows)
			time.Sleep(c.delay)
			copyRows("A-2", c.newRows)
			copyRows("A-2", "last")
			count := 0
			for line := range strings.Lines(reply.Body.String()) {
				comment, isComment := strings.CutPrefix(line, ": ")
				if isComment && strings.Contains(comment, "repeated") && lossNotices.accepts([]byte(comment)) {
					count++
				}
			}
			if count != c.expectedCount {
				t.Errorf("%s: got %d notices, expected %d", name, count, c.expectedCount)
			}
		})
	}
}
