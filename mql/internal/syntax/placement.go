package syntax

// placement says which nodes a clause accepts, besides those of any expression.
type placement uint8

const (
	allowAggregate placement = 1 << iota
	allowPrefix              // as the whole expression
	allowStar                // as the left side of a test
	inAggregate
)

// checkPlacement fails if e has a node that rules do not allow where it is. It returns e.
func (p *parser) checkPlacement(e *Expr, rules placement) *Expr {
	switch {
	case e.Op == OpAggregate && rules&inAggregate != 0:
		p.failAt(e.Offset, "an aggregate cannot hold another")
	case e.Op == OpAggregate && rules&allowAggregate == 0:
		p.failAt(e.Offset, "an aggregate belongs in select, having or order by; to filter on one, use having")
	case e.Op == OpPrefix && rules&allowPrefix == 0:
		p.failAt(e.Offset, "a prefix belongs in the select list, as an item of its own")
	case e.Path.HasStar() && rules&allowStar == 0:
		p.failAt(e.Offset, "[*] belongs on the left of a comparison")
	}
	rules &^= allowPrefix | allowStar
	if e.Op == OpAggregate {
		rules = inAggregate
	}
	for i, arg := range e.Args {
		if i == 0 && e.IsTest() {
			p.checkPlacement(arg, rules|allowStar)
		} else {
			p.checkPlacement(arg, rules)
		}
	}
	if e.Filter != nil {
		p.checkPlacement(e.Filter, rules)
	}
	return e
}
