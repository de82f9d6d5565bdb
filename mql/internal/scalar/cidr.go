package scalar

import (
	"net/netip"
	"unsafe"

	"github.com/mantid-io/mantid/mql/internal/value"
)

func bindCIDRContains(constants []value.Value) (Binding, *ArgumentError) {
	text := getConstantText(constants[0])
	network, err := netip.ParsePrefix(text)
	if err != nil {
		return Binding{}, newArgumentError(0, `expected a network such as "10.0.0.0/8", found %.50q`, text)
	}
	return Binding{Evaluate: func(_ *Context, args []Arg) value.Value {
		// A conversion would allocate for each event. Nothing that refers to the string outlasts this call.
		address, err := netip.ParseAddr(unsafe.String(unsafe.SliceData(args[1].Text), len(args[1].Text)))
		address = address.WithZone("")
		return value.FromBool(err == nil && (network.Contains(address) || network.Contains(address.Unmap())))
	}}, nil
}
