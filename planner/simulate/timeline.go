package simulate

import (
	"cmp"
	"slices"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// A gauge measures calls by one limit.
type gauge struct {
	name  string
	limit float64   // a minute
	costs []float64 // of one attempt at each call; for concurrency, in minutes
}

// gauge returns that of the limit which the load presses hardest. With no limits,
// it counts calls.
func (x *experiment) gauge() *gauge {
	best, most := &gauge{costs: slices.Repeat([]float64{1}, len(x.calls))}, -1.0
	limits := x.entry.Limits.Limits
	if d := x.entry.Dedicated; d != nil {
		limits = append(slices.Clip(limits), *d)
	}
	for _, l := range limits {
		if l.Unit == limiter.InFlight {
			l.Per = time.Minute
		}
		g, total := &gauge{l.Name, l.Amount / l.Per.Minutes(), make([]float64, len(x.calls))}, 0.0
		for i := range g.costs {
			g.costs[i] = x.cost(&l, i)
			total += g.costs[i]
		}
		if use := total / (g.limit * cmp.Or(l.Share, 1) * max(x.span, l.Per, time.Minute).Minutes()); use > most*1.001 {
			best, most = g, use
		}
	}
	return best
}

// cost returns what l is charged in the end for an attempt at call i.
func (x *experiment) cost(l *limiter.Limit, i int) float64 {
	c := x.call(i)
	output := min(c.Output, c.MaxOutput)
	switch l.Unit {
	case limiter.Requests:
		return 1
	case limiter.InFlight:
		return x.provider.Latency.FirstToken.Minutes() + float64(output)/x.provider.Latency.TokensPerSecond/60
	}
	input, cached := int64(x.calls[i].Input), int64(x.calls[i].Cached)
	e := reserve.Estimate{Input: input, CacheRead: cached, MaxOutput: int64(c.MaxOutput)}
	u := reserve.Usage{Input: input - cached, CacheRead: cached, Output: int64(output)}
	return float64(l.Rule.Charge(&e, l.Rule.Hold(e), &u))
}

// An axis divides a run into steps of a round length.
type axis struct {
	step  time.Duration
	steps int
}

func newAxis(end time.Duration) axis {
	const most = 150
	step := time.Second
	for _, factor := range []time.Duration{5, 2, 3, 2, 2, 5, 3, 2, 6, 4} { // up to a day
		if end/step >= most {
			step *= factor
		}
	}
	for end/step >= most {
		step *= 2
	}
	return axis{step, int(end/step) + 1}
}

// timeline treats all of a call's waiting as coming before its first attempt.
func (x *experiment) timeline(records []record, g *gauge, a axis) []Point {
	points, waits := make([]Point, a.steps), make([][]float64, a.steps)
	var joins, leaves []time.Duration
	for i, c := range x.calls {
		r := &records[i]
		points[(c.At+r.Waited)/a.step].Served += g.costs[i] * float64(r.answered) / a.step.Minutes()
		if r.Err == nil {
			waits[c.At/a.step] = append(waits[c.At/a.step], r.Waited.Seconds())
		} else {
			points[r.end/a.step].Lost++
		}
		if r.Waited > 0 {
			joins, leaves = append(joins, c.At), append(leaves, c.At+r.Waited)
		}
	}
	slices.Sort(leaves)
	joined, left := 0, 0
	depth := func(at time.Duration) int {
		for left < len(leaves) && leaves[left] <= at {
			left++
		}
		return joined - left
	}
	for i := range points {
		p, start := &points[i], time.Duration(i)*a.step
		p.Wait, p.Waiting = spread(waits[i]).P95, depth(start)
		for joined < len(joins) && joins[joined] < start+a.step {
			joined++
			p.Waiting = max(p.Waiting, depth(joins[joined-1]))
		}
	}
	return points
}

// recovery is [Result.Recovery].
func (x *experiment) recovery(records []record, g *gauge) time.Duration {
	const noticeable, calm = time.Second, 10 * time.Second
	from := x.overloadEnd(g)
	until := from
	for i, c := range x.calls {
		switch r := &records[i]; {
		case c.At > until+calm:
			return until - from
		case r.Err != nil:
			until = max(until, r.end)
		case r.Waited > noticeable:
			until = max(until, c.At+r.Waited)
		}
	}
	return until - from
}

// overloadEnd returns when demand is furthest ahead of what the limit allows.
func (x *experiment) overloadEnd(g *gauge) (at time.Duration) {
	var excess, most float64
	var last time.Duration
	rate := g.limit * cmp.Or(x.entry.Quota.SafetyFactor, 1)
	for i, c := range x.calls {
		excess, last = max(0, excess-rate*(c.At-last).Minutes())+g.costs[i]*x.sources[i].retries, c.At
		if excess > most {
			most, at = excess, c.At
		}
	}
	return at
}
