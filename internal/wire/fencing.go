package wire

// MaxFencingScopes bounds the entries of [Subscribe.FencingTokens].
const MaxFencingScopes = 16

// FencingTokens holds the highest token in each scope. A scope stands for one job, since several jobs may share a
// subscription and their tokens cannot be compared. A consumer that is not a job has the scope 0 and the token 0.
type FencingTokens map[uint64]uint64

// Raise records a token, unless its scope has a higher one.
func (t FencingTokens) Raise(scope, token uint64) { t[scope] = max(t[scope], token) }

// IsFencedBy reports whether t has entries, and highest has a higher token for each of them.
func (t FencingTokens) IsFencedBy(highest FencingTokens) bool {
	for scope, token := range t {
		if token >= highest[scope] {
			return false
		}
	}
	return len(t) > 0
}
