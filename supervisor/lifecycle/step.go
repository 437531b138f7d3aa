package lifecycle

import (
	"syscall"
	"time"

	"github.com/drainit/drainit/forward"
)

// step is one transition in the making.
type step struct {
	State
	now     time.Duration
	actions []Action
}

// Step returns the state after an event at the time now, and the actions that
// it calls for, in order.
func Step(state State, now time.Duration, event Event) (State, []Action) {
	if state.Phase == Done {
		return state, nil
	}
	s := step{State: state, now: now}
	switch event.Kind {
	case Deadline:
		s.deadline()
	case Signal:
		s.signal(event)
	case Started:
		if s.Phase == Starting {
			s.Phase, s.Started = Running, true
		}
	case StartFailed:
		if s.Phase == Starting {
			s.status = event.Status
			s.begin(NeverStarted, forward.Order{Signal: syscall.SIGTERM})
		}
	case Exited:
		s.serviceExited(event)
	case OrphanExited:
		if code := event.Status.Code(); s.Phase == Stopping && s.leftover == 0 && !s.isStopCode(code) {
			s.leftover = code
		}
	case Empty:
		if s.Phase > Running && s.Phase < Finishing {
			s.finish()
		}
	case Reachable:
		if event.OK {
			s.giveUpAt = Never
		} else if s.Phase == Stopping && s.Timeout == Never {
			s.giveUpAt = min(s.giveUpAt, now+unreachablePatience)
		}
	case Readiness:
		if s.Phase == Running {
			s.ChecksPass, s.BeenReady = event.OK, s.BeenReady || event.OK
		}
	case Liveness:
		if s.Phase == Running {
			if s.Failing = !event.OK; s.Failing && s.config.StopIfUnhealthy {
				s.begin(Unhealthy, s.orderFor(syscall.SIGTERM))
			}
		}
	case Holds:
		s.holds = !event.OK
		s.endWaiting()
	case Drained:
		if s.connections {
			s.connections, s.waitEnd = false, Never
			s.endWaiting()
		}
	case HookDone:
		s.hookDone(event.OK)
	}
	return s.State, s.actions
}

func (s *step) do(action Action) { s.actions = append(s.actions, action) }

// orderFor returns what the service gets when sig stops it.
func (s *step) orderFor(sig syscall.Signal) forward.Order {
	if ladder := s.config.Ladder; len(ladder) > 0 {
		return forward.Order{Signal: ladder[0].Signal, Chosen: true}
	}
	if to, rewritten := s.config.Rewrites.Apply(sig); rewritten && to != 0 {
		return forward.Order{Signal: to, Chosen: true}
	}
	return forward.Order{Signal: sig}
}

func (s *step) signal(event Event) {
	sig := event.Signal
	to, rewritten := s.config.Rewrites.Apply(sig)
	graceful := event.OK && !rewritten && len(s.config.Ladder) == 0
	request := s.config.StopOn.Has(sig) || graceful
	switch {
	case to == 0 || s.Phase >= Killing:
	case request && s.Phase <= Running:
		order := s.orderFor(sig)
		order.ServerOnly = graceful
		if s.Phase == Starting { // a hook is not the program that --stop-signal describes
			order = forward.Order{Signal: sig, ServerOnly: graceful}
		}
		s.Request = sig
		s.begin(Requested, order)
	case request && s.Phase < Stopping:
		if sig == syscall.SIGINT {
			s.abandonWaits()
			s.stop()
		}
	case request && s.Cause != Requested && s.Request == 0:
		// This stop began by itself and has signalled already. To forward the
		// platform's first request would be a second signal.
		s.Request = sig
	case s.Phase > Starting:
		s.do(Action{Kind: Forward, Order: forward.Order{Signal: to, Chosen: rewritten}})
	}
}

// begin starts a stop. Nothing later moves its deadline.
func (s *step) begin(cause Cause, order forward.Order) {
	s.Cause, s.order, s.Began, s.Timeout = cause, order, s.now, s.config.OwnTimeout
	if cause == Requested {
		s.Timeout = s.config.Timeout
	}
	s.reportAt = s.now + firstReport
	s.do(Action{Kind: BeginStop})

	delay := s.config.DrainDelay
	if delay >= s.Timeout { // the timeout is automatic, and shorter than the one that the delay was meant for
		delay = s.Timeout / 2
	}
	if delay > 0 && s.serving() {
		s.Phase, s.waitEnd = Draining, later(s.now, delay)
	} else {
		s.wait()
	}
}

// serving reports whether there is a service to prepare for its stop.
func (s *step) serving() bool { return s.Started && !s.exited }

func (s *step) wait() {
	s.Phase, s.waitEnd = Waiting, Never
	if s.config.DrainConnections && s.serving() {
		s.connections, s.waitEnd = true, s.waitLimit()
		s.do(Action{Kind: WatchConnections})
	}
	s.endWaiting()
}

// endWaiting moves on if nothing is left to wait for.
func (s *step) endWaiting() {
	if s.Phase != Waiting || s.connections || s.holds {
		return
	}
	if s.config.PreStop && s.serving() && s.runHook(PreStop, s.waitLimit()) {
		s.Phase = Preparing
	} else {
		s.stop()
	}
}

// runHook starts a hook if there is time for it.
func (s *step) runHook(hook Hook, limit time.Duration) bool {
	if limit <= s.now {
		s.do(Action{Kind: AbandonHook, Hook: hook})
		return false
	}
	s.hook, s.waitEnd = hook, min(later(s.now, s.config.HookTimeout), limit)
	s.do(Action{Kind: RunHook, Hook: hook})
	return true
}

func (s *step) abandonWaits() {
	if s.connections {
		s.do(Action{Kind: AbandonConnections})
	}
	if s.hook != "" {
		s.do(Action{Kind: AbandonHook, Hook: s.hook})
	}
	s.connections, s.hook, s.waitEnd = false, "", Never
}

// stop takes the first step of stopping the service.
func (s *step) stop() {
	s.Phase, s.firstStep = Stopping, s.now
	switch ladder := s.config.Ladder; {
	case !s.Started:
		s.rung = len(ladder)
	case len(ladder) > 0 && ladder[0].After == 0:
		s.rung = 1
	}
	// The waits may have used their three quarters. Asking then gets half of the rest.
	limit := max(s.waitLimit(), s.now+(s.KillAt()-s.now)/2)
	if !s.config.Ask || !s.serving() || !s.runHook(Ask, limit) {
		s.sweep()
	}
}

// sweep sends the first stop signal, unless one has gone out.
func (s *step) sweep() {
	if !s.swept {
		s.swept = true
		if s.Started && s.rung == 0 && len(s.config.Ladder) > 0 {
			s.rung = 1 // its first rung was to follow the asking, and goes out now
		}
		s.do(Action{Kind: Sweep, Order: s.order})
	}
}

func (s *step) hookDone(ok bool) {
	hook := s.hook
	if hook == "" {
		return
	}
	s.hook, s.waitEnd = "", Never
	switch hook {
	case PreStop:
		s.stop()
	case Ask:
		if !ok {
			s.sweep()
		}
	case PostStop:
		s.exit()
	}
}

func (s *step) serviceExited(event Event) {
	if s.exited || s.Phase == Starting || s.Phase >= Finishing {
		return
	}
	if s.config.FollowDaemon && event.OK && event.Status.Code() == 0 && s.Started && s.Phase < Stopping {
		s.do(Action{Kind: Follow})
		return
	}
	s.exited, s.byItself, s.status = true, s.Phase < Stopping, event.Status
	switch s.Phase {
	case Running:
		s.begin(ServiceEnded, s.orderFor(syscall.SIGTERM))
	case Draining, Waiting:
		s.abandonWaits()
		s.wait()
	case Stopping:
		s.sweep()
	case Starting, Preparing, Killing, Finishing, Done:
	}
}

func (s *step) deadline() {
	if s.Phase < Killing && s.now >= min(s.KillAt(), s.giveUpAt) {
		s.do(Action{Kind: Kill})
		s.abandonWaits()
		s.Phase, s.Killed, s.waitEnd = Killing, true, s.now+killPatience
		return
	}
	if s.now >= s.waitEnd {
		s.waitExpired()
	}
	if s.now >= s.rungAt() {
		order := forward.Order{Signal: s.config.Ladder[s.rung].Signal, Chosen: true}
		s.rung, s.swept = s.rung+1, true
		s.do(Action{Kind: Sweep, Order: order})
	}
	if s.Phase < Killing && s.now >= s.reportAt {
		for s.reportAt <= s.now {
			s.reportAt = later(s.reportAt, s.reportAt-s.Began)
		}
		s.do(Action{Kind: Report})
	}
}

func (s *step) waitExpired() {
	s.abandonWaits()
	switch s.Phase {
	case Draining:
		s.wait()
	case Waiting:
		s.endWaiting()
	case Preparing:
		s.stop()
	case Stopping:
		s.sweep()
	case Killing:
		s.finish()
	case Finishing:
		s.exit()
	case Starting, Running, Done:
	}
}

// finish follows the end of the last descendant.
func (s *step) finish() {
	s.Phase, s.connections, s.hook, s.waitEnd = Finishing, false, "", Never
	if !s.config.PostStop || !s.Started || !s.runHook(PostStop, Never) {
		s.exit()
	}
}

func (s *step) exit() {
	s.Phase, s.waitEnd = Done, Never
	s.do(Action{Kind: Exit})
}
