package value

import (
	"bytes"
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// MaxExactFloat is the magnitude from which a float64 cannot represent every integer.
const MaxExactFloat = 1 << 53

// AsNumber returns v if it is a number, and otherwise the result of [Value.UnquoteNumber].
func (v Value) AsNumber(buf *[]byte) Value {
	if v.Kind() == Number {
		return v
	}
	return v.UnquoteNumber(buf)
}

// UnquoteNumber returns the content of a string that is entirely a JSON number, and nil for any other value. The result
// is part of v or of *buf.
func (v Value) UnquoteNumber(buf *[]byte) Value {
	if v.Kind() != String || v[1]-'0' > 9 && v[1] != '-' && v[1] != '\\' {
		return nil
	}
	text := v.Unquote(buf)
	if NumberEnd(text, 0) != len(text) {
		return nil
	}
	return text
}

// SmallInt parses a number that is an integer of at most 18 digits.
func (v Value) SmallInt() (int64, bool) {
	digits, sign := v, int64(1)
	if v[0] == '-' {
		digits, sign = v[1:], -1
	}
	if len(digits) > 18 {
		return 0, false
	}
	n, rest := accumulateDigits(0, digits)
	return sign * n, len(rest) == 0
}

// Float returns the nearest float64 to a number, infinite if it is out of range.
func (v Value) Float() float64 {
	if f, ok := v.parseShortDecimal(); ok {
		return f
	}
	f, _ := strconv.ParseFloat(string(v), 64)
	return f
}

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14}

// parseShortDecimal parses a number of at most 15 characters that has no exponent. Its digits and its power of ten are
// then both exact as a float64, so one division rounds correctly. Package strconv takes longer to get there.
func (v Value) parseShortDecimal() (float64, bool) {
	if len(v) > len(powersOfTen) {
		return 0, false
	}
	sign := 1.0
	if v[0] == '-' {
		v, sign = v[1:], -1
	}
	digits, rest := accumulateDigits(0, v)
	if len(rest) == 0 {
		return float64(int64(sign) * digits), true
	}
	if rest[0] != '.' {
		return 0, false
	}
	fraction := rest[1:]
	digits, rest = accumulateDigits(digits, fraction)
	return sign * float64(digits) / powersOfTen[len(fraction)], len(rest) == 0
}

// accumulateDigits appends the digits at the start of text to n, and returns the rest of text.
func accumulateDigits(n int64, text []byte) (int64, []byte) {
	for i, c := range text {
		if c-'0' > 9 {
			return n, text[i:]
		}
		n = n*10 + int64(c-'0')
	}
	return n, nil
}

// IsInteger reports whether a number is written without a fraction or an exponent.
func (v Value) IsInteger() bool {
	return !slices.ContainsFunc(v, func(c byte) bool { return c == '.' || c > '9' })
}

// appendExact appends a number in one form for each value: an integer's own
// digits, or the shortest digits of the float64, with no exponent.
func (v Value) appendExact(dst []byte) []byte {
	if v.IsInteger() && string(v) != "-0" {
		return append(dst, v...)
	}
	f := v.Float()
	if f == 0 {
		return append(dst, '0')
	}
	return strconv.AppendFloat(dst, f, 'f', -1, 64)
}

// CompareNumbers compares two numbers. Integers compare exactly at any size.
func CompareNumbers(a, b Value) int { return CompareParsed(a, a.Float(), b, b.Float()) }

// CompareParsed is [CompareNumbers] for a caller that has the results of [Value.Float].
func CompareParsed(a Value, aFloat float64, b Value, bFloat float64) int {
	if aFloat != bFloat || math.Abs(aFloat) < MaxExactFloat {
		return cmp.Compare(aFloat, bFloat)
	}
	if math.IsInf(aFloat, 0) && (!a.IsInteger() || !b.IsInteger()) {
		// A fraction out of range is infinite, beyond every integer.
		rank := func(v Value) float64 {
			if v.IsInteger() {
				return 0
			}
			return aFloat
		}
		return cmp.Compare(rank(a), rank(b))
	}
	var aBuffer, bBuffer [32]byte
	x, y := a.appendExact(aBuffer[:0]), b.appendExact(bBuffer[:0])
	order := cmp.Or(cmp.Compare(len(x), len(y)), bytes.Compare(x, y))
	if aFloat < 0 {
		return -order
	}
	return order
}

// appendNumberText appends a number as Java prints a long or a double.
func (v Value) appendNumberText(dst []byte) []byte {
	if v.IsInteger() {
		return v.appendExact(dst)
	}
	f := v.Float()
	format := byte('E')
	if size := math.Abs(f); size == 0 || size >= 1e-3 && size < 1e7 {
		format = 'f'
	}
	var buf [32]byte
	digits, exponent, scientific := bytes.Cut(strconv.AppendFloat(buf[:0], f, format, -1, 64), []byte("E"))
	dst = append(dst, digits...)
	if bytes.IndexByte(digits, '.') < 0 {
		dst = append(dst, ".0"...)
	}
	if scientific {
		n, _ := strconv.Atoi(string(exponent))
		dst = strconv.AppendInt(append(dst, 'E'), int64(n), 10)
	}
	return dst
}

// AppendFloat appends f as JSON. JSON has no infinity or NaN, so those become strings.
func AppendFloat(dst []byte, f float64) []byte {
	magnitude := math.Abs(f)
	switch {
	case f != 0 && magnitude < MaxExactFloat && f == math.Trunc(f):
		return strconv.AppendInt(dst, int64(f), 10) // the same digits, faster
	case math.IsInf(f, 0) || math.IsNaN(f):
		return strconv.AppendQuote(dst, strconv.FormatFloat(f, 'g', -1, 64))
	case magnitude != 0 && (magnitude < 1e-6 || magnitude >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, 64)
}

// IsFinite reports whether f is neither infinite nor NaN.
func IsFinite(f float64) bool { return !math.IsInf(f, 0) && !math.IsNaN(f) }

var decimalParts = regexp.MustCompile(`^(?:\+|(-))?(\d*)(?:(\.)(\d*))?([eE][+-]?\d+)?$`)

// ParseDecimal returns word as a JSON number, if it is entirely a decimal number. It also accepts "+1", "01" and ".5".
func ParseDecimal(word string) (Value, bool) {
	m := decimalParts.FindStringSubmatch(word)
	if m == nil || m[2] == "" && m[4] == "" {
		return nil, false
	}
	number := m[1] + cmp.Or(strings.TrimLeft(m[2], "0"), "0")
	if m[3] != "" {
		number += "." + cmp.Or(m[4], "0")
	}
	return Value(number + m[5]), true
}
