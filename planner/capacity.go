package planner

import (
	"cmp"
	"slices"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/providers"
)

// report judges one quota.
func (p *Plan) report(e *providers.Entry, offers []offer, flows []*flow) QuotaReport {
	q := QuotaReport{Name: e.Key, Verified: e.Quota.Verified, Checked: e.Provider.Checked, Limits: []LimitReport{}}
	for _, f := range flows {
		q.PeakRPM += f.rpm() * f.peak
		q.Flows = append(q.Flows, f.report())
	}
	pools := q.measure(flows)
	if len(pools) > 0 {
		binding := slices.MinFunc(q.Limits, func(a, b LimitReport) int { return cmp.Compare(a.CeilingRPM, b.CeilingRPM) })
		q.Binding, q.BindingScope, q.Utilisation = binding.Name, binding.Scope, binding.Utilisation
		q.SustainableRPM = binding.CeilingRPM / q.RetryMultiplier
		if over(q.Utilisation, 1) {
			q.QueueGrowth = q.PeakRPM - q.SustainableRPM
			q.Levers = q.levers(pools)
		}
	}
	q.Needs = p.needs(offers, flows, q.Flows)
	q.Problems, q.Warnings = p.problems(&q, flows), q.warnings(e, flows, pools, offers)
	q.Fits = len(q.Problems) == 0
	return q
}

// measure sets q's RetryMultiplier and Limits, and returns the pool of each limit.
func (q *QuotaReport) measure(flows []*flow) (pools []*pool) {
	var calls, attempts float64
	taken := map[*pool]float64{}
	for _, f := range flows {
		weight := f.rpm() * f.peak
		if q.PeakRPM == 0 { // nothing arrives steadily: go by the work that is waiting
			weight = (f.Burst + f.Backlog) * f.calls
		}
		calls, attempts = calls+weight, attempts+weight*f.retries
		for _, d := range f.draws {
			if taken[d.pool] == 0 && weight > 0 {
				pools = append(pools, d.pool)
			}
			taken[d.pool] += weight * f.retries * d.cost
		}
	}
	q.RetryMultiplier = attempts / calls

	for _, uncut := range pools {
		p := uncut.steady()
		l := LimitReport{
			Name: p.Name, Scope: p.Scope, Amount: p.Amount, Period: Seconds(p.Per.Seconds()), SafetyFactor: p.Share,
			PerAttempt: taken[uncut] / attempts, Utilisation: p.utilisation(),
		}
		if q.PeakRPM > 0 {
			l.CeilingRPM = attempts / l.Utilisation
		} else {
			l.CeilingRPM = max(p.capacity()-p.load, 0) / l.PerAttempt
		}
		if p.Unit == limiter.InFlight {
			l.PerAttempt *= 60
		}
		q.Limits = append(q.Limits, l)
	}
	return pools
}

// levers says how far each thing would have to move for the rate to fit.
func (q *QuotaReport) levers(pools []*pool) []Lever {
	var tokens, quota []Lever
	for i, p := range pools {
		l := &q.Limits[i]
		if !over(l.Utilisation, 1) {
			continue
		}
		name := label(l.Scope, l.Name)
		if p.Unit == limiter.Tokens {
			tokens = append(tokens, Lever{Kind: "tokens", Limit: name, From: l.PerAttempt, To: fits(l.PerAttempt / l.Utilisation)})
		}
		quota = append(quota, Lever{Kind: "quota", Limit: name, From: l.Amount, To: whole(p.steady().needed()), Enough: true})
	}
	for i := range tokens {
		tokens[i].Enough = len(tokens) == len(quota)
	}
	levers := append([]Lever{{Kind: "arrivals", From: q.PeakRPM, To: q.SustainableRPM, Enough: true}}, tokens...)
	if m := q.RetryMultiplier; over(m, 1) {
		levers = append(levers, Lever{Kind: "retries", From: m, To: max(1, m/q.Utilisation), Enough: !over(q.Utilisation, m)})
	}
	return append(levers, quota...)
}

func (f *flow) report() Flow {
	perUnit := func(of func(*shape) int64) float64 {
		return f.calls * f.mean(func(s *shape) float64 { return float64(of(s)) })
	}
	service := f.service()
	r := Flow{
		Workload: f.name, Unit: f.unit(), Calls: f.calls,
		P95:          slices.ContainsFunc(f.shapes, func(s shape) bool { return s.planned != s.mean }),
		InputTokens:  perUnit(func(s *shape) int64 { return s.planned.Prompt() }),
		CachedTokens: perUnit(func(s *shape) int64 { return s.planned.CacheRead }),
		OutputTokens: perUnit(func(s *shape) int64 { return s.planned.Output }),

		RPM: f.rpm(), LowTPM: f.rate() * f.TokensPerTask.Min, PeakFactor: f.peak, RetryMultiplier: f.retries,
		ServiceTime: Seconds(service), InFlight: f.attempts() * service / 60, PeakInFlight: f.attempts() * f.peak * service / 60,
		Burst: f.burst(), Backlog: f.backlog(),
	}
	if slices.ContainsFunc(f.shapes, func(s shape) bool { return s.maxOutput > 0 }) {
		r.MaxOutputTokens = perUnit(func(s *shape) int64 { return s.outputCap(&f.entry.Limits.Rule) })
	}
	r.TPM = f.rate() * cmp.Or(f.TokensPerTask.Max, r.InputTokens+r.OutputTokens)
	if prices := f.entry.Quota.Prices; prices != (providers.Prices{}) {
		each := f.mean(func(s *shape) float64 { return prices.Cost(s.mean) })
		r.Cost = &Cost{PerAttempt: each, PerUnit: each * f.retries * f.calls, PerDay: each * f.attempts() * f.duty() * day.Minutes()}
		r.Cost.Backlog = r.Cost.PerUnit * f.Backlog
	}
	return r
}
