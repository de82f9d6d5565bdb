package wire

import "fmt"

const (
	// MaxValues bounds the values in a request or a control message. Decoded, a
	// value of two bytes can take hundreds, so a limit on bytes is not enough.
	MaxValues = 1 << 16
	maxLevels = 64
	// maxHelloBytes holds the longest query and filter with every byte escaped.
	maxHelloBytes = 256 << 10
)

// CheckJSONLimits refuses JSON of more than maxValues values or 64 levels. It allocates
// nothing, so call it before decoding. It does not check the syntax.
func CheckJSONLimits(text []byte, maxValues int) error {
	values, depth, isInString := 1, 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case isInString && c == '\\':
			i++
		case c == '"':
			isInString = !isInString
		case isInString:
		case c == '}' || c == ']':
			depth--
		case c == '{' || c == '[':
			values++
			depth++
			if depth > maxLevels {
				return fmt.Errorf("the JSON is nested over the limit of %d levels", maxLevels)
			}
		case c == ',':
			values++
		}
		if values > maxValues {
			return fmt.Errorf("the JSON is over the limit of %d values", maxValues)
		}
	}
	return nil
}
