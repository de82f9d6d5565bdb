package expr

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/mask"
	"github.com/mantid-io/mantid/mql/internal/scan"
	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// CompileFilter returns the predicate that decides whether q accepts an event: where, and then sample. Either may be
// nil.
func (c *Compiler) CompileFilter(q *syntax.Query, where *syntax.Expr, sample *syntax.Sample) Predicate {
	holds := c.CompileCondition(where)
	switch {
	case sample == nil:
		return holds
	case sample.Strategy == syntax.RateStrategy:
		// Only a rate sample counts the events that the condition rejects.
		return func(env *Env) bool {
			isAdmitted := env.getRateLimiter(q).admit(env.Now, sample.Threshold)
			return holds(env) && env.recordSample(isAdmitted)
		}
	case sample.Strategy == syntax.RandomStrategy:
		return func(env *Env) bool {
			return holds(env) && env.recordSample(rand.Int64N(sample.Factor) < sample.Threshold)
		}
	}
	return compileStickyFilter(c.Tree, holds, sample)
}

func compileStickyFilter(t *scan.Tree, holds Predicate, sample *syntax.Sample) Predicate {
	keys := make([]*scan.Node, len(sample.Keys))
	for i, key := range sample.Keys {
		keys[i] = t.AddPath(fieldpath.FromKey(key).Steps)
	}
	// Appending the salt to a text multiplies its hash by a power of 31, and adds the hash of the salt.
	salt := strconv.AppendInt(nil, sample.Salt, 10)
	saltHash := continueJavaHash(0, salt)
	saltPower := continueJavaHash(1, salt) - saltHash
	return func(env *Env) bool {
		if !holds(env) {
			return false
		}
		hash, ok := env.hashKeys(keys)
		if masked := env.hashed.maskedKey; masked != nil {
			env.MaskedSampleKey = masked.Key
			return false // otherwise all such events would pass, or none
		}
		return env.recordSample(ok && computeStickyBucket(hash*saltPower+saltHash)%sample.Factor < sample.Threshold)
	}
}

// recordSample records a sample's decision, and returns it.
func (env *Env) recordSample(isSampled bool) bool {
	env.IsSampledOut = !isSampled
	return isSampled
}

// rateLimiter is the state of an RPS sample. Its seconds count from its first event.
type rateLimiter struct {
	isStarted             bool
	secondEnd, eventCount int64
}

func (r *rateLimiter) admit(now, perSecond int64) bool {
	if !r.isStarted {
		r.isStarted, r.secondEnd = true, now+1000
	}
	if now >= r.secondEnd {
		r.secondEnd, r.eventCount = now+1000-(now-r.secondEnd)%1000, 0
	}
	r.eventCount++
	return r.eventCount <= perSecond
}

func (env *Env) getRateLimiter(q *syntax.Query) *rateLimiter {
	limiter := env.rateLimiters[q]
	if limiter == nil {
		limiter = &rateLimiter{}
		env.rateLimiters[q] = limiter
	}
	return limiter
}

// InheritRateLimiter makes the RPS sample of q continue from its count in previous.
func (env *Env) InheritRateLimiter(previous *Env, q *syntax.Query) {
	if limiter := previous.rateLimiters[q]; limiter != nil {
		env.rateLimiters[q] = limiter
	}
}

// hashedKeys caches the last result of hashKeys, because many samples usually have the same keys.
type hashedKeys struct {
	stamp uint64
	keys  []*scan.Node
	hash  uint32
	ok    bool
	// maskedKey is one of keys whose value is masked, or nil.
	maskedKey *scan.Node
}

// hashKeys hashes the concatenated texts of keys. It returns false if the concatenation is empty.
func (env *Env) hashKeys(keys []*scan.Node) (uint32, bool) {
	h := &env.hashed
	if h.stamp != env.Stamp || !slices.Equal(h.keys, keys) {
		*h = hashedKeys{stamp: env.Stamp, keys: keys}
		for _, key := range keys {
			v := env.Get(key)
			if env.MayBeMasked && mask.HasMaskedPart(v) {
				h.maskedKey = key
			}
			text := v.Text(&env.Left)
			h.hash, h.ok = continueJavaHash(h.hash, text), h.ok || len(text) > 0
		}
	}
	return h.hash, h.ok
}

// continueJavaHash continues Java's String.hashCode, so that a sticky sample picks the
// same keys here as in Mantis's publishers.
func continueJavaHash(h uint32, text []byte) uint32 {
	for i := 0; i < len(text); {
		r, size := rune(text[i]), 1
		if r >= utf8.RuneSelf {
			r, size = utf8.DecodeRune(text[i:])
		}
		if r > 0xffff {
			high, low := utf16.EncodeRune(r)
			h, r = 31*h+uint32(high), low
		}
		h, i = 31*h+uint32(r), i+size
	}
	return h
}

// computeStickyBucket is the magnitude of MurmurHash3 (x86, 32 bits, seed 0) of h's
// four bytes; 0 stays 0.
func computeStickyBucket(h uint32) int64 {
	if h == 0 {
		return 0
	}
	h = bits.RotateLeft32(h*0xcc9e2d51, 15) * 0x1b873593
	h = (bits.RotateLeft32(h, 13)*5 + 0xe6546b64) ^ 4
	h = (h ^ h>>16) * 0x85ebca6b
	h = (h ^ h>>13) * 0xc2b2ae35
	signed := int64(int32(h ^ h>>16))
	return max(signed, -signed)
}
