package value

// Kind is a JSON type.
type Kind uint8

// The kinds, in sort order.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Object
)

// Kind returns the type of v.
func (v Value) Kind() Kind {
	if len(v) == 0 {
		return Null
	}
	switch v[0] {
	case '"':
		return String
	case 't', 'f':
		return Bool
	case '[':
		return List
	case '{':
		return Object
	}
	return Number
}

// KindSet is a set of JSON types, with the bit 1<<k for each [Kind] k.
type KindSet uint8

// NumericStrings is in a set beside [String] if a query reads the field as a number, and some string was numeric.
const NumericStrings KindSet = 1 << (Object + 1)

var kindNames = [...]string{"null", "boolean", "number", "string", "list", "object", "numeric string"}

// Names returns the types in the set.
func (k KindSet) Names() (names []string) {
	for i, name := range kindNames {
		if k&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}
