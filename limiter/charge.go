package limiter

import (
	"time"

	"github.com/llmthrottle/llmthrottle/reserve"
)

// holdings lists what a provider under HoldUnsure may hold, dearest first. All
// but the last are suspects, which readings can refute.
var holdings = [...]reserve.Holding{reserve.HoldCap, reserve.HoldLarger, reserve.HoldPrompt}

const suspects = len(holdings) - 1

// A charge tells from readings whether a provider charges for the output cap.
//
// For each suspect it keeps the bucket that the provider would have if it held
// that way and had no other consumer. Others only add, so a reading below that
// bucket refutes the suspect. The dearest holding not refuted is used.
type charge struct {
	current  int // in holdings
	suspects [suspects]suspect
	held     float64 // a decayed sum of the holds
}

type suspect struct {
	used    float64
	at      instant
	recent  gauge
	refuted instant
	low     float64 // a decayed sum of its charges, to set against held
}

// A chargeMark is what a suspect predicts of one call.
type chargeMark struct{ own, least float64 }

// refill returns what the provider's bucket regains in d.
func (p *pool) refill(d time.Duration) float64 { return p.amount() * float64(d) / float64(p.limit.Per) }

func (s *suspect) advance(p *pool, now instant) {
	if now > s.at {
		// The cap lets a suspect that has been far out be believed again.
		s.used, s.at = max(0, min(s.used, 2*p.Size)-p.refill(now.sub(s.at))), now
	}
}

func (c *charge) sent(t *ticket, h *hold, now instant) {
	const decay = 0.9
	c.held = decay*c.held + h.amount
	rule := h.limit.Rule
	late := h.pool.refill(transit) // this call may take longer to arrive than those before it
	for i := range c.suspects {
		s := &c.suspects[i]
		rule.Holds = holdings[i]
		own := t.key.usage.Low(&rule, &t.estimate)
		s.advance(h.pool, now)
		s.used += own
		s.low = decay*s.low + own
		h.mark.charge[i] = chargeMark{own, max(own, s.used-s.recent.add(own, now)-late)}
	}
}

// others records that other replicas held amount, for calls like this one's.
func (c *charge) others(p *pool, amount float64, now instant) {
	for i := range c.suspects {
		s := &c.suspects[i]
		s.advance(p, now)
		s.used += amount * s.low / max(c.held, 1)
		s.recent.add(amount*s.low/max(c.held, 1), now)
	}
}

// keep records that the provider would keep no more than amount of a call's hold.
func (c *charge) keep(mk *mark, amount float64) {
	for i := range c.suspects {
		c.suspects[i].used -= max(0, mk.charge[i].own-amount)
		mk.charge[i] = chargeMark{}
	}
}

// cross records that a refund of amount has come back just after the latest calls
// went, so that the provider may have made it before it took them.
func (k *key) cross(p *pool, amount float64, now instant) {
	const most = 8 // with more than that on their way, one hold is a small part of the pool
	for n, t := 0, k.newest; n < most && t != nil && now.sub(t.sent) < transit; n, t = n+1, t.older {
		if h := t.hold(p); h != nil && h.mark != nil {
			for i := range h.mark.charge {
				h.mark.charge[i].least -= amount
			}
		}
	}
}

// read tests the suspects against a reading of at most used.
func (c *charge) read(t *ticket, h *hold, used float64, now instant) {
	p := h.pool
	regained := p.refill(now.sub(t.sent))
	for i := range c.suspects {
		s, mk := &c.suspects[i], h.mark.charge[i]
		s.advance(p, now)
		// The reading was taken when the call was admitted, or just now.
		least := 0.9 * min(mk.least, max(s.used-s.recent.level(now), mk.least-regained))
		if h.limit.Rule.Settles == reserve.SettleUsage {
			least = (least - mk.own) / 2 // this call and some others may have had their refunds
		}
		if used < least || mk.own > p.amount() {
			s.refuted = now
		}
	}
	was := c.current
	for c.current < suspects && c.suspects[c.current].refuted == now {
		c.current++
	}
	if c.current != was {
		t.key.reprice(p, now)
	}
}

// undercharged records that the provider counted more than the ledger did. Light
// traffic refutes nothing, so it takes this to go back to a dearer holding.
func (c *charge) undercharged(now instant) {
	if c.current > 0 && now.sub(c.suspects[c.current-1].refuted) > time.Minute {
		c.current--
	}
}

// reprice gives back what the calls in flight hold of p beyond their price.
func (k *key) reprice(p *pool, now instant) {
	var returned float64
	for t := range k.tickets {
		if h := t.hold(p); h != nil && h.mark != nil {
			amount := min(h.amount, k.price(h.draw, &t.estimate))
			returned += h.amount - amount
			t.change(h, amount, now)
			h.mark.least -= returned
			h.mark.most -= returned
		}
	}
}
