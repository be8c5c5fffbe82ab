package limiter

import (
	"time"

	"github.com/llmthrottle/llmthrottle/reserve"
)

// A window is the part of a mirror that follows a Window or Calendar pool.
//
// The ledger's own log already keeps the key within the limit. Readings add two
// things. When the provider counts more than the log does, someone else is using
// the quota: the pool shrinks by that much, and calls are spread evenly through
// it, so that readings keep coming. When it counts less all through a period,
// estimates that are never settled ran high, and the pool grows by as much as they
// can account for.
type window struct {
	spent  float64 // the sum of all holds
	resize float64 // what readings add to the pool's size

	suspected   instant // when another consumer seemed to show, in a fleet
	sharedSince instant // when it did show
	sharedUntil instant // how long to allow for it
	allowance   float64 // the value of spent at which nothing is left
	readAt      instant // when that was so
	resetAt     instant

	periodEnds    instant
	now, previous period
	trend         trend
}

// A period is what readings showed during one span of a window.
type period struct {
	// The provider's count passed the log's by an amount in this range, at its highest.
	least, most float64
	held, low   float64 // the holds, and the least that they may have come to
}

// A trend is how fast the provider's count draws away from the sum of the holds.
// It shows another consumer's share long before a whole period has.
type trend struct {
	since       instant
	first, last float64
}

// add takes a gap that may be low by doubt, and returns its growth in a period.
func (t *trend) add(gap, doubt float64, p *pool, at instant) float64 {
	if t.since == 0 || gap+doubt < t.last-p.amount()/100 || at.sub(t.since) > p.Span {
		t.since, t.first = at, gap+doubt // the provider has forgotten something
	}
	t.last = gap
	return (gap - t.first) * float64(p.Span) / float64(max(at.sub(t.since), p.Span/20))
}

func (w *window) shared(now instant) bool { return now < w.sharedUntil }

func (w *window) sent(t *ticket, h *hold) {
	w.spent += h.amount
	h.mark.spent = w.spent
	if rule := &h.limit.Rule; h.limit.Unit == Tokens && rule.Settles == reserve.SettleNever {
		w.now.held += h.amount
		w.now.low += t.key.usage.Low(rule, &t.estimate)
	}
}

// read applies a reading that shows at least used, from a call that left mk at sent.
func (w *window) read(p *pool, mk *mark, sent instant, r *Reading, used float64, now instant) {
	least, most := used-max(mk.most, p.Used), used-mk.least
	spent := r.Remaining < p.amount()/100 && max(mk.most, p.Used) < 0.98*p.amount()
	stranger := spent || least > p.amount()/100
	switch {
	case stranger && p.behind(now):
		mk, r := *mk, *r
		p.reread(func(now instant) { w.read(p, &mk, sent, &r, used, now) })
		return
	case stranger && !spent && w.mayBePeer(p, sent, now):
		stranger = false
	}

	before := w.readAt
	w.allowance = mk.spent + r.Remaining - r.Rounding - (mk.most - mk.least)
	if p.limit.Margin > 0 { // it gives back evenly, and has done since the call was sent
		w.allowance += p.Size * float64(now.sub(sent)) / float64(p.Span)
	}
	w.readAt, w.resetAt = sent, 0
	if r.Reset > 0 {
		w.resetAt = now.add(min(r.Reset, p.Span))
	}

	if stranger {
		if !w.shared(now) {
			w.sharedSince = now
		}
		p.spread(now)
		w.sharedUntil = p.evenUntil
	}
	if now >= w.periodEnds {
		if w.previous = w.now; now >= w.periodEnds.add(p.Span) {
			w.previous = period{}
		}
		w.periodEnds, w.now = now.add(p.Span), period{least: least, most: most}
	}
	w.now.least, w.now.most = max(w.now.least, least), max(w.now.most, most)

	var resize float64
	trend := w.trend.add(used-mk.spent, mk.most-mk.least, p, sent)
	switch last := &w.previous; {
	case w.shared(now):
		others := max(w.now.least, last.least) // a window that resets shows them only at its end
		if p.limit.Margin > 0 {
			others = -w.resize + (least+w.resize)*min(1, 8*float64(sent.sub(before))/float64(p.Span))
		}
		if now.sub(w.sharedSince) < p.Span {
			others = max(others, trend)
		}
		resize = -min(max(others, 0), 0.9*p.amount())
	case last.held > 0 && r.Limit.Amount != 0:
		if last.held > 1.1*last.low && mk.most > 0.9*p.Size {
			p.spread(now) // the readings of calls that go together are too vague to show how high
		}
		resize = max(0, min(-w.now.most, -last.most, p.amount()*(last.held/max(last.low, 1)-1)))
	}
	if resize != w.resize {
		w.resize = resize
		p.resize(now)
	}
}

// mayBePeer reports whether what a call sent at the given time has shown may be the
// calls of another replica, which tells the store of them only once it has learned
// of the pool from its first response. A stranger is still there a little later.
func (w *window) mayBePeer(p *pool, sent, now instant) bool {
	if !p.remote() || p.origin == configured || w.shared(now) {
		return false
	}
	if now.sub(w.suspected) > p.Span {
		w.suspected = now
	}
	return sent.sub(w.suspected) < p.Span/20
}

// wait returns how long another consumer keeps a call that costs cost waiting.
func (w *window) wait(p *pool, cost float64, now instant) time.Duration {
	if !w.shared(now) {
		return 0
	}
	// The other consumer has gone on since the reading.
	others := -w.resize * float64(now.sub(w.readAt)+time.Second) / float64(p.Span)
	if p.limit.Margin > 0 {
		others = 0
	}
	if w.spent+cost+others <= w.allowance {
		return 0
	}
	if w.resetAt != 0 {
		return max(0, w.resetAt.add(p.Guard).sub(now))
	}
	// With no reset to wait for, send at half the rate, which gets a reading.
	return max(0, p.paceAt.add(min(p.paceOf(cost, claim{budget: 1}), p.Span)).sub(now))
}
