package scan

import (
	"github.com/mantid-io/mantid/mql/internal/mask"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// The search of a [mask.Finder] costs more than the whole scan, so it covers only the values that a query reads. Every
// read goes through [Event.Get]. Once a check finds a secret, the whole event is masked and scanned again. The values
// that were read before contain no secret, and stay valid.

// textRecordingEvents is the number of events for which the scanner records strings after a whole event has been read.
// Recording is cheaper than the search that it saves by about this factor.
const textRecordingEvents = 16

// CheckAll checks nodes for secrets, and reports whether masking them changed the event.
func (e *Event) CheckAll(nodes []*Node) bool {
	stamp := e.Stamp
	for _, n := range nodes {
		if e.isUnchecked && e.slots[n.ID].stamp == e.Stamp {
			e.check(n)
		}
	}
	return e.Stamp != stamp
}

// check masks the event if the value of n contains a secret, or is the value of a pair that names one.
func (e *Event) check(n *Node) {
	s := &e.slots[n.SecretScope.ID]
	if s.stamp != e.Stamp || s.isChecked {
		return
	}
	s.isChecked = true
	v := value.Value(e.Data[s.start:s.end])
	if k := v.Kind(); k < value.String || k == value.String && !mask.MayHoldSecretText(v[1:len(v)-1]) {
		return
	}
	if len(v) == len(e.Data) {
		e.recordTextsUntil = e.Stamp + textRecordingEvents
		if e.recordsTexts && !e.mayHoldSecret() {
			e.isUnchecked = false
			return
		}
	}
	secrets := e.finder.Find(v)
	if len(secrets) == 0 {
		e.isUnchecked = len(v) < len(e.Data)
		return
	}
	if len(v) < len(e.Data) {
		secrets = e.finder.Find(e.Data)
	}
	e.isUnchecked = false
	e.textMasked = mask.ApplyReplacements(e.textMasked[:0], e.Data, secrets)
	if err := e.scan(e.textMasked); err != nil {
		panic("mql: masking made an event invalid: " + err.Error())
	}
}

// mayHoldSecret returns false for most events, from the strings that the scanner recorded and without a full search.
func (e *Event) mayHoldSecret() bool {
	for _, span := range e.texts {
		quoted := value.Value(e.scanned[span.start:span.end])
		if mask.HasTrigger(quoted[1:len(quoted)-1]) && len(e.finder.Find(quoted)) > 0 {
			return true
		}
		if span.isInList && quoted[1] == '-' { // a command's option
			return true
		}
		mayBeName := span.isPairName && (span.isInList || e.hasPairValue)
		if mayBeName && e.finder.IsSecretName(quoted) {
			return true
		}
	}
	return e.hasSecretInKey
}
