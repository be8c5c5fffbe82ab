package limiter

import "math"

// A noise detects refusals that come at any rate, as in a congested shared pool.
// A finder that measured at each of them would collapse, since it sends below its
// last measure.
//
// A real limit falls in a step or two and then stays. So when one stretch after
// another is slower than the last, or the rate wanders, the share of calls that were
// refused meanwhile is taken for noise. Only refusals that come much thicker count.
type noise struct {
	share  float64 // of calls
	first  float64 // as it was found, and no more, since refusals that are ignored breed more
	most   float64 // that it can be found to be
	excess float64 // refusals beyond twice the share

	last tally   // where the current stretch began
	rate float64 // over the one before

	drift   float64 // how far the rate has fallen, as a logarithm
	top     float64 // the rate that it fell from
	onTrial bool    // the share has yet to let the rate rise

	falling sample // since the rate was at the top
	calm    sample // while it fell, and since then below the limit; fading
	wander  wander
}

// A sample counts calls, and those of them that were refused.
type sample struct{ calls, refused float64 }

// newNoise believes in little noise in a fleet, where each replica's probing
// looks like noise to the others, and ignoring it would make more.
func newNoise(inFleet bool) noise {
	if inFleet {
		return noise{most: 0.02}
	}
	return noise{most: 0.2}
}

// sent records a call, which may go while the curve is below the limit.
func (n *noise) sent(below bool) {
	n.falling.calls++
	n.wander.calls++
	if below {
		n.calm.calls++
	}
	n.excess = max(0, n.excess-2*n.share)
}

// lost records a refusal. One of a call that was already on its way at the last
// measure is no sample.
func (n *noise) lost(below, onItsWay bool) {
	n.excess += 1 + 2*n.share
	if onItsWay {
		return
	}
	n.wander.refused++
	if n.falling.refused++; below {
		n.calm.refused++
	}
}

// excuses reports whether to ignore the refusal that has just come, at t.
func (n *noise) excuses(t tally) bool {
	const (
		trial = 6   // refusals, by which the rate must have risen
		gain  = 1.3 // by this much
		fade  = 0.8
	)
	if s := t.since(n.last); n.onTrial && n.falling.refused >= trial && s.seconds >= shortestBase {
		if n.onTrial = false; s.spent/s.seconds < gain*n.rate {
			n.share, n.first = 0, 0
		}
	}
	if n.share > 0 && n.excess < 5+25*n.share {
		return true
	}
	n.calm, n.excess = sample{fade * n.calm.calls, fade * n.calm.refused}, 0
	if n.calm.refused < 2 {
		n.first = 0
	}
	n.share = min(n.first, n.calm.refused/max(n.calm.calls, 1))
	return false
}

// hear takes the tally at a refusal that was not excused, and reports whether
// refusals have just turned out to be noise.
func (n *noise) hear(t tally) bool {
	const step, sure = 0.07, 0.3 // so it takes five falls
	s := t.since(n.last)
	if n.onTrial || s.seconds < shortestBase || s.calls < fewestCalls || s.spent <= 0 {
		return false
	}
	was := n.rate
	n.last, n.rate = t, s.spent/s.seconds
	n.drift += min(math.Log(was/n.rate), step)
	wanders := n.wander.follow(was, s)
	if wanders {
		n.rate = max(n.rate, 0.9*n.wander.mean) // a real limit passes a low measure too
		n.top, n.falling, n.wander = n.wander.top, n.wander.sample, wander{}
	}
	switch n.onTrial = wanders || n.drift >= sure; {
	case n.onTrial:
		n.first = min(n.falling.refused/n.falling.calls, n.most)
		n.share = n.first
		n.drift, n.calm, n.falling = 0, n.falling, sample{}
	case n.drift <= 0:
		n.drift, n.top, n.falling = 0, n.rate, sample{}
	}
	return n.onTrial
}
