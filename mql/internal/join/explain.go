package join

import (
	"fmt"
	"strings"
	"time"
)

// ExplainEmpty returns a sentence on why a join has paired no events, or "" if every join has paired some.
func (j *Joiner) ExplainEmpty() string {
	leftName := quoteStreams(j.leftStreams)
	for _, s := range j.stages {
		rightName := quoteStreams(s.Streams)
		if !s.hasPaired {
			return "The join paired no events: " + s.explainNoPairs([2]string{leftName, rightName}) + "."
		}
		leftName += " joined with " + rightName
	}
	return ""
}

func quoteStreams(streams []string) string { return "`" + strings.Join(streams, "`, `") + "`" }

func (s *stage) explainNoPairs(sideNames [2]string) string {
	key := s.LeftKey.Name()
	if !s.LeftKey.Equal(s.RightKey) {
		key += " = " + s.RightKey.Name()
	}
	for side, kinds := range s.keyKinds {
		if kinds == 0 {
			return fmt.Sprintf("no event of %s has the key `%s`", sideNames[side], s.getKey(side).Name())
		}
	}
	left, right := s.keyKinds[leftSide], s.keyKinds[rightSide]
	if left&right == 0 {
		return fmt.Sprintf("the key `%s` has the type %s in %s, and %s in %s", key,
			strings.Join(left.Names(), " or "), sideNames[leftSide],
			strings.Join(right.Names(), " or "), sideNames[rightSide])
	}
	return fmt.Sprintf("no event of %s has the same `%s` as one of %s within %v",
		sideNames[leftSide], key, sideNames[rightSide], time.Duration(s.Interval)*time.Millisecond)
}
