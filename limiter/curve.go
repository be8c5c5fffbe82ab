package limiter

import "math"

// A curve is the rate at which a finder sends between refusals, as a multiple of
// the limit that it measured. It starts below 1, regains 1 on a cubic, and then
// probes beyond, ever faster, in case capacity has come back.
type curve struct {
	x      float64 // from -1 at a refusal; 0 is back at the limit
	cut    float64 // how far below 1 it starts
	regain float64 // the seconds of strain from -1 to 0, as a rule
	trust  float64 // and at most: a rough measure is checked soon
	budget budget  // the more it is overspent, the slower the curve

	best   float64 // the highest limit that two measures in a row have shown, fading
	bestAt instant
	hurry  float64 // best as a multiple of the limit
}

const (
	leastCut     = 0.12
	calmCalls    = 50  // from -1 to 0
	longestCurve = 120 // seconds, likewise
)

// newCurve probes less under a configured ceiling, where there is less to find.
func newCurve(capped bool) curve {
	if capped {
		return curve{cut: leastCut, hurry: 1, budget: budget{share: 0.002, over: mostOver / 2}}
	}
	return curve{cut: leastCut, hurry: 1, budget: budget{share: 0.008}}
}

// advance moves along the curve by some seconds of strain.
func (c *curve) advance(strain float64) { c.x += strain / c.length() }

// length returns the seconds of strain from -1 to 0. However few calls that is, a
// limit that has gone is noticed within minutes.
func (c *curve) length() float64 {
	return max(min(c.regain*math.Exp2(c.budget.over/6), c.trust, longestCurve)/c.hurry, 1)
}

func (c *curve) value() float64 { return 1 + c.cut*c.x*c.x*c.x*(1+c.x*max(c.x, 0)) }

// adapt reshapes the curve after a refusal, at which the limit may have fallen.
func (c *curve) adapt(fell bool) {
	if c.x >= 0 {
		c.cut = max(c.cut/1.15, leastCut)
	} else if !fell {
		// Costs are uneven, and the provider keeps what is not used: leave it more.
		c.cut = min(c.cut*1.4, 0.5)
	}
}

// remember records that the limit has gone from was to is. Capacity that has gone
// is likely to come back, so meanwhile probes go as often as they did before,
// although there are fewer calls between them.
func (c *curve) remember(was, is float64, now instant) {
	const halfLife = 10 // minutes
	c.best = max(min(was, is), c.best*math.Exp2(-now.sub(c.bestAt).Minutes()/halfLife))
	c.bestAt, c.hurry = now, min(max(c.best/is, 1), 3)
}

// A budget allows a share of calls to be refused.
type budget struct {
	share float64
	over  float64 // the refusals beyond it, lately
}

const mostOver = 20

func (b *budget) sent(calls float64) { b.over = max(b.over-b.share*calls, -3) }
func (b *budget) refused()           { b.over = min(b.over+1, mostOver) }
