package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/providers"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// notes is a list of sentences.
type notes []string

func (n *notes) add(format string, args ...any) { *n = append(*n, fmt.Sprintf(format, args...)) }

// problems says why q does not fit, if it does not.
func (p *Plan) problems(q *QuotaReport, flows []*flow) (n notes) {
	if over(q.Utilisation, 1) {
		n.add("demand is %.1f%% of what %s allows", 100*q.Utilisation, label(q.BindingScope, q.Binding))
	}
	for i, f := range flows {
		if i := slices.IndexFunc(f.draws, func(d draw) bool { return over(d.least, d.largest()) }); i >= 0 {
			d := f.draws[i]
			n.add("%s: a call that holds %.0f tokens can never fit %s, which has room for %.0f", f.name, d.least, label(d.Scope, d.Name), d.largest())
		}
		if !over(q.Utilisation, 1) {
			f.judgeCoarse(&n)
		}
		if b := q.Flows[i].Burst; b != nil {
			f.judgeWait(&n, "burst", b.Last)
			if room, setting := p.queueRoom(f); b.Calls-b.AtOnce > room {
				n.add("%s: %.0f calls of the burst have to wait, but %s has room for %.0f and the rest are refused", f.name, b.Calls-b.AtOnce, setting, room)
			}
		}
		if b := q.Flows[i].Backlog; b != nil {
			if b.Drain == Never || b.Last != Never {
				f.judgeWait(&n, "backlog", b.Last)
			}
			if b.Drain != Never && b.DrainWithArrivals == Never && !over(q.Utilisation, 1) {
				n.add("%s: other traffic leaves no room to drain the backlog", f.name)
			}
		}
	}
	return n
}

// judgeWait adds a problem if the last call of a burst or backlog waits too long.
func (f *flow) judgeWait(n *notes, of string, wait Seconds) {
	switch budget := Seconds(f.class.MaxWait.Seconds()); {
	case wait == Never:
		n.add("%s: the %s uses up a daily limit, and %s calls do not wait for that to reset", f.name, of, f.class.Class)
	case budget == 0 || !over(float64(wait), float64(budget)):
	case f.class.MaxWait == f.WaitBudget:
		n.add("%s: the last call of the %s waits %v, beyond the budget of %v", f.name, of, wait, budget)
	default:
		n.add("%s: the last call of the %s waits %v, but %s calls give up after %v", f.name, of, wait, f.class.Class, budget)
	}
}

// unsplit reports whether f gives the tokens of a task, but not how many calls
// they are spread over.
func (f *flow) unsplit() bool { return f.TokensPerTask.Max > 0 && f.CallsPerTask == 0 }

// warnings says what the figures of q assume.
func (q *QuotaReport) warnings(e *providers.Entry, flows []*flow, pools []*pool, offers []offer) (n notes) {
	quota := &e.Quota
	if i := slices.IndexFunc(q.Limits, func(l LimitReport) bool { return l.SafetyFactor > prudent && !derived(l.Name) }); i >= 0 {
		n.add("a safety factor of %v is above %v, and leaves little room for uneven arrivals or wrong estimates", q.Limits[i].SafetyFactor, prudent)
	}
	if _, missing := enforced(e); len(q.Limits) == 0 {
		n.add("no limit applies, so nothing here says that the provider will serve this rate")
	} else if len(missing) > 0 {
		n.add("%s also enforces %s, which the quota does not state", quota.Provider, strings.Join(missing, " and "))
	}
	if quota.Soft {
		n.add("tpm is a soft limit; the plan counts on no more than its floor")
	}
	if quota.Overflow == "spill" {
		n.add("calls beyond the dedicated throughput spill over to pay-as-you-go, so it is no ceiling")
	}
	if i := slices.IndexFunc(pools, func(p *pool) bool { return p.steady() != p && !derived(p.Name) }); i >= 0 {
		p := pools[i]
		n.add("a class stops at %.3g of what the limiter uses, so %s is planned at %.3g", p.budget, label(p.Scope, p.Name), p.steady().Share)
	}
	if e.Limits.WarmUp > 0 && slices.ContainsFunc(flows, func(f *flow) bool { return f.Burst > 0 }) {
		n.add("%s refuses sudden growth, so a burst after a quiet spell takes longer than this", quota.Provider)
	}
	for _, f := range flows {
		f.warn(&n, offers)
	}
	return n
}

func (f *flow) warn(n *notes, offers []offer) {
	var chargesCap, unsure, windowed bool
	for _, l := range offers {
		if r := l.Rule; l.Unit == limiter.Tokens && r.Holds != reserve.HoldPrompt && r.Holds != reserve.HoldExpected {
			chargesCap, unsure = chargesCap || r.Settles == reserve.SettleNever, unsure || r.Holds == reserve.HoldUnsure
		}
	}
	for _, d := range f.draws {
		windowed = windowed || !d.refills() && !d.daily() && over(d.hold, d.charge)
	}
	f.warnCoarse(n)
	uncapped := slices.ContainsFunc(f.shapes, func(s shape) bool { return s.maxOutput == 0 && s.planned.Output > 0 })
	silent := !slices.ContainsFunc(f.shapes, func(s shape) bool { return s.planned.Output > 0 })

	switch provider := f.entry.Provider.Name; {
	case silent && f.TokensPerTask.Max > 0:
		n.add("%s: with no output_share, every token counts as input", f.name)
	case silent:
		n.add("%s: with no output_tokens, calls are taken to generate nothing", f.name)
	case chargesCap && uncapped:
		n.add("%s: %s charges for the output cap; if requests name one, give max_output_tokens", f.name, provider)
	case chargesCap && unsure:
		n.add("%s: the output cap is charged in full; %s may charge less, which a running limiter detects", f.name, provider)
	}
	if f.unsplit() {
		n.add("%s: with no calls_per_task, each task counts as one call", f.name)
	}
	if f.untimed {
		n.add("%s: concurrency is left out; give service_time, or output_tokens_per_second", f.name)
	} else if windowed && f.service() == 0 {
		n.add("%s: the output cap is held while a call runs, which lowers the ceiling; give service_time, or output_tokens_per_second", f.name)
	}
}
