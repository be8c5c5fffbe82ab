package limiter

import (
	"context"
	"sync"
	"time"

	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/queue"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// A waiter is a call in a group's line. It is answered exactly once.
type waiter struct {
	item     queue.Item[*waiter]
	key      *key
	estimate reserve.Estimate
	bytes    int64
	backlog  *backlog

	arrived, deadline instant
	timer             clock.Timer // for the deadline, or nil
	watched           bool        // its deadline may yet be acted on, even after its answer

	turn     *turn     // once the store has refused it
	carries  bool      // its caller can run an exchange that starts now
	exchange *exchange // which is this one

	answered    bool
	reservation Reservation
	err         error
	done        func(Reservation, error)
}

// freeWaiters are those that were granted, and that nothing refers to any more.
var freeWaiters = sync.Pool{New: func() any { return new(waiter) }}

// enqueue gives the call a waiter, answers it if that can be done now, and
// unlocks the group. The prediction is zero unless the call has to wait.
func (a *arrival) enqueue(r *Request, patience time.Duration, done func(Reservation, error)) (*waiter, Prediction) {
	g, k := a.group, a.key
	defer g.unlock()
	w := freeWaiters.Get().(*waiter)
	w.key, w.estimate, w.bytes, w.done = k, r.Estimate, max(r.Bytes, 0), done
	w.arrived, w.deadline = g.now, g.now.add(patience)
	a.cost, a.queuing = k.fraction(&r.Estimate), true
	w.item = queue.Item[*waiter]{
		Value: w, Policy: a.policy, Tenant: r.Tenant, Lane: k.name,
		Cost: a.cost, Place: g.place(r),
	}

	full := g.full(w)
	a.heedless = patience == never && r.Queued == nil && !full && k.waiting > 0
	p, refusal := a.predict(r.Tenant, &r.Estimate)
	if r.Place != 0 && refusal == nil {
		// A retry goes near the front, so the queue is no guide to its wait.
		p.Wait = min(p.Wait, max(0, k.pause.until.sub(g.now)))
	}
	if refusal != nil {
		g.answer(w, Reservation{}, refusal)
		return w, Prediction{}
	}
	k.waiting++
	g.push(w)
	w.carries = a.carries && p.Limit == ""
	g.dispatch()
	w.carries = false
	switch {
	case w.answered:
		return w, Prediction{}
	case !w.item.Queued() || !full && p.Wait <= patience && g.link != nil && g.link.busy:
		// The store has yet to speak.
		g.expireIn(w, patience)
		return w, p
	case full:
		g.refuse(w, k.busy(Prediction{Wait: p.Wait, Limit: limitQueue}))
	case p.Wait > patience || patience == 0:
		g.refuse(w, k.busy(p))
	default:
		g.expireIn(w, patience)
		return w, p.named()
	}
	g.dispatch()
	return w, Prediction{}
}

// full reports whether w's class has no room for it. Each class has its own
// bounds, so that a flood of batch cannot shut interactive calls out.
func (g *group) full(w *waiter) bool {
	if g.line == nil {
		return false
	}
	calls, bytes := 1, w.bytes
	for _, b := range g.line.backlogs {
		if b.policy.Class == w.item.Policy.Class {
			calls += b.calls
			bytes += b.bytes
		}
	}
	most := g.limiter.bounds.Load()
	return calls > most.waiters || calls > 1 && bytes > most.bytes
}

func (g *group) push(w *waiter) {
	if g.line == nil {
		g.line = new(line)
	}
	g.line.Push(&w.item)
	g.line.count(w)
}

// leave finishes taking w out of the line, once the queue has let it go.
func (g *group) leave(w *waiter) {
	g.line.discount(w)
	w.key.waiting--
}

// refuse answers a waiter with err. The caller must dispatch afterwards.
func (g *group) refuse(w *waiter, err error) {
	if w.item.Queued() {
		g.line.Remove(&w.item)
		g.leave(w)
	}
	if w.turn != nil && w.turn.lacks.remote() {
		w.turn.lacks.tell(time.Time{}, 0) // drops its claim
	}
	g.answer(w, Reservation{}, err)
}

func (g *group) answer(w *waiter, r Reservation, err error) {
	if w.timer != nil && !w.timer.Stop() {
		w.watched = true
	}
	w.answered, w.reservation, w.err = true, r, err
	g.answered = append(g.answered, w)
}

// refuseWhere refuses each waiter for which judge returns a refusal.
func (g *group) refuseWhere(judge func(*waiter) *Refusal) {
	for _, w := range g.waiters() {
		if refusal := judge(w); refusal != nil {
			g.refuse(w, refusal)
		}
	}
	g.dispatch()
}

// withdraw answers w with err, and reports false if it already had an answer.
func (w *waiter) withdraw(err error) bool {
	g := w.key.group.lockNow()
	defer g.unlock()
	if w.answered {
		return false
	}
	g.refuse(w, err)
	g.dispatch()
	return true
}

// giveUp withdraws w, and returns a grant that got there first.
func (w *waiter) giveUp() {
	if !w.withdraw(context.Canceled) {
		w.reservation.Cancel()
	}
}

// during calls the user's code in f, and gives up if that panics.
func (w *waiter) during(f func()) {
	panicked := true
	defer func() {
		if panicked {
			w.giveUp()
		}
	}()
	f()
	panicked = false
}

// expireIn bounds the wait of w.
func (g *group) expireIn(w *waiter, d time.Duration) {
	switch {
	case d == 0:
		g.link.watch(w)
	case d < never:
		w.timer = g.limiter.clock.AfterFunc(d, w.expire)
	}
}

// expire refuses a waiter whose time is up, unless its turn has come just now.
func (w *waiter) expire() {
	g := w.key.group.lockNow()
	defer g.unlock()
	if g.dispatch(); !w.answered {
		g.timeOut(w)
		g.dispatch()
	}
}

func (g *group) timeOut(w *waiter) {
	refusal := new(Refusal)
	g.refuse(w, refusal) // first, so that it does not count as ahead of itself
	a := arrival{key: w.key, group: g, policy: w.item.Policy}
	p, _ := a.predict(w.item.Tenant, &w.estimate)
	*refusal = *w.key.busy(p)
}

// busy returns the refusal of a call that would have waited as p says.
func (k *key) busy(p Prediction) *Refusal {
	p = p.named()
	if p.Wait <= 0 {
		p.Wait = time.Second // it waits for other calls, and nobody knows how long they take
	}
	return &Refusal{Cause: ErrBusy, Key: k.name, Limit: p.Limit, RetryAfter: p.Wait}
}
