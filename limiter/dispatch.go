package limiter

import (
	"slices"
	"time"

	"github.com/llmthrottle/llmthrottle/queue"
)

// dispatch admits the waiters that fit, in the queue's order, and arranges to be
// called again when time alone would let the next one in.
func (g *group) dispatch() {
	if g.link != nil {
		g.dispatchShared()
	} else if g.line != nil {
		g.serve()
	}
}

func (g *group) serve() {
	ln := g.line
	if ln == nil {
		return
	}
	for ln.Len() > 0 {
		if wait := g.round(); wait > 0 {
			ln.alarm.set(g, wait)
			return
		}
	}
	if g.link == nil {
		g.dropLine()
	}
}

// round offers capacity to each head in turn. It returns zero as soon as one has
// left the queue, and otherwise the shortest of their waits.
func (g *group) round() time.Duration {
	g.line.blocked = g.line.blocked[:0]
	shortest := never
	for _, head := range g.line.Heads() {
		if shortest = min(shortest, g.offer(head)); shortest == 0 {
			break
		}
	}
	return shortest
}

// A block keeps a pool for a waiter that lacks it, so that smaller calls behind
// cannot take each bit of room as it appears. It binds the calls whose budget is
// no larger: one that is only short of headroom holds up nobody entitled to it.
type block struct {
	pool   *pool
	budget float64
	wait   time.Duration // until the waiter no longer lacks it
}

// offer admits or refuses a head and returns zero, or returns how long to wait.
func (g *group) offer(head queue.Head[*waiter]) time.Duration {
	w, k := head.Value, head.Value.key
	g.review(k)
	t, tooSmall := k.quote(&w.estimate)
	if refusal := g.hopeless(w, tooSmall); refusal != nil {
		g.refuse(w, refusal)
		return 0
	}
	if wait := k.gateWait(g.now).Wait; wait > 0 {
		return wait
	}

	c := g.claim(head.Policy)
	if head.Owed || g.link != nil && g.link.owes(w, g.now) {
		c = claim{budget: 1, owed: true}
	}
	var wait time.Duration
	for i := range t.holds {
		h := &t.holds[i]
		p := h.pool
		if i := slices.IndexFunc(g.line.blocked, func(b block) bool { return b.pool == p && c.budget <= b.budget }); i >= 0 {
			wait = max(wait, g.line.blocked[i].wait)
			continue
		}
		d := g.waitFor(w, h, c)
		if d == 0 {
			continue
		}
		if p.daily() && d > LongestPause {
			// It would keep the rest of the day's quota from calls that fit.
			if refusal := k.exhausted(h.draw, head.Policy, &w.estimate, g.now); refusal != nil {
				g.refuse(w, refusal)
				return 0
			}
		} else {
			g.block(h, c, d)
		}
		wait = max(wait, d)
	}
	if wait == 0 {
		g.grant(w, t, c)
	}
	return wait
}

// waitFor returns how long w must wait for the pool of h.
func (g *group) waitFor(w *waiter, h *hold, c claim) time.Duration {
	if h.pool.remote() {
		return g.link.wait(w, h, c, g.now)
	}
	return h.pool.wait(h.amount, c, g.now)
}

func (g *group) block(h *hold, c claim, wait time.Duration) {
	g.line.blocked = append(g.line.blocked, block{h.pool, c.budget, wait})
	if all := (claim{budget: 1}); c.budget < 1 && !h.pool.remote() {
		if wait := h.pool.wait(h.amount, all, g.now); wait > 0 {
			g.line.blocked = append(g.line.blocked, block{h.pool, 1, wait})
		}
	}
}

// grant admits a queued waiter on the ticket that was just quoted for it.
func (g *group) grant(w *waiter, t *ticket, c claim) {
	k, it := w.key, &w.item
	k.ease(w, g.now)
	t.proposed = g.link != nil && !g.link.alone()
	res := k.admit(t, c, it.Place, g.now)
	t.class, t.tenant, t.share = it.Policy.Class, it.Tenant, k.fraction(&w.estimate)
	g.line.Serve(it, t.share)
	g.leave(w)
	if t.proposed {
		g.link.propose(w, res, c)
	} else {
		g.answer(w, res, nil)
	}
}

// hopeless returns the refusal for a waiter that cannot be served in time
// wherever it stands in the queue, or nil.
func (g *group) hopeless(w *waiter, tooSmall *pool) *Refusal {
	k := w.key
	if refusal := k.unfit(w.item.Policy, tooSmall, g.now); refusal != nil {
		return refusal
	}
	if ln := g.link; ln != nil && ln.alone() && ln.fleet.FailClosed {
		return k.busy(Prediction{Wait: probeEvery, Limit: limitStore})
	}
	if k.pause.until > max(w.deadline, g.now) {
		return k.busy(Prediction{Wait: k.pause.until.sub(g.now), Limit: limitPause})
	}
	return nil
}

// replan looks at each waiter of k again, after its limits or pause changed.
func (g *group) replan(k *key) {
	if k.waiting == 0 {
		g.dispatch()
		return
	}
	g.refuseWhere(func(w *waiter) *Refusal {
		_, tooSmall := w.key.quote(&w.estimate)
		return g.hopeless(w, tooSmall)
	})
}
