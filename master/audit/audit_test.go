package audit

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
)

func TestLog_KeepsChangesDuringFlood(t *testing.T) {
	log := Open(t.TempDir())
	defer log.Close()
	for _, file := range log.files {
		file.MaxSize, file.MaxBackups = 1, 1
	}
	startTime := time.Now()
	record := func(e api.AuditEntry) {
		e.Time = time.Now()
		if log.Record(e) != nil {
			t.Fatal("an entry was not recorded")
		}
	}
	record(api.AuditEntry{Who: "first", Status: 201})
	for i := range 60 {
		record(api.AuditEntry{Query: strings.Repeat("x", 200<<10), Status: []int{0, 403, 400}[i%3]})
		record(api.AuditEntry{Via: "Job-1", Status: 200, Query: strings.Repeat("x", 100<<10)})
	}
	record(api.AuditEntry{Who: "last", Status: 204})
	changes, err := log.readKind(t.Context(), "changes", startTime, 10)
	if err != nil || len(changes) != 2 || changes[0].Who != "first" {
		t.Errorf("%d changes are left (%v)", len(changes), err)
	}
	if last, err := log.Read(t.Context(), startTime, 2); err != nil || len(last) != 2 || last[0].Via != "Job-1" ||
		last[1].Who != "last" {
		t.Errorf("got %d entries (%v)", len(last), err)
	}
}

func FuzzLog_SurvivesTruncatedLine(f *testing.F) {
	f.Add([]byte(`{"time":"2027-01-01T00:00:00Z","who":"cut`))
	f.Fuzz(func(t *testing.T, damage []byte) {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "changes.log"), damage, 0o600); err != nil {
			t.Fatal(err)
		}
		log, now := Open(dir), time.Now()
		defer log.Close()
		err := log.Record(api.AuditEntry{Time: now, Who: "whole", Status: 200})
		entries, readErr := log.readKind(t.Context(), "changes", now, 1)
		if err != nil || readErr != nil || len(entries) != 1 || entries[0].Who != "whole" {
			t.Errorf("got %v (%v, %v)", entries, err, readErr)
		}
	})
}

func TestLog_ReadsRecentChangeDespiteOldRefusal(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	log, yesterday := Open(dir), now.Add(-24*time.Hour)
	defer log.Close()
	if err := errors.Join(
		log.Record(api.AuditEntry{Time: yesterday, Who: "refused", Status: 403}),
		os.Chtimes(filepath.Join(dir, "refusals.log"), yesterday, yesterday),
		log.Record(api.AuditEntry{Time: now, Who: "changed", Status: 201}),
		log.Record(api.AuditEntry{Time: now, Who: "queried"}),
	); err != nil {
		t.Fatal(err)
	}
	if got, err := log.Read(t.Context(), now.Add(-time.Hour), 10); err != nil || len(got) != 2 ||
		got[0].Who != "changed" || got[1].Who != "queried" {
		t.Errorf("the last hour has %v (%v)", got, err)
	}
}
