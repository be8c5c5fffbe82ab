package limiter

import (
	"time"

	"github.com/llmthrottle/llmthrottle/queue"
)

// A link is a group's side of the shared ledger. It is guarded by the group.
//
// The group's own pools are a copy of the store's. Dispatch admits waiters to the
// copy as usual, but they are only proposals until the store has answered, and
// those that it refuses go back into the queue. One exchange is under way at a
// time, and whatever happens meanwhile goes in the next.
type link struct {
	fleet       *fleet
	stream, seq uint64
	replicas    int   // as the store last reported, or zero
	ways        int64 // the fleet's, as of the last dispatch
	busy        bool  // an exchange has been neither answered nor given up on

	next    *exchange // the proposals so far, or nil
	spare   *exchange // the last one, until the group is idle
	dirty   []*pool   // that the store has to be told about
	swept   int       // how many of them the last sweep kept
	leased  []*pool   // in which the replica holds slots
	paused  []*key    // that the store has to pause
	overdue []*waiter // out of time, but not yet put to the store
	epoch   uint64    // waits that the store gave in an earlier one are void
	urgent  bool      // exchange as soon as possible

	pressing bool // there is more to tell than refunds that nobody is short of
	renewing bool // a batch is going anyway, so waiters join it before their turns

	sent    instant
	flushAt instant
	alarm   alarm
	stopped bool
}

// A turn is what the store said to a waiter at the head of the queue.
type turn struct {
	first instant   // when it was first refused
	since time.Time // the same, by the store's clock
	until instant
	lacks *pool
	epoch uint64

	// If it waits, with no claim, for a daily pool to reset:
	reset instant
	room  float64 // that the pool had
}

const (
	flushDelay = 2 * time.Millisecond   // a settlement waits this long for an admission to ride on
	linger     = 100 * time.Millisecond // after an exchange, a group expects another for this long
	maxBatch   = 2048                   // asks and draws together, and likewise other pools
)

func (f *fleet) newLink() *link {
	return &link{fleet: f, stream: f.streams.Add(1), ways: f.ways.Load()}
}

// watch has w refused at the next dispatch, unless that puts it to the store.
func (ln *link) watch(w *waiter) { w.watched, ln.overdue = true, append(ln.overdue, w) }

// askAgain voids the waits that the store has given.
func (ln *link) askAgain() { ln.epoch++ }

// sharePause has the store told of k's pause at once, or asked about one that came from it.
func (ln *link) sharePause(k *key) {
	if !ln.alone() {
		ln.paused, ln.urgent = append(ln.paused, k), true
	}
}

// absorb takes over what other has yet to send.
func (ln *link) absorb(other *link) {
	ln.dirty = append(ln.dirty, other.dirty...)
	ln.leased = append(ln.leased, other.leased...)
	ln.paused = append(ln.paused, other.paused...)
	ln.overdue = append(ln.overdue, other.overdue...)
	ln.pressing = ln.pressing || other.pressing
	ln.epoch = max(ln.epoch, other.epoch) + 1
	other.alarm.stop()
}

// stop makes the group tell the store what is left at once, and set no more alarms.
func (ln *link) stop() {
	ln.alarm.stop()
	ln.stopped = true
}

// dispatchShared is dispatch for a group with a link.
func (g *group) dispatchShared() {
	ln := g.link
	if ln.busy {
		return
	}
	ln.follow()
	g.serve()
	due := ln.flushDue(g.now)
	sending := !ln.alone() && (ln.next != nil || ln.urgent || due != 0 && due <= g.now)
	if sending {
		// A batch drops the claims that it does not make again.
		ln.renewing = true
		g.serve()
		ln.renewing = false
	}
	if overdue := ln.overdue; len(overdue) > 0 {
		ln.overdue = nil
		for _, w := range overdue {
			if w.item.Queued() {
				g.timeOut(w)
			}
		}
		g.dispatchShared()
		return
	}
	if sending {
		g.send()
		return
	}
	if due != 0 {
		ln.alarm.set(g, due.sub(g.now))
	}
	// Every call passes through the line, and the next may be close behind.
	if left := ln.sent.add(linger).sub(g.now); left > 0 && !ln.stopped {
		ln.alarm.set(g, left)
	} else if ln.spare = nil; g.line != nil && g.line.Len() == 0 {
		g.dropLine()
	}
}

// flushDue returns when the store should next hear from the group unasked, or
// zero if it need not.
func (ln *link) flushDue(now instant) instant {
	var delay time.Duration
	switch {
	case ln.alone() || len(ln.dirty) == 0 && (ln.stopped || len(ln.leased) == 0):
		return 0
	case ln.stopped:
	case len(ln.dirty) > 0 && !ln.pressing && now.sub(ln.sent) < linger:
		delay = linger - now.sub(ln.sent)
	case len(ln.dirty) > 0:
		delay = flushDelay
	default:
		delay = lease / 4
	}
	if ln.flushAt == 0 || now.add(delay) < ln.flushAt {
		ln.flushAt = now.add(delay)
	}
	return ln.flushAt
}

// owes reports whether a waiter is owed its turn although the classes ahead of it
// are in other replicas. It is, once its share of the time would have paid for it.
func (ln *link) owes(w *waiter, now instant) bool {
	if w.turn == nil || w.turn.lacks.daily() {
		return false
	}
	return now.sub(w.turn.first).Minutes() > w.item.Cost/queue.MinShare*float64(max(ln.replicas, 1))
}

// wait returns how long a waiter must wait before the store is asked to admit it
// to a shared pool.
func (ln *link) wait(w *waiter, h *hold, c claim, now instant) time.Duration {
	p := h.pool
	t, need := w.turn, p.need(h.amount, c)
	told := t != nil && t.until > now
	switch s := p.shared; {
	case told && t.lacks == p && t.reset != 0 && (!p.Fits(need) || p.Size-p.Used <= t.room):
		return t.reset.sub(now)
	case ln.next != nil && ln.next.closedTo(p):
		return never // the reply will dispatch again
	case told && t.epoch == ln.epoch && !ln.renewing && (t.lacks == p || !p.Fits(need)):
		return t.until.sub(now)
	case now < s.guessedTo && s.guess >= 1 && p.Used+s.guess+min(need, p.Size) > p.Size:
		return min(s.guessedTo.sub(now), p.Regain(p.Excess(need)+s.guess))
	}
	return p.addedWait(h.amount, c, now)
}
