package fieldpath

import "github.com/mantid-io/mantid/mql/internal/value"

// Child returns the child of v that s selects. Of two members with the same key, the last one counts.
func Child(v value.Value, s Step, buf *[]byte) value.Value {
	var found value.Value
	switch {
	case v.Kind() == value.Object:
		for c := v.Children(); c.Next(); {
			if string(c.Key.Unquote(buf)) == s.Key {
				found = c.Value
			}
		}
	case v.Kind() == value.List && s.Kind == IndexStep:
		skip := s.Index
		if skip < 0 {
			for c := v.Children(); c.Next(); {
				skip++
			}
		}
		for c := v.Children(); skip >= 0 && c.Next(); skip-- {
			if skip == 0 {
				found = c.Value
			}
		}
	}
	return found
}

// Follow returns the value that steps lead to from v. They must not include a [StarStep].
func Follow(v value.Value, steps []Step, buf *[]byte) value.Value {
	if len(steps) > 0 && steps[0].IsSegment {
		v, _ = FollowDotted(v, steps, buf)
		return v
	}
	for _, s := range steps {
		v = Child(v, s, buf)
	}
	return v
}
