package limiter

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter/internal/ledger"
)

// A cause is what readings say about why a call was refused.
type cause struct {
	known  bool   // a pool has run out that the key follows
	stated *Limit // or the refusal named a limit that no other response confirms
}

// read applies what the response to t said about the provider's limits.
func (g *group) read(t *ticket, readings []Reading, refused bool) (c cause) {
	k := t.key
	for i := range readings {
		r := &readings[i]
		if refused && k.onlyStates(r) {
			if r.Remaining-r.Rounding < k.price(draw{new(pool), &r.Limit}, &t.estimate) {
				c.stated = &r.Limit
			}
			continue
		}
		if k.outdated(&r.Limit, t.sent) {
			continue
		}
		p, isNew := k.follower(r, t.sent, g.now)
		if p == nil {
			continue
		}
		k.supersede(&r.Limit, readings)
		c.known = c.known || isNew && r.Remaining < 0
		h := t.hold(p)
		if h == nil || !(r.Remaining >= 0) || math.IsInf(r.Remaining, 0) || !(r.Rounding >= 0) {
			continue
		}
		if p.mirror == nil {
			k.startMirror(p, g.now)
		}
		if h.mark != nil {
			p.mirror.read(t, h, r, g.now)
		}
		c.known = c.known || r.Remaining-r.Rounding < k.price(h.draw, &t.estimate)+p.margin/2
	}
	// A response without readings ends the wait for them too.
	for _, d := range k.draws {
		if p := d.pool; p.confirmed == 0 && d.limit.Reported {
			p.confirmed = g.now
			p.resize(g.now)
		}
	}
	return c
}

// onlyStates reports whether a refusal's reading is of a short limit that no other
// response has shown. A pool for it might never be corrected, whether it priced
// calls wrongly or the limit rose, so that is left to a finder.
func (k *key) onlyStates(r *Reading) bool {
	l := &r.Limit
	if l.Per >= time.Hour || l.Unit == InFlight || l.validate() != nil {
		return false
	}
	own, twin := k.pools(l)
	return own == nil && twin == nil
}

// outdated reports whether a limit that was given to a call sent at the given time has
// changed since. A slow reply would bring the old one back.
func (k *key) outdated(limit *Limit, sent instant) (changed bool) {
	for _, d := range k.draws {
		if p := d.pool; sent < p.reportedTo && limit.Amount != 0 && d.limit.Name == limit.Name {
			if p.reported == limit.Amount && (p.origin != learned || d.limit.Per == limit.Per) {
				return false
			}
			changed = true
		}
	}
	return changed
}

// supersede drops the pools that were learned under the name of a limit, if the
// readings no longer give their period.
func (k *key) supersede(limit *Limit, readings []Reading) {
	k.draws = slices.DeleteFunc(k.draws, func(d draw) bool {
		l := d.limit
		return l.Per != limit.Per && l.Name == limit.Name && d.pool.origin == learned &&
			!slices.ContainsFunc(readings, func(r Reading) bool { return r.Limit.Name == l.Name && r.Limit.Per == l.Per })
	})
}

// follower records the limit that r reports to a call sent at the given time, and
// returns the pool that stands for the provider's own, or nil.
//
// A configured pool does if it is no smaller. A smaller one is the user's own
// ceiling, and the provider having more left says nothing about it. The key then
// gains a second pool to follow the provider's.
func (k *key) follower(r *Reading, sent, now instant) (p *pool, isNew bool) {
	limit := &r.Limit
	if limit.Amount != 0 && limit.validate() != nil {
		return nil, false
	}
	own, twin := k.pools(limit)
	if own != nil {
		amount := limit.Amount
		if own.limit.Per != limit.Per && limit.Per > 0 {
			amount *= float64(own.limit.Per) / float64(limit.Per)
		}
		own.report(amount, sent, now)
		whole := own.origin == configured && cmp.Or(own.limit.Share, 1) == 1
		if whole && own.limit.Per == limit.Per && amount <= own.limit.Amount {
			return own, false
		}
	}
	if twin != nil {
		twin.report(limit.Amount, sent, now)
		return twin, false
	}
	if limit.Amount == 0 {
		return nil, false
	}

	learnt := *limit
	learnt.Scope, learnt.Private = "", false
	if own == nil && cmp.Or(learnt.Share, 1) < 1 {
		k.learn(learnt, rationed, sent, now)
	}
	learnt.Share = 0
	return k.learn(learnt, learned, sent, now), true
}

// pools returns the key's pools for a reported limit: its ceiling, and the one
// that it learned from earlier readings. Either may be nil.
func (k *key) pools(limit *Limit) (own, twin *pool) {
	best := -1
	for _, d := range k.draws {
		l := d.limit
		if l.Name != limit.Name || l.Unit != limit.Unit || l.Private {
			continue
		}
		if d.pool.origin == learned {
			if l.Per == limit.Per {
				twin = d.pool
			}
			continue
		}
		// Of several scopes, headers describe one, and its size tells which.
		match := 0
		if l.Amount == limit.Amount {
			match += 2
		}
		if l.Scope == limit.Scope {
			match++
		}
		if match > best {
			own, best = d.pool, match
		}
	}
	return own, twin
}

func (k *key) learn(limit Limit, from origin, sent, now instant) *pool {
	p := k.gain(limit, from, now)
	if p != nil {
		p.report(limit.Amount, sent, now)
		k.inherit(k.draws[len(k.draws)-1], nil, now)
		k.reconsider()
	}
	return p
}

// report records that the provider gave amount as the limit, or none if zero, to a
// call sent at the given time.
func (p *pool) report(amount float64, sent, now instant) {
	changed := p.confirmed == 0 || amount != 0 && amount != p.reported
	if changed && p.mirror != nil && p.reported != 0 {
		p.mirror.restart(now)
	}
	p.confirmed, p.reported, p.reportedTo = now, cmp.Or(amount, p.reported), max(p.reportedTo, sent)
	if changed {
		p.resize(now)
	}
}

// startMirror gives p a mirror, and marks the calls in flight as if it had had
// one when they were sent.
func (k *key) startMirror(p *pool, now instant) {
	p.mirror = new(mirror)
	if p.Kind != ledger.Bucket {
		p.mirror.window = new(window)
	}
	p.resize(now)
	for t := range k.tickets {
		if h := t.hold(p); h != nil {
			p.mirror.sent(t, h, t.sent)
			h.mark.most = p.Used + max(0, p.Rate*now.sub(t.sent).Seconds())
			h.mark.least = min(h.mark.least, h.amount)
		}
	}
}
