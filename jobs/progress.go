package jobs

import (
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/observe"
	"github.com/llmthrottle/llmthrottle/retry"
)

// What a job adds to the load on its gate.
var (
	preparing = load{active: 1, held: 1, preparing: 1}
	running   = load{active: 1}
	held      = load{active: 1, held: 1}
)

// mostThrottled ends the reruns of a job that a rate limit never lets through, since
// each of its attempts pauses the rest. A daily limit does not count.
const mostThrottled = 10

// A progress follows one job through the events of its calls, which may overlap.
type progress struct {
	gate    *gate
	changed func(from State, s Status)

	mu        sync.Mutex
	status    Status
	load      load
	round     int       // in which it was first sent
	faulted   bool      // it has counted against its round, which it does only once
	concluded bool      // a call that outlives its job no longer counts
	spent     []attempt // those that are in flight or may have run
	throttled int       // attempts that met a rate limit
	cancel    func()    // set once the job is to be withdrawn
	reading   bool      // an answer has begun, and has neither ended nor failed
	// Of the call that settled last:
	outcome observe.Outcome
	err     error
}

// An attempt is one of a call's, by its number.
type attempt struct {
	call   uint64
	number int
}

func begin(id string, g *gate, changed func(State, Status)) *progress {
	p := &progress{gate: g, changed: changed, status: Status{ID: id, Pulled: g.clock.Now()}}
	p.enter(Waiting, preparing)
	return p
}

func (p *progress) enter(s State, l load) {
	if l != p.load {
		p.gate.move(p.load, l)
		p.load = l
	}
	if from := p.status.State; from != s {
		p.status.State = s
		p.changed(from, p.status)
	}
}

func (p *progress) observe(e observe.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.concluded {
		return
	}
	p.account(&e)
	switch s := &p.status; e.Kind {
	case observe.Queued:
		if s.Attempts == 0 {
			p.gate.queued(e.Time.Sub(s.Pulled), e.Wait)
		}
		p.enter(Waiting, held)
	case observe.Retried:
		p.enter(Waiting, held)
	case observe.Admitted:
		if s.Attempts++; s.Attempts == 1 {
			s.Submitted = e.Time
			p.round = p.gate.admitted(s.Submitted.Sub(s.Pulled)-e.Wait, e.Wait)
		}
		p.enter(Submitted, running)
	case observe.Accepted:
		if s.Accepted.IsZero() {
			s.Accepted = e.Time
		}
		p.reading = true
		p.enter(Accepted, running)
	case observe.Settled:
		p.outcome, p.err = e.Outcome, e.Err
		if p.reading && e.Outcome == observe.OutcomeCancelled {
			return // conclude will judge it
		}
		if p.reading = false; e.Attempts > 0 {
			p.judge(e.Outcome == observe.OutcomeSucceeded, sharedFault(&e.Record))
		}
	}
}

// judge tells the gate how a call that was sent has fared.
func (p *progress) judge(served, shared bool) {
	if served {
		p.gate.served()
	} else if shared || !p.faulted {
		p.faulted = p.faulted || !shared
		p.gate.failed(p.round, shared)
	}
}

// account keeps track of the attempts that the provider has not turned away at a limit.
func (p *progress) account(e *observe.Event) {
	latest := attempt{e.ID, e.Attempts}
	if e.Kind == observe.Admitted {
		p.spent = append(p.spent, latest)
	}
	if !overLimit(&e.Record) || !slices.Contains(p.spent, latest) {
		return
	}
	p.spent = slices.DeleteFunc(p.spent, func(a attempt) bool { return a == latest })
	if e.Failure == retry.Throttle.String() {
		p.throttled++
	}
	p.cancelIfUnspent()
}

// overLimit reports whether a call's latest attempt met a limit before the model ran.
func overLimit(r *observe.Record) bool {
	limited := r.Failure == retry.Throttle.String() || r.Failure == retry.Exhausted.String()
	return limited && r.Status != http.StatusOK && r.Usage == llmthrottle.Usage{}
}

// sharedFault reports whether a call failed for a reason that cannot be its own.
func sharedFault(r *observe.Record) bool {
	switch r.Failure {
	case "", retry.Final.String(), retry.TooLarge.String():
		return r.Status == http.StatusUnauthorized
	}
	return true
}

// withdraw calls cancel as soon as the job has no call that would be paid for anyway.
func (p *progress) withdraw(cancel func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cancel = cancel
	p.cancelIfUnspent()
}

func (p *progress) cancelIfUnspent() {
	if p.cancel != nil && len(p.spent) == 0 {
		p.cancel()
	}
}

// turnedAway reports whether the job had no time to wait for the quota and nothing of
// it has run, and when to come back.
func (p *progress) turnedAway() (wait time.Duration, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.spent) > 0 || p.throttled >= mostThrottled {
		return 0, false
	}
	if refusal, ok := errors.AsType[*llmthrottle.Refusal](p.err); ok && errors.Is(refusal, llmthrottle.ErrBusy) {
		wait = refusal.RetryAfter
	} else if gaveUp, ok := errors.AsType[*llmthrottle.RetryError](p.err); ok && errors.Is(gaveUp, retry.ErrTime) {
		wait = gaveUp.RetryAfter
	} else {
		return 0, false
	}
	p.err = nil
	p.gate.queued(0, wait)
	p.enter(Waiting, held)
	return max(wait, time.Second), true
}

// conclude returns the final status of a job whose work has returned err, and an
// error if no later job could do better.
func (p *progress) conclude(err error, cancelled bool) (s Status, fatal error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.concluded = true
	if p.reading { // only the work knows whether it left the answer by choice
		p.judge(err == nil, false)
	} else if err == nil && p.status.Attempts == 0 {
		p.gate.spared()
	}
	p.enter(p.status.State, held)
	s = p.status
	s.Ended = p.gate.clock.Now()
	switch {
	case err == nil:
		s.State = Done
	case p.outcome == observe.OutcomeUnknown || errors.Is(err, llmthrottle.ErrOutcomeUnknown):
		s.State = Unknown
	case cancelled:
		s.State = Cancelled
	case endsRun(err):
		s.State, fatal = Cancelled, err
	case endsRun(p.err): // an SDK, or the work, has put its own error in its place
		s.State, fatal = Cancelled, p.err
	default:
		s.State = Failed
	}
	return s, fatal
}

func endsRun(err error) bool {
	return errors.Is(err, llmthrottle.ErrExhausted) || errors.Is(err, llmthrottle.ErrClosed)
}

func (p *progress) end(s Status) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.status.Ended = s.Ended
	p.enter(s.State, load{})
}
