package limiter

import (
	"context"
	"time"
)

// An exchange normally runs on a worker, so that no store can hold up a caller. Waking
// the worker and then the caller costs a fifth of a local round trip, so where that is safe a
// caller with the queue to itself carries its own exchange.

// punctual reports whether a store returns by a deadline on the limiter's clock.
func (l *Limiter) punctual(s Store) bool {
	p, ok := s.(interface{ Punctual() bool })
	return ok && l.time.system && p.Punctual()
}

// mayCarry reports whether a caller can do nothing but wait for the store, for as long
// as that may take.
func (g *group) mayCarry(ctx context.Context, patience time.Duration) bool {
	if g.link == nil || !g.link.fleet.punctual || g.line != nil && g.line.Len() > 0 {
		return false
	}
	timeout := g.link.fleet.Timeout
	if ctx.Done() == nil {
		return patience == 0 || patience >= timeout // Try waits for the store in any case
	}
	return timeout <= min(patience, defaultTimeout)
}

// A dueContext has a deadline, at which something else cancels it.
type dueContext struct {
	context.Context
	due time.Time
}

// Deadline implements [context.Context].
func (c dueContext) Deadline() (time.Time, bool) { return c.due, true }
