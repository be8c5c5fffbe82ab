package limiter

import (
	"context"
	"fmt"
	"time"

	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/queue"
)

// Acquire waits until the call is admitted. It fails with a [*Refusal] as soon
// as it is clear that the call cannot start in time, and at the latest just
// before the context's deadline. If the context is cancelled it returns
// ctx.Err(). A call that fails has taken nothing.
func (l *Limiter) Acquire(ctx context.Context, r Request) (Reservation, error) {
	if err := ctx.Err(); err != nil {
		return Reservation{}, err
	}
	var a arrival
	if err := l.arrive(&a, &r); err != nil {
		return Reservation{}, err
	}
	if res, ok := a.walkIn(&r); ok {
		return res, nil
	}
	return a.await(ctx, &r, a.patience(&r, timeLeft(ctx)))
}

// Try admits the call if it can start now without overtaking a waiter. If not,
// it fails with a [*Refusal]. In a fleet it waits for the store to answer.
func (l *Limiter) Try(r Request) (Reservation, error) {
	var a arrival
	if err := l.arrive(&a, &r); err != nil {
		return Reservation{}, err
	}
	if res, ok := a.walkIn(&r); ok {
		return res, nil
	}
	if g := a.group; g.line == nil && g.link == nil {
		defer g.unlock()
		p, refusal := a.predict(r.Tenant, &r.Estimate)
		if refusal == nil {
			refusal = a.key.busy(p)
		}
		return Reservation{}, refusal
	}
	return a.await(context.Background(), &r, 0) // it may still go before the waiters
}

// Submit is Acquire for an event loop. It never blocks, and calls done once with
// the result: perhaps before it returns, and otherwise on the goroutine that
// made the room or ran the timer. So done should not block either.
//
// Calling cancel withdraws a call that still waits, and done then gets
// [context.Canceled].
func (l *Limiter) Submit(r Request, done func(Reservation, error)) (cancel func()) {
	var a arrival
	if err := l.arrive(&a, &r); err != nil {
		done(Reservation{}, err)
		return func() {}
	}
	if res, ok := a.walkIn(&r); ok {
		done(res, nil)
		return func() {}
	}
	w, p := a.enqueue(&r, a.patience(&r, never), done)
	r.announce(w, p)
	return func() { w.withdraw(context.Canceled) }
}

// Predict returns how long the call would wait if nothing more urgent arrived.
// It fails with a [*Refusal] if waiting could not help.
func (l *Limiter) Predict(r Request) (Prediction, error) {
	var a arrival
	if err := l.arrive(&a, &r); err != nil {
		return Prediction{}, err
	}
	defer a.group.unlock()
	p, refusal := a.predict(r.Tenant, &r.Estimate)
	if refusal != nil {
		a.group.dispatch()
		return p, refusal
	}
	return p, nil
}

// Force admits the call at once, as debt if need be, and returns how long it
// would have waited. If it would have been refused outright, that is the
// RetryAfter of the refusal.
func (l *Limiter) Force(r Request) (Reservation, Prediction, error) {
	var a arrival
	if err := l.arrive(&a, &r); err != nil {
		return Reservation{}, Prediction{}, err
	}
	g, k := a.group, a.key
	defer g.unlock()
	p, _ := a.predict(r.Tenant, &r.Estimate)
	t, _ := k.quote(&r.Estimate)
	res := k.admit(t, claim{budget: 1}, g.place(&r), g.now)
	g.dispatch()
	return res, p, nil
}

// An arrival is a call that has found its key and class. Its group is locked.
type arrival struct {
	key    *key
	group  *group
	policy *queue.Policy

	cost     float64 // in the queue, once that is needed
	queuing  bool    // it is about to join the queue
	heedless bool    // it will wait behind others, however long that takes, and has not asked
	carries  bool    // it may make its own exchange with the store
}

func (l *Limiter) arrive(a *arrival, r *Request) (err error) {
	if a.policy = l.policy(r.Class); a.policy == nil {
		return fmt.Errorf("limiter: there is no class %q: add it to the configured classes", r.Class)
	}
	a.key, a.group, err = l.enter(r)
	return err
}

// walkIn admits a call that finds no queue and room in every pool. If it does,
// it also unlocks the group.
func (a *arrival) walkIn(r *Request) (Reservation, bool) {
	g, k := a.group, a.key
	if a.policy.Class == queue.Interactive {
		g.interactive = g.now
	}
	if g.line != nil || g.link != nil || k.gateWait(g.now).Wait > 0 {
		return Reservation{}, false
	}
	t, tooSmall := k.quote(&r.Estimate)
	if tooSmall != nil {
		return Reservation{}, false
	}
	c := g.claim(a.policy)
	for i := range t.holds {
		if h := &t.holds[i]; h.pool.wait(h.amount, c, g.now) > 0 {
			return Reservation{}, false
		}
	}
	res := k.admit(t, c, g.place(r), g.now)
	g.unlock()
	return res, true
}

// await queues the call, unlocks the group and waits for the answer.
func (a *arrival) await(ctx context.Context, r *Request, patience time.Duration) (Reservation, error) {
	answered := make(chan struct{})
	a.carries = a.group.mayCarry(ctx, patience)
	w, p := a.enqueue(r, patience, func(Reservation, error) { close(answered) })
	if x := w.exchange; x != nil {
		if w.during(func() { x.run(true) }); ctx.Err() != nil {
			w.giveUp()
			return Reservation{}, ctx.Err()
		}
	}
	r.announce(w, p)
	if err := clock.Await(ctx, a.group.limiter.clock, answered); err != nil {
		w.giveUp()
		return Reservation{}, err
	}
	res, err := w.reservation, w.err
	if err == nil && !w.watched {
		*w = waiter{}
		freeWaiters.Put(w)
	}
	return res, err
}

// announce tells the caller that its call has to wait, if it does.
func (r *Request) announce(w *waiter, p Prediction) {
	if r.Queued != nil && p.Limit != "" {
		w.during(func() { r.Queued(p) })
	}
}

// patience returns the longest that a call may wait, given the time it has left.
func (a *arrival) patience(r *Request, left time.Duration) time.Duration {
	for _, limit := range [...]time.Duration{r.MaxWait, a.policy.MaxWait} {
		if limit > 0 {
			left = min(left, limit)
		}
	}
	return left
}

// timeLeft returns the time until just before the context's deadline. SDKs put
// the context's error in place of ours once it has ended.
func timeLeft(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return never
	}
	left := min(max(time.Until(deadline), 0), never)
	return left - min(50*time.Millisecond, left/2)
}

// place returns the place in the queue of a new call, or of a retry.
func (g *group) place(r *Request) uint64 {
	if r.Place != 0 {
		return r.Place
	}
	g.places++
	return g.places
}

// claim returns the terms on which a class draws on the group's pools.
func (g *group) claim(p *queue.Policy) claim {
	const recent = time.Minute
	c := claim{budget: 1, paced: p.Patient}
	switch {
	case p.Yield != 0 && g.interactive != 0 && g.now.sub(g.interactive) < recent:
		c.budget = p.Yield
	case p.Budget != 0:
		c.budget = p.Budget
	}
	return c
}
