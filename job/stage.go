package job

import (
	"fmt"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/wire"
)

// stage is the engine operator of one stage. Values pass through its operations as function calls, and the current
// record's time, key and metadata stay in current.
type stage struct {
	engine.Operator // a window operator, or a stateless one
	route           engine.Route
	hasTimeWindows  bool
	out             engine.Emitter
	read            func(*engine.Record)
	current         engine.Record
	buf             []byte
	keyListeners    []func(owns func(key string) bool)
	ownedGroups     *[engine.KeyGroups]bool
	// closesWindows is set for the job's last stage with time windows, and followsWindows for each stage after it, or
	// for all if there is none.
	closesWindows, followsWindows bool
	// isResult is set while the window in current, if there is one, is the one that the sink will see.
	isResult bool
}

type stateless struct{ engine.Stateless }

func (stateless) Process(*engine.Record) {}

func (j *Job) newStage(route engine.Route) *stage {
	s := &stage{Operator: stateless{}, route: route}
	j.stages = append(j.stages, s)
	return s
}

func (s *stage) hasWindows() bool { return s.Operator != stateless{} }

func (s *stage) Process(r *engine.Record) {
	s.current, s.isResult = *r, s.followsWindows
	if s.isResult && r.Metadata.Window != (wire.Span{}) {
		s.callWithRecover(s.read, r)
		return
	}
	s.read(r)
}

// markWindow reports that the current value's window may lack a result.
func (s *stage) markWindow() {
	if metadata := s.current.Metadata; s.isResult && (metadata.Partial || metadata.Window != wire.Span{}) {
		s.out.MarkWindow(metadata.Window)
	}
}

// recordFiltered is called when the job's code drops the current value. If that was partial, its window gets a marker,
// since the code might have kept the complete value.
func (s *stage) recordFiltered() {
	if s.current.Metadata.Partial {
		s.markWindow()
	}
}

func (s *stage) SetOwnedGroups(owns func(group int) bool) {
	s.Operator.SetOwnedGroups(owns)
	var owned [engine.KeyGroups]bool
	for group := range owned {
		owned[group] = owns(group)
	}
	if s.ownedGroups != nil && *s.ownedGroups == owned {
		return
	}
	s.ownedGroups = &owned
	for _, notify := range s.keyListeners {
		notify(func(key string) bool { return owned[engine.GroupOf([]byte(key))] })
	}
}

func (s *stage) dropInvalid(action string, err error) {
	s.out.RecordLoss(wire.Loss{Reason: wire.InvalidEvent, Count: 1, Detail: fmt.Sprintf("%s: %v", action, err)})
	s.markWindow()
}

// callWithRecover calls push and recovers from a panic, so that the other values of the same record are still
// processed.
func (s *stage) callWithRecover[T any](push func(T), value T) {
	defer func() {
		if failure := recover(); failure != nil {
			s.out.RecordLoss(engine.NewPanicLoss(failure))
			s.markWindow()
		}
	}()
	push(value)
}
