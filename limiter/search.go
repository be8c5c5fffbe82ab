package limiter

import (
	"slices"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter/internal/ledger"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// A clue is a refusal that nothing explains, as evidence of a limit.
type clue struct {
	limit  Limit   // of the pool that is to stand for it
	cost   float64 // of the refused call, in that pool
	stated float64 // the rate that the provider gave, or zero
	bucket bool    // the provider named a limit that is known to be one

	at, resume instant // when it came, and when its pause ends
}

var foundNames = [...]string{Requests: "request rate", Tokens: "token rate", InFlight: "concurrency"}

// clue reads the refusal of t, which may have named a unit or stated a limit.
func (k *key) clue(t *ticket, unit Unit, stated *Limit) clue {
	c := clue{limit: Limit{Name: foundNames[unit], Unit: unit, Amount: 1e15, Per: time.Second, Rule: k.quota.Rule}}
	l := &c.limit
	if stated != nil {
		l.Name, l.Unit, l.Rule, c.bucket = stated.Name, stated.Unit, stated.Rule, stated.Shape == Bucket
		if stated.Unit != Tokens || stated.Rule.Holds != reserve.HoldUnsure { // or calls cannot be priced against it
			c.stated = stated.Amount / stated.Per.Seconds()
		}
	}
	if c.cost = k.price(draw{new(pool), l}, &t.estimate); c.cost == 0 { // the caller gives no estimates
		l.Name, l.Unit, c.cost, c.stated = foundNames[Requests], Requests, 1, 0
	}
	l.Name = "found " + l.Name
	return c
}

// search gives the refusal of t to the finder of the limit that it points to. It
// reports whether a found pool will pace calls from resume on.
func (k *key) search(t *ticket, unit Unit, stated *Limit, now, resume instant) bool {
	named := unit >= Requests && unit <= InFlight
	if !named {
		unit = Tokens
	}
	c := k.clue(t, unit, stated)
	c.at, c.resume = now, resume
	p := k.foundPool(c.limit, t, now)
	if p == nil {
		return false
	}
	f := p.finder
	if c.limit.Unit == Tokens {
		f.floor = k.quota.Floor / 60
	}
	f.at, f.active = now, now
	switch engaged := f.engaged(); {
	case !named && stated == nil && k.crowded(f):
		return k.search(t, InFlight, nil, now, resume)
	case engaged && f.noise.excuses(f.tally):
		return true
	case p.Kind == ledger.Slots:
		f.count(p, now)
	case f.engaged() && k.pause.strikes > 1, len(f.marks) > 0 && f.calls-t.companions() <= f.marks[len(f.marks)-1].calls:
		// The provider has taken nothing since the last, which says nothing of its rate.
		f.staysShut(&c)
	default:
		f.refused(p, &c)
	}
	f.restart(p, &c)
	k.reconsider()
	return f.engaged()
}

// companions counts the calls that may yet be refused along with t: those sent after
// it, and those sent just before that have no answer, since refusals come in any order.
func (t *ticket) companions() (n float64) {
	for o := t.older; o != nil && o.round == t.round && t.sent.sub(o.sent) < 2*time.Second; o = o.older {
		if !o.answered {
			n++
		}
	}
	for t = t.newer; t != nil; t = t.newer {
		n++
	}
	return n
}

// foundPool returns the key's pool for limit, which it makes at the refusal of t
// if need be. It returns nil if the key has too many.
func (k *key) foundPool(limit Limit, t *ticket, now instant) *pool {
	if i := slices.IndexFunc(k.draws, func(d draw) bool { return d.pool.finder != nil && d.limit.Name == limit.Name }); i >= 0 {
		return k.draws[i].pool
	}
	p := k.gain(limit, found, now)
	if p != nil {
		capped := len(k.quota.Limits) > 0
		p.finder = &finder{curve: newCurve(capped), noise: newNoise(k.group.link != nil), silence: longestGuess}
		if capped {
			p.finder.silence = time.Minute // another program may leave room for few calls
		}
		k.inherit(k.draws[len(k.draws)-1], nil, now)
		p.finder.calls--
		t.giveBack(now, func(h *hold) bool { return h.pool == p })
	}
	return p
}
