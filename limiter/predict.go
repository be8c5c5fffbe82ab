package limiter

import (
	"cmp"
	"slices"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter/internal/ledger"
	"github.com/llmthrottle/llmthrottle/queue"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// What can bind, other than a limit.
const (
	limitPause = "pause"
	limitRamp  = "ramp"
	limitQueue = "queue"
	limitKeys  = "keys"
	limitStore = "store"
)

// named returns p for a call that does wait, if only for those ahead of it.
func (p Prediction) named() Prediction {
	p.Limit = cmp.Or(p.Limit, limitQueue)
	return p
}

// predict returns the wait of a call that joins the queue now, and a refusal if
// waiting cannot help. Where it is unsure it errs on the short side, since a
// refusal loses the call and a wait that runs over loses only time.
func (a *arrival) predict(tenant string, e *reserve.Estimate) (Prediction, *Refusal) {
	g, k := a.group, a.key
	t, tooSmall := k.quote(e)
	if refusal := k.unfit(a.policy, tooSmall, g.now); refusal != nil {
		return Prediction{Wait: refusal.RetryAfter, Limit: refusal.Limit}, refusal
	}
	worst := k.gateWait(g.now)
	// A daily pool may refuse it all the same, and a finder learns from what is wanted.
	if a.heedless && !slices.ContainsFunc(k.draws, func(d draw) bool { return d.pool.daily() || d.pool.finder != nil }) {
		return Prediction{}, nil
	}
	if worst.Limit == limitRamp {
		worst.Wait = 0 // an answer can end it at any moment
	}
	share := 0.0
	if g.line != nil {
		if a.cost == 0 {
			a.cost = k.fraction(e)
		}
		share = g.line.Ahead(a.policy.Class, tenant, a.cost)
	}
	c := g.claim(a.policy)
	for i := range t.holds {
		h := &t.holds[i]
		p, net := h.pool, k.expect(h.draw, e)
		ahead := g.ahead(p, a.policy, share, net)
		wait, binds := p.forecast(h.amount, net, ahead, c, g.now)
		if !binds {
			continue
		}
		if p.daily() && wait > LongestPause && !a.policy.Patient {
			if p.stale(g.now) {
				if a.queuing {
					continue // the store will tell
				}
				p.tell(time.Time{}, 0) // so that the next prediction is right
			}
			return Prediction{wait, h.limit.Name}, k.spent(h.limit.Name, wait)
		}
		if wait > worst.Wait || worst.Limit == "" {
			worst = Prediction{wait, h.limit.Name}
		}
	}
	return worst, nil
}

// ahead returns what the waiters that go before a new call will spend from p.
// The call costs own, and goes behind the given share of its class.
func (g *group) ahead(p *pool, policy *queue.Policy, share, own float64) float64 {
	if g.line == nil {
		return 0
	}
	var above, beside float64
	for _, b := range g.line.backlogs {
		switch {
		case b.policy.Class == policy.Class:
			beside += share * b.cost(p)
		case b.policy.Order <= policy.Order:
			above += b.cost(p)
		}
	}
	return beside + min(above, (beside+own)*(1/queue.MinShare-1))
}

// forecast returns how long a call that holds hold, and spends net in the end,
// waits for p once ahead has been spent; and whether it waits at all.
func (p *pool) forecast(hold, net, ahead float64, c claim, now instant) (wait time.Duration, binds bool) {
	binds = p.wait(hold, c, now) > 0
	if p.finder != nil && !p.finder.engaged() {
		return 0, false
	}
	short := p.Excess(p.need(hold, c)) + p.weigh(ahead)
	binds = binds || short > 0
	if p.Kind == ledger.Slots {
		return seconds(max(short, 0) / p.Size * p.latency), binds
	}
	if hold > net {
		short -= (p.open + p.foreign) * (1 - net/hold) // calls in flight will give back as much as this one
	}
	if p.remote() && p.Kind != ledger.Bucket {
		// Only the store knows when the calls of other replicas expire.
		return max(0, p.shared.until.sub(now), p.Regain(short)-p.Span-2*p.Guard), binds
	}
	if p.mirror == nil && p.Kind != ledger.Bucket {
		short -= p.margin // the first answer frees it
	}
	wait = p.Regain(short)
	if p.Kind != ledger.Bucket {
		extra := p.addedWait(hold, c, now)
		if p.paces(c, now) {
			extra += p.paceOf(ahead, c)
		}
		wait = max(wait, extra)
	}
	return wait, binds || wait > 0
}

// expect returns what a call is likely to have spent from a pool when it ends.
func (k *key) expect(d draw, e *reserve.Estimate) float64 {
	rule := &d.limit.Rule
	switch {
	case d.limit.Unit != Tokens:
		return 1
	case rule.Settles == reserve.SettleUsage:
		return float64(rule.Cost(k.usage.Expect(e)))
	case rule.Holds != reserve.HoldUnsure:
		return k.usage.Low(rule, e)
	}
	likely := *rule
	likely.Holds = reserve.HoldPrompt
	if m := d.pool.mirror; m != nil {
		likely.Holds = m.holding()
	}
	return k.usage.Low(&likely, e)
}

// fraction returns a call's cost for fair queuing: its largest fraction of any pool.
func (k *key) fraction(e *reserve.Estimate) float64 {
	var most float64
	for _, d := range k.draws {
		most = max(most, d.pool.fraction(k.expect(d, e)))
	}
	return cmp.Or(most, 1e-4) // with nothing to go on, all calls are alike
}

// unfit returns the refusal for a call that no wait would help, or nil.
func (k *key) unfit(policy *queue.Policy, tooSmall *pool, now instant) *Refusal {
	switch {
	case tooSmall != nil:
		return &Refusal{Cause: ErrTooLarge, Key: k.name, Limit: tooSmall.limit.Name}
	case k.pause.daily && now < k.pause.until && !policy.Patient:
		return k.spent(limitPause, max(k.pause.until, k.pause.hinted).sub(now))
	}
	return nil
}

// exhausted returns the refusal for a call at the head of the queue that a daily
// pool would keep waiting for long, or nil.
func (k *key) exhausted(d draw, policy *queue.Policy, e *reserve.Estimate, now instant) *Refusal {
	wait, _ := d.pool.forecast(k.price(d, e), k.expect(d, e), 0, claim{budget: 1}, now)
	if policy.Patient || wait <= LongestPause || d.pool.stale(now) {
		return nil
	}
	return k.spent(d.limit.Name, wait)
}

func (k *key) spent(limit string, wait time.Duration) *Refusal {
	return &Refusal{Cause: ErrExhausted, Key: k.name, Limit: limit, RetryAfter: wait}
}
