package limiter

import (
	"time"

	"github.com/llmthrottle/llmthrottle/limiter/internal/ledger"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// A Reservation is the admission of one call. It must be ended, by one of
// Settle, Abandon, Reject, Throttled and Cancel. After that every method does
// nothing, on every copy, so it is safe to defer Abandon as a backstop. The
// zero Reservation has already ended.
type Reservation struct {
	// Four words travel in registers. A fifth makes a call a sixth slower.
	key    *key
	ticket *ticket
	place  uint64
	use    struct{ generation, held uint32 }
}

// Place returns the call's place in the queue, for [Request.Place].
func (r Reservation) Place() uint64 { return r.place }

// Held returns the quota tokens that were taken at admission: the most from any
// one pool, and zero if the key has no token limit.
func (r Reservation) Held() int64 { return int64(r.use.held) }

// lock returns the reservation's group, locked, or nil if it has ended.
func (r Reservation) lock() *group {
	if r.ticket == nil {
		return nil
	}
	g := r.key.group.lock()
	if r.ticket.generation.Load() != r.use.generation {
		g.mu.Unlock()
		return nil
	}
	return g
}

// with calls f under the lock, at the current time, unless r has ended.
func (r Reservation) with(f func(g *group, t *ticket)) {
	if g := r.lock(); g != nil {
		g.tick()
		f(g, r.ticket)
		g.unlock()
	}
}

// Accept records that the provider has taken the call, and what its response
// said about its limits. Call it as soon as the headers arrive.
func (r Reservation) Accept(readings ...Reading) {
	r.with(func(g *group, t *ticket) {
		t.key.accepted(t)
		g.read(t, readings, false)
		g.dispatch()
	})
}

// Update corrects the hold from the usage so far of a call that is still running.
func (r Reservation) Update(u reserve.Usage) {
	r.with(func(g *group, t *ticket) {
		known := t.estimate
		if u.Prompt() > 0 {
			known = reserve.Estimate{
				Input: u.Prompt(), CacheRead: u.CacheRead, Audio: u.Audio,
				MaxOutput: known.MaxOutput, Uncapped: known.Uncapped,
			}
		}
		for i := range t.holds {
			h := &t.holds[i]
			if rule := &h.limit.Rule; h.limit.Unit == Tokens && rule.Settles == reserve.SettleUsage {
				t.change(h, max(t.key.price(h.draw, &known), float64(rule.Cost(u))), g.now)
			}
		}
		g.dispatch()
	})
}

// Settle ends a call that ran to completion and used u. It returns the quota
// tokens that stay spent, counted as [Reservation.Held] counts them.
func (r Reservation) Settle(u reserve.Usage) (charged int64) {
	g := r.lock()
	if g == nil {
		return 0
	}
	t := r.ticket
	k := t.key
	k.accepted(t)
	if u.Guessed {
		u = t.withPrompt(u)
	}
	// Reading the clock is a third of the cost of a call, and a refund to a bucket
	// comes to the same at any time.
	if g.line != nil || g.link != nil {
		g.tick()
	}
	for i := range t.holds {
		if h := &t.holds[i]; h.limit.Unit == Tokens {
			amount := h.charge(&t.estimate, &u)
			if amount > h.amount || h.pool.Kind != ledger.Bucket {
				g.tick()
			}
			t.change(h, amount, g.now)
		}
	}
	if t.older != nil {
		k.usage.ObserveEarly(&t.estimate, &u, k.inFlight)
	} else {
		k.usage.Observe(&t.estimate, &u)
	}
	charged = g.end(t)
	g.unlock()
	return charged
}

// Abandon ends a call whose full usage will never be known, such as a stream
// that was cut. Nothing is refunded, and more is taken if the usage that was
// seen is already above the hold. It returns what Settle does.
func (r Reservation) Abandon(seen reserve.Usage) (charged int64) {
	r.with(func(g *group, t *ticket) {
		if seen.Output > 0 && seen.Prompt() == 0 {
			seen = t.withPrompt(seen)
		}
		for i := range t.holds {
			if h := &t.holds[i]; h.limit.Unit == Tokens {
				t.change(h, max(h.amount, h.charge(&t.estimate, &seen)), g.now)
			}
		}
		charged = g.end(t)
	})
	return charged
}

// Reject ends a call that the provider refused or failed, for a reason that
// concerns no other call. Its tokens return, and the request stays spent.
func (r Reservation) Reject(readings ...Reading) {
	r.with(func(g *group, t *ticket) {
		g.rejected(t, readings, false)
		g.end(t)
	})
}

// Throttled is Reject for a call that went too fast, and also pauses the key.
// Refusals of one round of calls are one event: the first returns the length of
// the pause, and the rest zero.
func (r Reservation) Throttled(th Throttle, readings ...Reading) (paused time.Duration) {
	r.with(func(g *group, t *ticket) {
		paused = g.throttled(t, th, g.rejected(t, readings, true))
		g.end(t)
	})
	return paused
}

// Cancel ends a call that was never sent. All that it took returns.
func (r Reservation) Cancel() {
	r.with(func(g *group, t *ticket) {
		t.cancel(g.now)
		g.end(t)
	})
}

// cancel returns all that t took, and the turns that it put off.
func (t *ticket) cancel(now instant) {
	for _, h := range t.holds {
		h.pool.paceAt = h.pool.paceAt.add(-h.paced)
	}
	t.giveBack(now, func(*hold) bool { return true })
}

// rejected returns a call's tokens, and what the readings say of the cause.
func (g *group) rejected(t *ticket, readings []Reading, throttled bool) cause {
	for i := range t.holds {
		if h := &t.holds[i]; h.pool.finder != nil {
			h.pool.finder.lost(h, throttled)
		}
	}
	t.giveBack(g.now, func(h *hold) bool { return h.limit.Unit == Tokens || h.pool.finder != nil })
	c := g.read(t, readings, true)
	// The readings may have added pools, which hold for this call too.
	t.giveBack(g.now, func(h *hold) bool { return h.limit.Unit == Tokens })
	return c
}

// giveBack empties the holds that which selects.
func (t *ticket) giveBack(now instant, which func(*hold) bool) {
	for i := range t.holds {
		if h := &t.holds[i]; h.amount != 0 && which(h) {
			if h.mark != nil && h.pool.mirror != nil {
				h.pool.mirror.returned(h)
			}
			t.change(h, 0, now)
		}
	}
}

// withPrompt returns u with the prompt that the call was expected to have.
func (t *ticket) withPrompt(u reserve.Usage) reserve.Usage {
	expected := t.key.usage.Expect(&t.estimate)
	expected.Output = u.Output
	return expected
}

// charge returns what a token hold comes to once the call has used u.
func (h *hold) charge(e *reserve.Estimate, u *reserve.Usage) float64 {
	return float64(h.limit.Rule.Charge(e, h.whole(), u))
}
