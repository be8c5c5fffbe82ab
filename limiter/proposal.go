package limiter

import (
	"cmp"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter/internal/ledger"
	"github.com/llmthrottle/llmthrottle/limiter/store"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// A proposal is a waiter that the copy has admitted, and the store has yet to.
type proposal struct {
	waiter      *waiter
	reservation Reservation
	claim       claim
	holds       int // the key may learn of more pools before the store answers
}

// propose puts a waiter that the copy has admitted to the store.
func (ln *link) propose(w *waiter, r Reservation, c claim) {
	x, holds := ln.draft(), r.ticket.holds
	for i := range holds {
		// The copy may be behind, and a claim is needed anyway, so one call that does
		// not fit is put to the store too.
		if p := holds[i].pool; p.remote() && p.Used+p.need(0, c) > p.Size {
			x.lacking = append(x.lacking, p)
		}
	}
	x.size += 1 + len(holds)
	x.proposals = append(x.proposals, proposal{w, r, c, len(holds)})
}

// retract undoes a proposal, and puts its waiter back in the queue. Proposals are
// retracted last first.
func (g *group) retract(pr *proposal) {
	w, t := pr.waiter, pr.reservation.ticket
	if !w.answered {
		w.key.waiting++
		g.push(w)
		g.line.Unserve(&w.item, t.share)
		t.share = 0
	}
	g.undo(t)
	switch {
	case w.answered:
	case g.limiter.closed.Load():
		g.refuse(w, &Refusal{Cause: ErrClosed, Key: w.key.name})
	case w.deadline <= g.now:
		g.link.watch(w)
	}
}

// undo ends a ticket that no caller has seen.
func (g *group) undo(t *ticket) {
	t.key.calls.add(-1, g.now, callPeriod)
	t.cancel(g.now)
	g.close(t)
}

// confirm gives a waiter the admission that the store granted at the given time.
func (g *group) confirm(x *exchange, pr *proposal, at time.Time) {
	w, t := pr.waiter, pr.reservation.ticket
	t.stamp, t.proposed = at, false
	for i := range t.holds {
		switch h := &t.holds[i]; {
		case !h.pool.remote():
		case i >= pr.holds:
			h.pool.tell(at, h.amount)
		case h.mark != nil && h.pool.mirror != nil && x.names(h.pool):
			shift := x.shifts[h.pool.shared.index]
			h.mark.least += shift.used
			h.mark.most += shift.used
			h.mark.spent += shift.spent
			h.mark.corrected = h.pool.mirror.corrected
		}
	}
	switch {
	case w.answered:
		g.undo(t)
	case g.limiter.closed.Load():
		g.undo(t)
		g.answer(w, Reservation{}, &Refusal{Cause: ErrClosed, Key: w.key.name})
	default:
		g.answer(w, pr.reservation, nil)
	}
}

// postpone acts on the store's refusal, at the given time, of the i'th proposal.
func (g *group) postpone(x *exchange, i int, a store.Answer, at time.Time) {
	pr, p, once := &x.proposals[i], x.pools[a.Lacks], x.batch.Asks[i].Once
	w, wait := pr.waiter, a.Wait
	if p.Kind == ledger.Slots {
		wait = 0 // nobody knows
	}
	p.shared.until = g.now.add(wait)
	if w.answered {
		p.tell(time.Time{}, 0) // drops its claim
		return
	}
	if !once {
		w.turn = cmp.Or(w.turn, &turn{first: g.now, since: at})
		// A claim has to be made again within the lease.
		w.turn.until, w.turn.lacks, w.turn.epoch, w.turn.reset = g.now.add(min(a.Wait, lease)), p, x.epoch, 0
		if p.daily() && wait > LongestPause && w.item.Policy.Patient {
			w.turn.reset, w.turn.room = g.now.add(wait), p.Size-p.Used
			p.tell(time.Time{}, 0) // its claim would keep the rest of the day's quota from calls that fit
		}
	}
	certain := p.limit.Unit != Tokens || p.limit.Rule.Settles != reserve.SettleUsage // no refund can help
	switch {
	case p.daily() && wait > LongestPause && !w.item.Policy.Patient && pr.claim.budget == 1 && (certain || p.open+p.foreign < 1):
		g.refuse(w, w.key.spent(p.limit.Name, wait))
	case once || certain && g.now.add(wait) > w.deadline:
		g.refuse(w, w.key.busy(Prediction{wait, p.limit.Name}))
	}
}
