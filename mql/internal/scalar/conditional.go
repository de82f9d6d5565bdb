package scalar

import "github.com/mantid-io/mantid/mql/internal/value"

func evaluateIf(_ *Context, args []Arg) value.Value {
	if args[0].Value.IsTruthy() {
		return args[1].Value
	}
	return args[2].Value
}

func evaluateCoalesce(_ *Context, args []Arg) value.Value {
	for _, arg := range args {
		if arg.Value != nil {
			return arg.Value
		}
	}
	return nil
}

func evaluateNullIf(c *Context, args []Arg) value.Value {
	if c.compare(args[0].Value, args[1].Value) == 0 {
		return nil
	}
	return args[0].Value
}

// selectExtreme returns least if sign is -1, and greatest if it is +1.
func selectExtreme(sign int) Evaluator {
	return func(c *Context, args []Arg) (extreme value.Value) {
		hasNumber := false
		for _, arg := range args {
			hasNumber = hasNumber || arg.Value.Kind() == value.Number
		}
		for _, arg := range args {
			v := arg.Value
			if hasNumber {
				v = c.retainNumber(v)
			}
			if v != nil && (extreme == nil || c.comparer.Compare(v, extreme)*sign > 0) {
				extreme = v
			}
		}
		return extreme
	}
}

// compare is the order of "order by", except that a numeric string is a number beside one.
func (c *Context) compare(a, b value.Value) int {
	if number := c.retainNumber(a); number != nil && b.Kind() == value.Number {
		a = number
	} else if number := c.retainNumber(b); number != nil && a.Kind() == value.Number {
		b = number
	}
	return c.comparer.Compare(a, b)
}

// retainNumber is [value.Value.AsNumber], with a result that is valid until Release.
func (c *Context) retainNumber(v value.Value) value.Value {
	number := v.AsNumber(&c.scratch)
	if number == nil || v.Kind() == value.Number {
		return number
	}
	return c.Unquote(v)
}
