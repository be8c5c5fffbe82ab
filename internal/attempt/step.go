package attempt

import (
	"cmp"
	"errors"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/queue"
	"github.com/llmthrottle/llmthrottle/retry"
)

// A Call is the state of one call. Set the first group of fields, then give it
// the zero [Event]. It is not safe for concurrent use.
type Call struct {
	Retry     *retry.Policy
	Request   limiter.Request // Step keeps its Place and MaxWait up to date
	Deadline  time.Time       // if not zero, no attempt starts after it
	Patience  time.Duration   // if not zero, bounds the sum of Queued and Slept
	Patient   bool            // the call waits for a daily quota to reset
	Safe      bool            // the call may be repeated when its outcome is unknown
	Passive   bool            // observe only: one attempt, and its own error
	Fallbacks int             // how many other routes remain

	Reservation limiter.Reservation // of the latest attempt
	Attempts    int
	Queued      time.Duration // time spent waiting for admission
	Slept       time.Duration // time spent backing off

	retry   retry.Call
	asked   time.Time     // when the call last asked for admission
	failure error         // of the latest attempt
	hint    time.Duration // that came with failure
	busy    error         // the first refusal that waiting would cure
	stopped error         // why a route was first given up, if a later call may do better there
}

// SetClass puts c in a class, whose longest wait then covers all of its attempts.
func (c *Call) SetClass(p *queue.Policy) {
	c.Request.Class, c.Patience, c.Patient = p.Class, p.MaxWait, p.Patient
}

// Step advances c by one event, which happened at now.
func (c *Call) Step(e *Event, now time.Time) Action {
	switch e.Kind {
	case Ready:
		c.waited(now)
		return c.ask(now)
	case Admitted:
		c.waited(now)
		c.Attempts++
		c.Reservation, c.Request.Place = e.Reservation, e.Reservation.Place()
		return Action{Next: Send}
	case Refused:
		c.waited(now)
		return c.refused(e.Err)
	case Accepted:
		return Action{Tell: TellAccept, Next: Listen}
	case Completed:
		c.Retry.Budget.Succeeded()
		if e.Unmetered {
			return Action{Tell: TellAbandon, Next: Finish}
		}
		return Action{Tell: TellSettle, Next: Finish}
	case Failed:
		a := c.failed(e, now)
		a.Tell = ending(e)
		return a
	}
	if e.Unsent {
		return Action{Tell: TellCancel, Next: Finish, Err: e.Err}
	}
	return Action{Tell: TellAbandon, Next: Finish, Err: e.Err}
}

// Handle is Step, and also tells the reservation, which came from l.
func (c *Call) Handle(l *limiter.Limiter, e *Event, now time.Time) Action {
	var paused time.Duration
	if e.Kind == Failed && ending(e) == TellThrottled { // first, since the step depends on it
		th := e.Throttle
		th.After = cmp.Or(e.Verdict.After, th.After)
		paused = c.Reservation.Throttled(th, e.Readings...)
		e.Echo = paused == 0
	}
	a, r := c.Step(e, now), c.Reservation
	if e.Kind == Accepted || e.Kind == Completed && (e.Unmetered || len(e.Readings) > 0) {
		r.Accept(e.Readings...)
	}
	switch a.Tell {
	case TellSettle:
		a.Charged = r.Settle(e.Usage)
	case TellAbandonAndPause:
		a.Paused = min(max(e.Verdict.After, time.Second), limiter.LongestPause)
		l.Pause(c.Request.Key, a.Paused) // first, or the slot would go to a waiter
		fallthrough
	case TellAbandon:
		a.Charged = r.Abandon(e.Usage)
	case TellCancel:
		r.Cancel()
	case TellReject:
		r.Reject(e.Readings...)
	case TellThrottled:
		a.Paused = paused
	}
	return a
}

func (c *Call) ask(now time.Time) Action {
	c.asked = now
	if end := c.end(now); !end.IsZero() {
		// With no time left, a call is still admitted if it need not wait.
		c.Request.MaxWait = max(end.Sub(now), time.Nanosecond)
	}
	return Action{Next: Admit}
}

// end returns when the call must stop waiting, or zero.
func (c *Call) end(now time.Time) time.Time {
	if c.Patience > 0 {
		if end := now.Add(c.Patience - c.Queued - c.Slept); c.Deadline.IsZero() || end.Before(c.Deadline) {
			return end
		}
	}
	return c.Deadline
}

// waited accounts for a wait for admission, if there was one.
func (c *Call) waited(now time.Time) {
	if c.asked.IsZero() {
		return
	}
	d := max(now.Sub(c.asked), 0)
	c.asked = time.Time{}
	c.Queued += d
	if c.retry.Failures() > 0 {
		c.retry.Exclude(d)
	}
}

func (c *Call) refused(err error) Action {
	refusal, ok := errors.AsType[*limiter.Refusal](err)
	if ok && !errors.Is(refusal, limiter.ErrClosed) {
		if c.busy == nil && errors.Is(refusal, limiter.ErrBusy) {
			c.busy = err
		}
		if c.Fallbacks > 0 {
			return c.reroute(err)
		}
		err = cmp.Or(c.busy, c.stopped, err)
	}
	if c.failure != nil {
		err = c.giveUp(err)
	}
	return Action{Next: Finish, Err: err}
}

func (c *Call) failed(e *Event, now time.Time) Action {
	c.failure, c.hint = e.Err, e.Verdict.After
	switch {
	case c.Passive || e.Delivered || e.Verdict.Kind == retry.Final:
		return Action{Next: Finish, Err: e.Err}
	case e.Throttle.Daily && c.Patient && !e.Generated:
		// The key's pause spaces the probes, and they use up no attempts.
		return c.ask(now)
	}

	v := e.Verdict
	if e.Generated && v.Kind != retry.TooLarge && v.Kind != retry.Exhausted && !c.Safe {
		v.Kind = retry.Unknown // its tools may have run
	}
	c.retry.Deadline, c.retry.Safe = c.end(now), c.Safe
	policy := *c.Retry
	if e.Echo {
		policy.Budget = nil // one wave of refusals would spend it all, and the pause bounds the load
	}
	wait, stop := policy.Next(&c.retry, v, now)
	switch {
	case stop == nil:
		c.Slept += wait
		return Action{Next: Sleep, Wait: wait}
	case v.Kind == retry.TooLarge:
		stop = limiter.ErrTooLarge
	case v.Kind == retry.Exhausted:
		stop = limiter.ErrExhausted
	default:
		c.stopped = cmp.Or(c.stopped, stop)
	}
	if c.Fallbacks > 0 && !errors.Is(stop, retry.ErrOutcomeUnknown) {
		return c.reroute(c.giveUp(stop))
	}
	return Action{Next: Finish, Err: c.giveUp(stop)}
}

// reroute keeps the retry state, so that each fallback adds at most one attempt
// to the policy's.
func (c *Call) reroute(why error) Action {
	c.Fallbacks--
	c.Request.Place = 0 // it was a place in another queue
	return Action{Next: Reroute, Err: why}
}

func (c *Call) giveUp(reason error) error {
	return &retry.Error{Reason: reason, Last: c.failure, Attempts: c.Attempts, RetryAfter: c.hint}
}

// ending returns how a failed attempt ends its reservation.
func ending(e *Event) Tell {
	switch {
	case e.Unsent:
		return TellCancel
	case e.Generated && e.Verdict.Kind == retry.Throttle:
		return TellAbandonAndPause
	case e.Generated || e.Verdict.Kind == retry.Unknown:
		return TellAbandon
	case e.Throttles():
		return TellThrottled
	}
	return TellReject
}
