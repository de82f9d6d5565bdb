package main

import (
	"slices"
	"testing"
	"time"

	"github.com/mantid-io/mantid/job/jobtest"
)

func TestWordCount_CountsEachWindowSeparately(t *testing.T) {
	got := jobtest.Run(t, declare, map[string]string{"window": "1s"},
		jobtest.Event{At: 0, Value: line{"Ho ho"}},
		jobtest.Event{At: time.Second, Value: line{"ho"}})
	expected := []string{
		`{"key":"ho","value":2,"@window":{"start":0,"end":1000}}`,
		`{"key":"ho","value":1,"@window":{"start":1000,"end":2000}}`,
	}
	if !slices.Equal(got.Rows, expected) {
		t.Errorf("got %s", got.Rows)
	}
}
