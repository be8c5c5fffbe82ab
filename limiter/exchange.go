package limiter

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/limiter/internal/ledger"
	"github.com/llmthrottle/llmthrottle/limiter/store"
)

// An exchange is a batch for the store, and what its indexes stand for.
type exchange struct {
	link      *link
	proposals []proposal
	size      int     // their asks and draws
	lacking   []*pool // that one of them is not expected to fit

	group  *group
	batch  store.Batch
	epoch  uint64
	pools  []*pool
	keys   []gate
	draws  []store.Draw
	own    []float64 // what the reply granted from each pool
	shifts []shift

	ctx     context.Context // ends at the timeout
	timeout clock.Timer
}

// A gate is what the store can pause: a key, or the mark that its pause is for a
// daily quota.
type gate struct {
	*key
	daily bool
}

var (
	errSlowStore = errors.New("limiter: the store did not answer in time")
	errBadReply  = errors.New("limiter: the store's reply does not match the batch")
)

// draft returns the exchange that goes next.
func (ln *link) draft() *exchange {
	if ln.next == nil {
		ln.next, ln.spare = ln.spare, nil
	}
	if ln.next == nil {
		ln.next = &exchange{link: ln}
	}
	return ln.next
}

// recycle keeps the memory of an exchange that the store has finished with.
func (ln *link) recycle(x *exchange) {
	clear(x.proposals)
	x.proposals, x.size, x.lacking = x.proposals[:0], 0, x.lacking[:0]
	x.pools, x.keys, x.draws = x.pools[:0], x.keys[:0], x.draws[:0]
	ln.spare = x
}

// closedTo reports whether x takes no more proposals that draw on p.
func (x *exchange) closedTo(p *pool) bool {
	return x.size >= maxBatch || slices.Contains(x.lacking, p)
}

// send sends the proposals, and all that the store has yet to be told.
func (g *group) send() {
	ln := g.link
	if !ln.fleet.begin(g) {
		return // the limiter has closed, so there are no proposals
	}
	x := ln.draft()
	ln.seq++
	x.batch = store.Batch{
		Replica: ln.fleet.replica, Stream: ln.stream, Seq: ln.seq, Lease: lease,
		Pools: x.batch.Pools[:0], Keys: x.batch.Keys[:0], Asks: x.batch.Asks[:0],
	}
	x.group, x.epoch = g, ln.epoch
	x.addNews(g.now)
	x.addAsks(g.now)
	ln.next, ln.busy, ln.urgent, ln.flushAt, ln.sent = nil, true, false, 0, g.now

	switch _, instant := ln.fleet.Store.(*store.Memory); {
	case instant:
		// On this goroutine, a fleet on a fake clock is as repeatable as a lone limiter.
		// It goes before the callbacks, which may wait for it in Close.
		g.answered = slices.Insert(g.answered, 0, &waiter{done: func(Reservation, error) { x.run(false) }})
	case len(x.proposals) == 1 && x.proposals[0].waiter.carries:
		x.proposals[0].waiter.exchange = x
	default:
		ln.fleet.start(x)
	}
}

// addNews adds the pauses, the changes and the leases.
func (x *exchange) addNews(now instant) {
	ln := x.link
	for _, k := range ln.paused {
		left := max(0, k.pause.until.sub(now))
		if i := x.key(gate{k, false}); !k.pause.heard {
			x.batch.Keys[i].Pause = left
		}
		if i := x.key(gate{k, true}); !k.pause.heard && k.pause.daily {
			x.batch.Keys[i].Pause = left
		}
	}
	for _, p := range ln.leased {
		p.tell(time.Time{}, 0)
	}
	n := min(len(ln.dirty), maxBatch)
	for _, p := range ln.dirty[:n] {
		if p.extra != 0 { // its key has yet to hear that the store is back, or no longer has it
			p.rejoin(now)
		}
		p.shared.dirty = false
		x.pool(p, now)
	}
	ln.paused, ln.leased, ln.dirty = nil, ln.leased[:0], slices.Delete(ln.dirty, 0, n)
	ln.pressing = len(ln.dirty) > 0
}

func (x *exchange) addAsks(now instant) {
	for i := range x.proposals {
		pr, first := &x.proposals[i], len(x.draws)
		ask := store.Ask{Key: x.key(gate{key: pr.waiter.key}), Rank: pr.waiter.item.Policy.Order, Once: pr.waiter.deadline <= now}
		if pr.claim.owed {
			ask.Rank = math.MinInt32
		}
		if t := pr.waiter.turn; t != nil {
			ask.Since = t.since
		}
		for _, h := range pr.reservation.ticket.holds {
			if !h.pool.remote() {
				continue
			}
			j := x.pool(h.pool, now)
			x.draws = append(x.draws, store.Draw{Pool: j, Amount: h.amount, Need: h.pool.need(h.amount, pr.claim)})
			// The copy counts the proposal already, and the store must not.
			x.batch.Pools[j].Known.Used -= h.amount
			x.batch.Pools[j].Held -= h.amount
		}
		ask.Draws = x.draws[first:]
		x.batch.Asks = append(x.batch.Asks, ask)
	}
}

// key returns the index of k in the batch, adding it if need be.
func (x *exchange) key(k gate) int {
	if i := slices.Index(x.keys, k); i >= 0 {
		return i
	}
	id := k.name
	if k.daily {
		id += "\x00daily"
	}
	x.keys, x.batch.Keys = append(x.keys, k), append(x.batch.Keys, store.Key{ID: id})
	return len(x.keys) - 1
}

// pool is key for a pool.
func (x *exchange) pool(p *pool, now instant) int {
	if !x.names(p) {
		p.shared.index = len(x.pools)
		x.pools, x.batch.Pools = append(x.pools, p), append(x.batch.Pools, p.describe(now))
	}
	return p.shared.index
}

// names reports whether p is in the batch, and is still the same pool to the store.
func (x *exchange) names(p *pool) bool {
	i := p.shared.index
	return i < len(x.pools) && x.pools[i] == p && x.batch.Pools[i].ID == p.shared.id
}

// run talks to the store. The timeout does not depend on the store honouring its
// context: the group carries on when the timer fires.
func (x *exchange) run(carried bool) {
	f := x.link.fleet
	if x.timeout != nil {
		x.timeout.Reset(f.Timeout)
	} else {
		ctx, cancel := context.WithCancel(context.Background())
		x.ctx, x.timeout = ctx, f.limiter.clock.AfterFunc(f.Timeout, func() {
			cancel()
			x.conclude(nil, errSlowStore)
		})
	}
	ctx := x.ctx
	if carried {
		ctx = dueContext{ctx, time.Now().Add(f.Timeout)}
	}
	reply, err := f.Store.Exchange(ctx, &x.batch)
	if err == nil && !x.answeredBy(reply) {
		err = errBadReply
	}
	if x.timeout.Stop() {
		x.conclude(reply, err)
	}
}

func (x *exchange) answeredBy(r *store.Reply) bool {
	return r != nil && len(r.Pools) == len(x.pools) && len(r.Paused) == len(x.keys) && len(r.Answers) == len(x.proposals) &&
		!slices.ContainsFunc(r.Answers, func(a store.Answer) bool { return a.Wait > 0 && uint(a.Lacks) >= uint(len(x.pools)) })
}

// conclude acts on the first of the store's return and the timeout.
func (x *exchange) conclude(reply *store.Reply, err error) {
	f := x.link.fleet
	if err != nil {
		f.fail(x, err)
	}
	g := x.group.lockNow()
	if err != nil {
		g.failed(x)
	} else {
		g.replied(x, reply)
		x.link.recycle(x)
	}
	x.link.busy = false
	g.dispatch()
	f.end() // after the next has begun, and before any callback can call Close
	g.unlock()
}

// failed puts the proposals back, for the copy to decide.
func (g *group) failed(x *exchange) {
	for i := range slices.Backward(x.proposals) {
		g.retract(&x.proposals[i])
	}
	for _, p := range x.pools {
		p.tell(time.Time{}, 0) // once it is back
	}
	x.link.fleet.heard(x.link.stream, false, 0, g.now)
}

// sumGrants sets x.own from a reply.
func (x *exchange) sumGrants(reply *store.Reply) {
	x.own = append(x.own[:0], make([]float64, len(x.pools))...)
	for i, a := range reply.Answers {
		if a.Granted {
			for _, d := range x.batch.Asks[i].Draws {
				x.own[d.Pool] += d.Amount
			}
		}
	}
}

func (g *group) replied(x *exchange, reply *store.Reply) {
	x.sumGrants(reply)
	x.shifts = append(x.shifts[:0], make([]shift, len(x.pools))...)
	for i, a := range slices.Backward(reply.Answers) {
		if !a.Granted {
			g.retract(&x.proposals[i])
		}
	}
	for i, p := range x.pools {
		if p.remote() && x.batch.Pools[i].ID == p.shared.id {
			x.shifts[i] = p.restate(&x.batch.Pools[i], reply.Pools[i], x.own[i], g.now)
		}
		if p.Kind == ledger.Slots && p.open > 0 {
			g.link.leased = append(g.link.leased, p)
		}
	}
	claims := false
	for i, a := range reply.Answers {
		if a.Granted {
			g.confirm(x, &x.proposals[i], reply.Time)
		} else if a.Wait > 0 {
			claims = claims || !x.batch.Asks[i].Once
			g.postpone(x, i, a, reply.Time)
		}
	}
	for i, k := range x.keys {
		if d := reply.Paused[i]; d > 0 {
			g.hearOfPause(k, d)
		}
	}
	x.link.fleet.setClock(reply.Time, g.now)
	if reply.Replicas > 0 {
		g.link.replicas = reply.Replicas
	}
	x.link.fleet.heard(x.link.stream, claims, reply.Replicas, g.now)
}

// hearOfPause takes on a pause that has d left in the store.
func (g *group) hearOfPause(k gate, d time.Duration) {
	switch p := &k.pause; {
	case k.daily && !p.daily:
		p.daily = true
		g.replan(k.key)
	case !k.daily && p.until <= g.now:
		p.round, p.daily, p.heard = p.round+1, false, true
		k.ramp.reopen(k.callRate(g.now))
		// Replicas must not all come back at once.
		g.pauseFor(k.key, d+time.Duration(g.limiter.jitter()*float64(min(d/2, time.Second))))
		if d > longestGuess {
			g.link.sharePause(k.key) // to ask whether it is for the day
		}
	}
}
