package membership

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
)

func TestSelectBootstrapVoters_ChoosesOneBootstrapper(t *testing.T) {
	empty := func(id string) Hello { return Hello{Peer: api.Peer{NodeID: id, RaftID: id}, CanBootstrap: true} }
	a, b, c := empty("a"), empty("b"), empty("c")
	joiner, withState := Hello{Peer: a.Peer}, Hello{Peer: c.Peer, HasState: true}
	for _, tc := range []struct {
		self              Hello
		others            []Hello
		unresponsiveAddrs []string
		expectedCount     int
		expected          string
	}{
		{a, nil, nil, 0, "[a]"},
		{a, nil, []string{"x:1"}, 0, "may hold this installation's state"},
		{a, nil, []string{"x:1"}, 1, "[a]"},
		{a, []Hello{b}, nil, 3, "found 2 of the 3"},
		{a, []Hello{c, b}, nil, 3, "[a b c]"},
		{b, []Hello{a, c}, nil, 3, "master a has a lower Raft id"},
		{b, []Hello{joiner, c}, nil, 3, "[a b c]"},
		{joiner, []Hello{b, c}, nil, 0, "pass --bootstrap-expect"},
		{a, []Hello{b, withState}, nil, 3, "master c has state"},
		{a, []Hello{b, b}, nil, 3, "two masters are named b"},
	} {
		voters, err := selectBootstrapVoters(tc.self, tc.others, tc.unresponsiveAddrs, tc.expectedCount)
		var names []string
		for _, v := range voters {
			names = append(names, v.NodeID)
		}
		slices.Sort(names)
		if got := fmt.Sprint(names, err); !strings.Contains(got, tc.expected) {
			t.Errorf("%+v gave %s", tc, got)
		}
	}
}
