package kafka

import (
	"testing"
	"time"
)

// Whatever metadata another program has committed, no record before the commit is read again, and a released partition
// resumes at its position.
func FuzzCommitMetadata(f *testing.F) {
	f.Add(`{"skip":5,"readers":[{"run":"a","released":true,"position":70,"latest":9},{"run":"b"}]}`)
	f.Add(`{"readers":[{"run":"a"},{"run":"a"}]}`)
	f.Fuzz(func(t *testing.T, metadata string) {
		p, _ := restorePartition(0, "a", 50, metadata, time.Time{})
		if p.position < 50 {
			t.Fatalf("%s resumes at %d", metadata, p.position)
		}
		releasedMetadata := p.encodeMetadata("a", true)
		if next, ok := restorePartition(0, "a", 50, releasedMetadata, time.Time{}); !ok || next.position != p.position {
			t.Errorf("%s was handed over as %s, and resumes at %d, %v", metadata, releasedMetadata, next.position, ok)
		}
	})
}
