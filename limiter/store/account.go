package store

import (
	"math"
	"slices"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter/internal/ledger"
)

// An account is a pool, and the replicas that use it.
type account struct {
	ledger.Pool
	granted, corrected float64
	roll               []member // the least recently seen first
	claims             []claim  // in order of precedence
}

type member struct {
	replica uint64
	seen    time.Time
	held    float64
}

func (a *account) state() State {
	s := State{Used: a.Used, Granted: a.granted, Corrected: a.corrected}
	for _, m := range a.roll {
		s.Held += m.held
	}
	return s
}

// A claim keeps room for the call at the head of a replica's queue.
type claim struct {
	streamID
	rank         int
	since        time.Time
	amount, top  float64   // top is the most that may be used, with the amount
	due, expires time.Time // due is when the replica was told to come back
}

func (c *claim) precedes(d *claim) bool {
	return c.rank < d.rank || c.rank == d.rank && c.since.Before(d.since)
}

// A visit is an account while one batch is applied to it.
type visit struct {
	*account
	batch *Batch
	now   time.Time

	moved         bool   // the batch has changed what is used
	dropped, made *claim // of this replica
}

// open applies all that a batch has to tell about the account.
func (a *account) open(b *Batch, p *Pool, now time.Time) *visit {
	v := &visit{account: a, batch: b, now: now}
	lost := a.roll == nil || a.granted < p.Known.Granted
	if lost {
		a.granted, a.corrected = p.Known.Granted, p.Known.Corrected
	}
	a.Spec = ledger.Spec{Kind: ledger.Kind(p.Kind), Size: p.Size, Rate: p.Rate, Span: p.Span, Guard: p.Guard, End: unixNano(p.End)}
	a.Advance(now.UnixNano())
	before := a.Used

	a.roll = slices.DeleteFunc(a.roll, func(m member) bool { return m.replica == b.Replica || now.Sub(m.seen) >= 12*b.Lease })
	a.roll = append(a.roll, member{b.Replica, now, p.Held})
	a.claims = slices.DeleteFunc(a.claims, func(c claim) bool {
		if c.replica == b.Replica {
			v.dropped = &c
		}
		return c.replica == b.Replica || !now.Before(c.expires)
	})

	if p.Kind == Slots {
		a.Used = 0
		for _, m := range a.roll {
			if now.Sub(m.seen) < b.Lease {
				a.Used += m.held
			}
		}
	}
	for _, c := range p.Changes {
		a.Amend(unixNano(c.Taken), c.Amount)
	}
	if p.Correction != 0 && p.Known.Corrected == a.corrected {
		a.Amend(0, p.Correction)
		a.corrected += p.Correction
	}
	if short := p.Known.Used - a.Used; short > 0 && (lost || p.Rejoin) {
		v.raise(short, p.Ages[:])
	}
	v.moved = a.Used != before
	return v
}

// raise counts more as used. Slots are kept by a claim of no replica, for as long
// as it takes the replicas that hold them to say so.
func (v *visit) raise(amount float64, ages []float64) {
	var sum float64
	for _, part := range ages {
		sum += part
	}
	switch {
	case v.Kind == ledger.Slots:
		v.claims = slices.DeleteFunc(v.claims, func(c claim) bool { return c.replica == 0 })
		v.claims = slices.Insert(v.claims, 0, claim{rank: math.MinInt, amount: amount, top: math.Inf(1), expires: v.now.Add(v.batch.Lease / 3)})
	case v.Kind == ledger.Window && sum > 0:
		step := (v.Span / time.Duration(len(ages))).Truncate(time.Microsecond)
		for i, part := range ages {
			v.Amend(v.now.Add(-time.Duration(i)*step).UnixNano(), amount*part/sum)
		}
	default:
		v.Take(amount)
	}
}

// wait returns how long until there is room for c behind the claims that precede it.
// The lowest top binds, or a replica that takes the pool to be smaller would starve.
func (v *visit) wait(c *claim) time.Duration {
	used, top := v.Used+c.amount, c.top
	for i := 0; i < len(v.claims) && v.claims[i].precedes(c); i++ {
		used, top = used+v.claims[i].amount, min(top, v.claims[i].top)
	}
	short := used - top - v.Size*ledger.Slack
	if v.Kind == ledger.Slots && short > 0 {
		return v.batch.Lease / 2
	}
	return (v.Regain(short) + time.Microsecond - 1).Truncate(time.Microsecond)
}

// tell records that c has been told to wait.
func (v *visit) tell(c *claim, wait time.Duration) {
	c.due, c.expires = v.now.Add(wait), v.now.Add(min(wait, v.batch.Lease)+v.batch.Lease/10)
}

// decide grants an ask, or leaves its claim on each pool that it lacks.
func decide(ask *Ask, visits []*visit, now time.Time) (answer Answer) {
	if slices.ContainsFunc(ask.Draws, func(d Draw) bool { return visits[d.Pool].made != nil }) {
		return answer
	}
	since := ask.Since
	if since.IsZero() {
		since = now
	}
	for _, d := range ask.Draws {
		v := visits[d.Pool]
		c := claim{streamID: streamID{v.batch.Replica, v.batch.Stream}, rank: ask.Rank, since: since, amount: d.Amount}
		c.top = v.Size - min(d.Need, v.Size) + d.Amount
		wait := v.wait(&c)
		if wait > 0 && !ask.Once {
			v.made = new(c)
			v.tell(v.made, wait)
		}
		if wait > answer.Wait {
			answer.Wait, answer.Lacks = wait, d.Pool
		}
	}
	answer.Granted = answer.Wait == 0
	for _, d := range ask.Draws {
		if v := visits[d.Pool]; answer.Granted && d.Amount > 0 {
			v.Take(d.Amount)
			v.granted, v.moved = v.granted+d.Amount, true
			v.roll[len(v.roll)-1].held += d.Amount
		}
	}
	return answer
}

// close files the batch's claim, and returns the claims to wake: those that fit,
// and the next, if their turn has come forward. The rest hear when they are next.
func (v *visit) close() (woken []streamID) {
	if c := v.made; c != nil {
		i := 0
		for i < len(v.claims) && !c.precedes(&v.claims[i]) {
			i++
		}
		v.claims = slices.Insert(v.claims, i, *c)
	}
	// A batch that only asks again wakes nobody, or two could wake each other for ever.
	if !v.moved && (v.dropped == nil || v.made != nil && v.made.since.Equal(v.dropped.since)) {
		return nil
	}
	for i := range v.claims {
		c := &v.claims[i]
		wait := v.wait(c)
		if v.now.Add(wait + time.Millisecond).Before(c.due) {
			v.tell(c, wait)
			woken = append(woken, c.streamID)
		}
		if wait > 0 {
			break
		}
	}
	return woken
}

func unixNano(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}
