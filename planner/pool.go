package planner

import (
	"cmp"
	"strings"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/reserve"
)

const day = 24 * time.Hour

// prudent is the default safety factor, and the highest that draws no warning.
const prudent = 0.8

// floorShare is the part of what is admitted that the queue gives a class with
// waiters, whatever its budget.
const floorShare = 0.1

// A pool is one limit, and the load of all the flows that share it.
type pool struct {
	limiter.Limit         // with the Share to plan on
	running       float64 // the Share that a limiter would use

	// load is in the pool's unit each minute or, for InFlight, in calls at once.
	// It is that of the peak, except that a daily pool sees the day's average.
	load float64
	// budgeted is the part of load whose classes have a budget, the lowest of which
	// is budget.
	budgeted, budget float64
	least            float64 // the smallest pool that admits every call
	ranks            []rank  // its demand, by the order in which it is served
}

// newPool plans on l at its safety factor, or at target if that is lower.
func newPool(l limiter.Limit, target float64) *pool {
	p := &pool{Limit: l, running: cmp.Or(l.Share, 1), budget: 1}
	if p.Share = min(cmp.Or(l.Share, target, prudent), cmp.Or(target, 1)); derived(l.Name) {
		p.Share = p.running // the limit that it comes from has the factor
	}
	return p
}

func (p *pool) refills() bool { return p.Unit != limiter.InFlight && p.Shape == limiter.Bucket }

// paces reports whether f's calls are spread evenly through p's period.
func (p *pool) paces(f *flow) bool {
	return f.class.Patient && p.Unit != limiter.InFlight && !p.refills() && !p.daily()
}

// under returns p as a class with the given budget finds it. In a bucket, a budget
// is a level to leave standing, and so costs no throughput.
func (p *pool) under(budget float64) *pool {
	if p.refills() || !over(p.Share, budget*p.running) {
		return p
	}
	cut := *p
	cut.Share = budget * p.running
	return &cut
}

// steady returns p as its steady load finds it.
func (p *pool) steady() *pool {
	if over(p.budgeted, floorShare*p.load) {
		return p.under(p.budget)
	}
	return p
}

func (p *pool) daily() bool { return p.Per >= day }

// derived reports whether a limit is a short window of another, such as "rpm/10s".
func derived(name string) bool { return strings.Contains(name, "/") }

// size is the most that p ever holds.
func (p *pool) size() float64 {
	size := cmp.Or(p.Burst, p.Amount) * p.Share
	if p.Unit == limiter.InFlight {
		return max(1, fits(size))
	}
	return size
}

// largest is the most that a running limiter lets one call hold. A small bucket
// admits more than its size, as debt.
func (p *pool) largest() float64 { return max(p.Burst, p.Amount) * p.running }

// capacity is the load that p sustains.
func (p *pool) capacity() float64 {
	if p.Unit == limiter.InFlight {
		return p.size()
	}
	return p.Amount * p.Share / p.Per.Minutes()
}

func (p *pool) utilisation() float64 { return p.load / p.capacity() }

// needed is the Amount at which p would just sustain its load, and admit every call.
func (p *pool) needed() float64 {
	if p.Unit == limiter.InFlight {
		return whole(p.load) / p.Share
	}
	return max(p.load*p.Per.Minutes()/p.Share, p.least/p.running)
}

// A draw is what the mean attempt of a flow takes from a pool.
type draw struct {
	*pool
	hold   float64 // at admission
	charge float64 // in the end
	cost   float64 // the load of one attempt a minute
	own    float64 // the flow's part of the pool's load
	queued float64 // the flow's whole backlog, with retries
	least  float64 // the smallest pool that admits the flow's largest call
}

// join adds f's load to p. The limit l is p as f's quota has it: quotas that share
// a pool each charge it by their own rule.
func (p *pool) join(f *flow, l *limiter.Limit) draw {
	d := draw{pool: p, hold: 1, charge: 1, cost: 1}
	switch l.Unit {
	case limiter.InFlight:
		d.cost = f.service() / 60 // Little's law
	case limiter.Tokens:
		d.hold, d.charge, d.cost = 0, 0, 0
		for i := range f.shapes {
			s := &f.shapes[i]
			hold, charge, least := s.price(&l.Rule)
			cost := charge
			if !p.refills() {
				// A window has no refill to draw on meanwhile, so the excess of a
				// hold is lost to it for as long as the call runs.
				cost += max(hold-charge, 0) * min(s.service/l.Per.Seconds(), 1)
			}
			share := s.n / f.calls
			d.hold, d.charge, d.cost, d.least = d.hold+share*hold, d.charge+share*charge, d.cost+share*cost, max(d.least, least)
		}
	}
	if f.unsplit() {
		d.least = 0
	}
	d.own = f.attempts() * f.peak * d.cost
	if p.daily() {
		d.own = f.attempts() * f.duty() * d.cost
	}
	p.load, p.least = p.load+d.own, max(p.least, d.least)
	d.queued = f.backlogCalls() * f.retries * d.cost
	p.enrol(rank{f.class.Order, d.own, d.queued})
	if f.class.Budget < 1 && d.own > 0 {
		p.budgeted, p.budget = p.budgeted+d.own, min(p.budget, f.class.Budget)
	}
	return d
}

// price applies a rule as a limiter does once it has learned the workload, and so
// expects the output and the cache reads that then happen.
func (s *shape) price(r *reserve.Rule) (hold, charge, least float64) {
	u := s.planned
	e := reserve.Estimate{Input: u.Prompt(), CacheRead: u.CacheRead, MaxOutput: s.maxOutput}
	least = float64(r.Least(e))
	e.MaxOutput = s.outputCap(r)
	held := r.Hold(e)
	if r.Holds == reserve.HoldExpected {
		held = r.Cost(u)
	}
	return float64(held), float64(r.Charge(&e, held, &u)), least
}

// outputCap returns the cap that s names, or else the one that r holds for it.
func (s *shape) outputCap(r *reserve.Rule) int64 {
	if s.planned.Output == 0 {
		return s.maxOutput
	}
	return cmp.Or(s.maxOutput, r.DefaultCap, s.planned.Output)
}
