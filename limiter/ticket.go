package limiter

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter/internal/ledger"
	"github.com/llmthrottle/llmthrottle/queue"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// A ticket is the record of one admitted call. Tickets are reused, so a
// Reservation may read nothing of one but its generation until that has matched.
type ticket struct {
	generation   atomic.Uint32 // counts the calls that have ended on this ticket
	key          *key
	older, newer *ticket

	estimate reserve.Estimate
	holds    []hold
	sent     instant
	round    uint32 // the key's pause.round when it was sent
	answered bool   // the provider has accepted or refused it

	proposed bool      // the store has yet to grant it
	alone    bool      // it was admitted without asking the store
	stamp    time.Time // when it was granted, by the store's clock

	// What the call was charged in the queue, if it waited there.
	class  queue.Class
	tenant string
	share  float64
}

var freeTickets = sync.Pool{New: func() any { return new(ticket) }}

// A hold is what a ticket has taken from one pool.
type hold struct {
	draw
	amount float64
	taken  instant
	paced  time.Duration // by how much it put back the pool's paceAt
	mark   *mark         // if the pool has a mirror; kept when the ticket is reused
}

// price returns what a call has to take from a pool.
func (k *key) price(d draw, e *reserve.Estimate) float64 {
	if d.limit.Unit != Tokens {
		return 1
	}
	rule := &d.limit.Rule
	if rule.Holds == reserve.HoldUnsure && d.pool.mirror != nil {
		sure := *rule
		sure.Holds = d.pool.mirror.holding()
		return k.usage.Hold(&sure, e)
	}
	return k.usage.Hold(rule, e)
}

// quote prices a call on the key's spare ticket, which stays spare. It
// also returns the pool, if any, that the call is too large for.
func (k *key) quote(e *reserve.Estimate) (t *ticket, tooSmall *pool) {
	if k.spare == nil {
		k.spare = freeTickets.Get().(*ticket)
	}
	t = k.spare
	t.key = k
	t.estimate = *e
	if cap(t.holds) < len(k.draws) {
		t.holds = make([]hold, len(k.draws))
	}
	t.holds = t.holds[:len(k.draws)]
	for i, d := range k.draws {
		h := &t.holds[i]
		h.draw, h.amount = d, k.price(d, e)
		if h.amount > d.pool.ceiling && d.tooSmallFor(e) {
			tooSmall = d.pool
		}
	}
	return t, tooSmall
}

func (d draw) tooSmallFor(e *reserve.Estimate) bool {
	return d.limit.Unit == Tokens && d.pool.finder == nil && float64(d.limit.Rule.Least(*e)) > d.pool.ceiling
}

// admit opens the ticket that quote has just priced, and takes all that it holds.
func (k *key) admit(t *ticket, c claim, place uint64, now instant) Reservation {
	k.spare, t.older, t.newer = nil, k.newest, nil
	if k.newest != nil {
		k.newest.newer = t
	}
	k.newest = t
	k.inFlight++
	k.start.unanswered++
	k.lastCall = now
	if k.pause.opened == 0 {
		k.pause.opened = now
	}
	k.calls.add(1, now, callPeriod)
	k.ramp.pass(now)
	t.sent, t.round, t.answered, t.share = now, k.pause.round, false, 0
	if ln := k.group.link; ln != nil && !t.proposed {
		t.alone, t.stamp = true, ln.fleet.storeTime(now)
	}

	for i := range t.holds {
		h := &t.holds[i]
		switch t.take(h, now); {
		case h.pool.Kind == ledger.Bucket:
			if k.pause.round > 0 {
				h.guard(now)
			}
		case h.pool.paces(c, now):
			t.pace(h, c, now)
		}
	}
	r := Reservation{key: k, ticket: t, place: place}
	r.use.generation, r.use.held = t.generation.Load(), uint32(min(t.tokens(), math.MaxUint32))
	return r
}

// callPeriod is the time over which a key's rate of calls is measured.
const callPeriod = 2 * time.Second

// take charges a pool for a hold.
func (t *ticket) take(h *hold, now instant) {
	p := h.pool
	h.taken, h.paced = now, 0
	p.count(h.amount, now)
	p.Advance(int64(now))
	p.Take(p.weigh(h.amount))
	if p.finder != nil {
		p.finder.sent(h.amount, t.key.inFlight-1)
	}
	p.tellOf(t, h.amount)
	if p.mirror != nil {
		p.mirror.sent(t, h, now)
	} else {
		h.mark = nil
	}
}

// pace holds back the next paced call by this one's part of a window.
func (t *ticket) pace(h *hold, c claim, now instant) {
	p, cost := h.pool, h.amount
	if h.limit.Rule.Settles == reserve.SettleUsage {
		cost = min(cost, t.key.expect(h.draw, &t.estimate))
	}
	if !c.paced {
		now = now.add(-p.Span / 120) // a turn that was taken late is made up for
	}
	h.putBack(max(p.paceAt, now).add(min(p.paceOf(cost, c), p.Span)))
}

// guard holds back the next call, if this one has emptied a bucket of requests. It
// might travel faster, and reach the provider before the refill.
func (h *hold) guard(now instant) {
	if p := h.pool; p.Guard > 0 && h.limit.Unit == Requests && !p.Fits(1) {
		h.putBack(now.add(p.Wait(1) + p.Guard))
	}
}

func (h *hold) putBack(paceAt instant) {
	h.pool.paceAt, h.paced = paceAt, paceAt.sub(h.pool.paceAt)
}

// change makes h hold amount instead.
func (t *ticket) change(h *hold, amount float64, now instant) {
	p, delta := h.pool, amount-h.amount
	if delta == 0 {
		return
	}
	h.amount = amount
	p.count(delta, now)
	p.Advance(int64(now))
	p.Amend(int64(h.taken), p.weigh(delta))
	if p.finder != nil && !p.refunds() {
		p.finder.backdate(h, delta)
	}
	if p.mirror != nil && delta < 0 {
		p.mirror.refund(t, h, -delta, now)
	}
	p.tellOf(t, delta)
}

// hold returns what t holds of p, or nil.
func (t *ticket) hold(p *pool) *hold {
	for i := range t.holds {
		if t.holds[i].pool == p {
			return &t.holds[i]
		}
	}
	return nil
}

// tokens returns the most that t holds of any token pool, rounded up.
func (t *ticket) tokens() (most int64) {
	for i := range t.holds {
		if h := &t.holds[i]; h.limit.Unit == Tokens {
			most = max(most, h.whole())
		}
	}
	return most
}

func (h *hold) whole() int64 { return int64(h.amount + (1 - 1e-6)) }

// answer records that the provider has answered, or never will.
func (t *ticket) answer() {
	if !t.answered {
		t.answered = true
		t.key.start.unanswered--
	}
}

// end closes a ticket and offers what came back to the waiters.
func (g *group) end(t *ticket) (charged int64) {
	charged = g.close(t)
	g.dispatch()
	return charged
}

// close retires a ticket whose holds stand at their final amounts. It returns the
// tokens that stay spent.
func (g *group) close(t *ticket) int64 {
	t.answer()
	if t.share != 0 && len(t.holds) > 0 && g.line != nil {
		g.line.Correct(t.class, t.tenant, t.fraction()-t.share)
	}
	for i := range t.holds {
		h := &t.holds[i]
		if h.limit.Unit == InFlight && h.amount > 0 {
			g.freeSlot(t, h)
		}
		p := h.pool
		p.open -= h.amount
		if h.mark != nil && p.mirror != nil {
			p.mirror.ended(h)
		}
	}
	spent := t.tokens()
	t.key.retire(t)
	return spent
}

// fraction is [key.fraction] for what a call did cost.
func (t *ticket) fraction() (most float64) {
	for _, h := range t.holds {
		most = max(most, h.pool.fraction(h.amount))
	}
	return most
}

func (g *group) freeSlot(t *ticket, h *hold) {
	g.tick()
	h.pool.latency += (g.now.sub(t.sent).Seconds() - h.pool.latency) / 16
	t.change(h, 0, g.now)
}

// retire takes t out of the open tickets, for any key to use again.
func (k *key) retire(t *ticket) {
	if t.newer != nil {
		t.newer.older = t.older
	} else {
		k.newest = t.older
	}
	if t.older != nil {
		t.older.newer = t.newer
	}
	k.inFlight--
	t.proposed, t.alone, t.stamp = false, false, time.Time{}
	if t.generation.Add(1) < math.MaxUint32 {
		freeTickets.Put(t)
	}
}
