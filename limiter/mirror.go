package limiter

import (
	"time"

	"github.com/llmthrottle/llmthrottle/limiter/internal/ledger"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// A mirror keeps a pool in step with what readings say of the provider's.
//
// A reading is stale on arrival. It was taken when the call was admitted or when
// it ended, and calls sent at about the same time may or may not be in it. So the
// mirror marks what the ledger held when each call was sent, takes from that and
// from the present a range of values that the reading could honestly show, and
// corrects only by how far the reading lies outside it.
type mirror struct {
	lastSent                instant // of the call whose reading was used last
	lastRead, lastCorrected instant
	lastRaised              instant // when a correction last added to the drain
	restarted               instant // when the limit last changed
	corrected               float64 // the sum of all corrections to Used
	refunded                float64 // and of all refunds
	drain                   float64 // what other consumers take in a second, judging by them
	doubt                   float64 // the part of the open holds that the provider may not have taken
	doubtful                float64 // that part of the latest hold, as a fraction
	recent                  gauge

	charge *charge // if the rule is HoldUnsure
	window *window // if the pool is not a bucket
}

// A mark is the state of a mirrored pool when a call was sent.
type mark struct {
	least, most float64 // the range of what the provider should count as used
	corrected   float64
	refunded    float64
	doubt       float64 // this hold's part of the mirror's
	spent       float64 // window.spent
	charge      [suspects]chargeMark
}

// A gauge tracks what was sent so recently that it may not have arrived yet.
type gauge struct {
	at     instant
	amount float64
}

const transit = 250 * time.Millisecond

func (g *gauge) level(now instant) float64 {
	return g.amount * max(0, 1-max(0, float64(now.sub(g.at))/float64(transit)))
}

// add records amount, and returns the level before it.
func (g *gauge) add(amount float64, now instant) float64 {
	before := g.level(now)
	g.at, g.amount = now, before+amount
	return before
}

// restart records that the provider has changed the limit. What it counts as used may
// have jumped too, which is no evidence of its charge or of other consumers.
func (m *mirror) restart(now instant) {
	m.restarted, m.drain = now, 0
	if m.charge != nil {
		for i := range m.charge.suspects {
			m.charge.suspects[i].used = 0
		}
	}
}

// sent marks a hold that has just been taken.
func (m *mirror) sent(t *ticket, h *hold, now instant) {
	if h.mark == nil {
		h.mark = new(mark)
	}
	p, rule := h.pool, &h.limit.Rule
	*h.mark = mark{most: p.Used, corrected: m.corrected, refunded: m.refunded}
	if h.limit.Unit == Tokens {
		if rule.Holds == reserve.HoldUnsure {
			if m.charge == nil {
				m.charge = new(charge)
			}
			m.charge.sent(t, h, now)
		}
		if rule.Settles == reserve.SettleUsage {
			h.mark.doubt = max(0, h.amount-t.key.usage.Low(rule, &t.estimate))
			m.doubt += h.mark.doubt
			m.doubtful = h.mark.doubt / max(h.amount, 1)
		}
	}
	h.mark.least = p.Used - m.recent.add(h.amount, now) - m.doubt
	if p.Kind != ledger.Bucket {
		m.window.sent(t, h)
	}
}

// returned records that the provider did not charge a hold, which is about to be
// given back.
func (m *mirror) returned(h *hold) {
	h.mark.least -= h.amount
	h.mark.most -= h.amount
	if m.window != nil {
		m.window.spent -= h.amount
	}
	if m.charge != nil {
		m.charge.keep(h.mark, 0)
	}
}

// refund records that amount of a hold of t has come back.
func (m *mirror) refund(t *ticket, h *hold, amount float64, now instant) {
	m.refunded += amount
	if m.charge != nil && h.limit.Rule.Settles == reserve.SettleUsage {
		t.key.cross(h.pool, amount, now)
	}
}

func (m *mirror) ended(h *hold) {
	m.doubt = max(0, m.doubt-h.mark.doubt)
	h.mark.doubt = 0
	if m.charge != nil && h.limit.Rule.Settles == reserve.SettleUsage {
		m.charge.keep(h.mark, h.amount)
	}
}

// read applies a reading that came with the response to t.
func (m *mirror) read(t *ticket, h *hold, r *Reading, now instant) {
	p := h.pool
	p.Advance(int64(now))
	used := p.amount() - r.Remaining
	atLeast, atMost := used-r.Rounding, used+r.Rounding
	if r.Remaining <= r.Rounding || r.Limit.Amount == 0 {
		// Nothing left may hide a debt, and with no limit given, ours may be too low.
		atMost = 1e18
	}
	if m.charge != nil && p.Kind == ledger.Bucket && t.sent >= m.restarted {
		m.charge.read(t, h, atMost, now)
	}
	if t.sent < m.lastSent {
		return
	}
	m.lastSent = t.sent
	switch p.Kind {
	case ledger.Bucket:
		m.correct(p, h.mark, atLeast-t.overtakers(p), atMost, now)
	case ledger.Window, ledger.Calendar:
		m.window.read(p, h.mark, t.sent, r, atLeast, now)
	}
}

// overtakers returns what was taken from p by calls that went just after t, and so
// may have reached the provider first.
func (t *ticket) overtakers(p *pool) (sum float64) {
	const most = 8
	for n, next := 0, t.newer; n < most && next != nil && next.sent.sub(t.sent) < transit; n, next = n+1, next.newer {
		if h := next.hold(p); h != nil {
			sum += h.amount
		}
	}
	return sum
}

// correct moves a bucket into the range that a reading allows.
func (m *mirror) correct(p *pool, mk *mark, atLeast, atMost float64, now instant) {
	since := m.corrected - mk.corrected
	most := max(mk.most+since, p.Used)
	// The provider may have made a refund before it took the call, and this one after.
	least := min(mk.least+since-(m.refunded-mk.refunded), p.Used-m.recent.level(now)-m.doubt-m.doubtful*p.foreign)
	var delta float64
	switch {
	case atLeast > most:
		delta = atLeast - most
	case atMost < least && p.extra == 0:
		delta = max(atMost, 0) - least
	}
	if delta != 0 && p.behind(now) {
		mk := *mk
		p.reread(func(now instant) { m.correct(p, &mk, atLeast, atMost, now) })
		return
	}
	if delta != 0 && p.remote() {
		p.passOn(delta)
	}
	p.Amend(0, delta)
	m.adopt(p, delta, now)
}

// adopt records a correction of delta, which this replica or another has made.
func (m *mirror) adopt(p *pool, delta float64, now instant) {
	m.corrected += delta
	if delta > 0 && m.charge != nil {
		m.charge.undercharged(now)
	}

	// Corrections that keep coming are a rate. Allowing for it matters most to a
	// large call, which waits long and gets no readings meanwhile.
	const settling = 12 * time.Second
	if m.lastRead != 0 && delta != 0 && now != m.restarted {
		// Nobody keeps up more than the whole refill, so a burst says little of a rate.
		refill := (p.Rate + m.drain) * min(now.sub(m.lastCorrected), settling/2).Seconds()
		m.drain = max(0, m.drain+min(delta, refill)/max(settling, now.sub(m.lastRead)).Seconds())
		if m.lastCorrected = now; delta > 0 {
			m.lastRaised = now
		}
		p.resize(now)
	}
	m.lastRead = now
}

// adjust changes the Spec that the limit gives p by what readings have shown.
func (m *mirror) adjust(p *pool) {
	if p.Kind != ledger.Bucket {
		p.Size += m.window.resize
		return
	}
	m.drain = min(m.drain, 0.9*p.Rate)
	p.Rate -= m.drain
}

// review doubts a drain that no reading has confirmed lately. A false one can hide in
// the range that readings allow, and a heavy one keeps back the very calls that would
// bring them.
func (m *mirror) review(p *pool, now instant) {
	if now.sub(m.lastRaised) > 30*time.Second {
		m.drain *= 0.9
	}
	if now.sub(m.lastRead) > 30*time.Second {
		m.drain = min(m.drain, (p.Rate+m.drain)/2)
	}
}

// holding returns what the provider is taken to hold, under HoldUnsure.
func (m *mirror) holding() reserve.Holding {
	if m.charge == nil {
		return reserve.HoldCap
	}
	return holdings[m.charge.current]
}
