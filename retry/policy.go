package retry

import (
	"cmp"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/internal/field"
)

// A Policy bounds and spaces the attempts of a call. The zero Policy makes six
// attempts within five minutes, about 0.5, 1, 2, 4 and 8 seconds apart. Any
// number of calls may use one Policy at once.
type Policy struct {
	// Attempts counts the first one too, so 1 means no retries. If zero, 6.
	Attempts int
	// MaxElapsed is how long after a call's first failure a retry may start.
	// If zero, five minutes.
	MaxElapsed time.Duration
	// Initial is the first wait, give or take a third. Each later one is twice
	// the one before. If zero, half a second.
	Initial time.Duration
	// MaxInterval caps a wait, jitter included; only a server's hint exceeds it.
	// If zero, 30 seconds or Initial, whichever is longer; under BackOff, no cap.
	MaxInterval time.Duration

	// BackOff, if not nil, makes the curve for one call when it first fails. Its
	// waits are used with no further jitter, and [backoff.Stop] ends the call.
	BackOff func() backoff.BackOff
	// Budget, if not nil, must allow each retry.
	Budget *Budget
	// Jitter returns a random number in [0, 1), and must be safe for concurrent
	// use. If it is nil, [rand.Float64]. See [Seeded].
	Jitter func() float64
	// Clock is what [Do] waits on. If it is nil, the system's.
	Clock clock.Clock
}

// Seeded returns a [Policy.Jitter] that gives the same sequence for the same seed.
func Seeded(seed uint64) func() float64 {
	var mu sync.Mutex
	r := rand.New(rand.NewPCG(seed, seed))
	return func() float64 {
		mu.Lock()
		defer mu.Unlock()
		return r.Float64()
	}
}

// Validate reports the first mistake in p.
func (p *Policy) Validate() error {
	switch {
	case p.Attempts < 0:
		return field.Errorf("attempts", "is %d; give 1 for no retries, or more", p.Attempts)
	case p.MaxElapsed < 0:
		return negative("max_elapsed", p.MaxElapsed)
	case p.Initial < 0:
		return negative("initial", p.Initial)
	case p.MaxInterval < 0:
		return negative("max_interval", p.MaxInterval)
	case p.MaxInterval > 0 && p.Initial > p.MaxInterval:
		return field.Errorf("initial", "is %v, above the max_interval of %v; lower it", p.Initial, p.MaxInterval)
	}
	return field.In("budget", p.Budget.validate())
}

func negative(name string, d time.Duration) error {
	return field.Errorf(name, "is %v; give a time above zero", d)
}

// A Call is the retry state of one call. The zero Call has not failed yet; it
// allocates nothing and reads no clock until it does.
type Call struct {
	Deadline time.Time // if not zero, no retry starts at or after it
	Safe     bool      // the call may be repeated when its outcome is Unknown

	failures int
	end      time.Time // when MaxElapsed runs out
	curve    backoff.BackOff
}

// Failures returns how many attempts have failed.
func (c *Call) Failures() int { return c.failures }

// Exclude keeps d from counting towards [Policy.MaxElapsed]. It is for time that
// a retry spent waiting its turn in a queue.
func (c *Call) Exclude(d time.Duration) { c.end = c.end.Add(max(d, 0)) }

// Next records that an attempt of c failed at now. It returns how long to wait
// before the next one, or the reason to stop: [ErrFinal], [ErrOutcomeUnknown],
// [ErrAttempts], [ErrTime] or [ErrBudget]. It never blocks.
//
// The wait is the backoff, or the verdict's hint plus jitter if that is longer. A
// hint beyond the time left stops the call at once. Report successes to
// [Budget.Succeeded].
func (p *Policy) Next(c *Call, v Verdict, now time.Time) (wait time.Duration, stop error) {
	if c.failures++; c.failures == 1 {
		c.end = now.Add(cmp.Or(p.MaxElapsed, 5*time.Minute))
	}
	switch v.Kind {
	case Throttle, Overload, Transient:
	case Unknown:
		if !c.Safe {
			return 0, ErrOutcomeUnknown
		}
	default:
		return 0, ErrFinal
	}
	if c.failures >= cmp.Or(p.Attempts, 6) {
		return 0, ErrAttempts
	}
	wait, ok := p.backOff(c)
	if !ok {
		return 0, ErrAttempts
	}

	left := c.end.Sub(now)
	if !c.Deadline.IsZero() {
		left = min(left, c.Deadline.Sub(now))
	}
	if hint := min(v.After, longest); hint > 0 {
		if hint >= left {
			return 0, ErrTime
		}
		// A hint that fits is not lost to our own additions.
		spare := (left - hint) / 2
		jitter := p.upTo(min(hint/10+100*time.Millisecond, spare))
		wait = max(hint+jitter, min(wait, hint+spare))
	}
	switch {
	case wait >= left:
		return 0, ErrTime
	case !p.Budget.Allow(now):
		return 0, ErrBudget
	}
	return wait, nil
}

// backOff returns the next wait on c's curve, or false if the curve has ended.
func (p *Policy) backOff(c *Call) (time.Duration, bool) {
	if p.BackOff != nil {
		if c.curve == nil {
			c.curve = p.BackOff()
			c.curve.Reset()
		}
		d := c.curve.NextBackOff()
		return min(d, cmp.Or(p.MaxInterval, longest)), d >= 0
	}

	// The library's jitter cannot be seeded, and exceeds its cap; so it gives
	// only the curve.
	limit := min(cmp.Or(p.MaxInterval, max(p.Initial, 30*time.Second)), longest)
	if c.curve == nil {
		c.curve = &backoff.ExponentialBackOff{InitialInterval: cmp.Or(p.Initial, 500*time.Millisecond), Multiplier: 2, MaxInterval: limit}
	}
	d := c.curve.NextBackOff()
	top := min(d+d/3, limit)
	return top - p.upTo(top/2), true
}

// upTo returns a random duration from zero to d.
func (p *Policy) upTo(d time.Duration) time.Duration {
	random := p.Jitter
	if random == nil {
		random = rand.Float64
	}
	return time.Duration(random() * float64(d))
}
