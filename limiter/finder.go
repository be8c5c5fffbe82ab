package limiter

import (
	"cmp"
	"math"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter/internal/ledger"
)

// A finder works out a limit from refusals alone.
//
// Two refusals both found the provider's pool empty, so what was spent between
// them is what it regained. One refusal therefore limits nothing; from the second
// the finder is engaged, and paces calls along its curve.
//
// For calls in flight, the limit is what was in flight at the refusal.
type finder struct {
	tally          // since the first refusal
	marks  []tally // at the latest refusals, oldest first
	active instant // when it last saw a refusal or kept a call waiting
	resume instant // when the last refusal's pause ends
	closed bool    // the pool has yet to be emptied for then

	floor   float64       // the least that limit can be
	silence time.Duration // and the longest that it can keep one call waiting
	limit   float64       // in units a second or calls in flight; zero until measured
	step    float64       // the calls in flight that the last refusal took off it
	curve   curve
	strain  strain

	wanted   float64 // the largest cost that is waiting
	wantedAt instant

	depth    depth
	noise    noise
	crowding crowding
}

// engaged reports whether the finder has a limit, and no better explanation.
func (f *finder) engaged() bool { return f.limit > 0 && !f.crowding.guessed }

// current reports whether the finder's evidence is recent enough to keep.
func (f *finder) current(now instant) bool {
	if f.limit > 0 || f.crowding.guessed {
		return now.sub(f.active) < 5*time.Minute
	}
	return now.sub(f.resume) < time.Minute
}

// sent records a call that goes while others are in flight.
func (f *finder) sent(cost float64, others int) {
	if f.calls++; cost > f.wanted/2 {
		f.wanted = 0
	}
	f.curve.budget.sent(f.curve.hurry + f.noise.share/f.curve.budget.share)
	f.noise.sent(f.curve.x < 0)
	f.crowding.peak = max(f.crowding.peak, float64(others))
}

// lost records that the provider did not take the call that holds h, and whether
// that was for going too fast.
func (f *finder) lost(h *hold, throttled bool) {
	f.calls--
	n := len(f.marks)
	onItsWay := n > 0 && h.taken <= f.marks[n-1].at
	if onItsWay {
		f.marks[n-1].calls-- // it was counted at the last refusal
	}
	if h.pool.refunds() {
		f.backdate(h, -h.amount)
	}
	if !throttled {
		return
	}
	if f.noise.lost(f.curve.x < 0, onItsWay); !f.engaged() {
		return
	}
	f.curve.budget.refused()
	if h.pool.Kind == ledger.Slots && f.curve.x == -1 {
		f.limit = max(1, min(f.limit, h.pool.Used-1))
	}
}

// backdate moves a change of h to the time when it was taken. That is right for
// all but a refund of the provider's own: the rest only correct an estimate.
func (f *finder) backdate(h *hold, delta float64) {
	for i := len(f.marks) - 1; i >= 0 && h.taken <= f.marks[i].at; i-- {
		f.marks[i].spent += delta
	}
}

// count sets a limit on calls in flight. While calls within it are refused, it
// falls in growing steps, or each lost slot would cost a refusal.
func (f *finder) count(p *pool, now instant) {
	was := f.limit
	if f.step = max(1, 1.5*f.step); f.curve.x >= 0 || p.Used > was {
		f.step = 0
	}
	f.limit = max(1, p.Used/2, p.Used-max(0, f.step-1))
	f.curve.regain, f.curve.trust = max(2, calmCalls*p.latency/f.limit), longestCurve
	f.curve.remember(was, f.limit, now)
}

// refused measures a rate, up to the refusal c.
func (f *finder) refused(p *pool, c *clue) {
	mark := f.tally
	mark.spent += c.cost / 2 // on average, the provider had half of what the call needed
	if !p.refunds() || f.sound(p, c) {
		if s := base(f.marks, mark, c.cost); s.seconds > 0 && (s.calls >= 2 || f.engaged()) {
			f.measure(s, c)
		}
	}
	if f.depth.spilled && f.limit > 0 {
		// Each refusal loses the holds that the refill has paid for, so probe seldom.
		f.curve.regain = max(f.curve.regain, max(p.open, f.depth.size)/f.limit)
		f.curve.trust = f.curve.regain
	}
	f.marks = append(f.marks[max(0, len(f.marks)-15):], mark)
	f.staysShut(c)
}

// staysShut records that the provider takes nothing from the last mark until the
// pause after c ends.
func (f *finder) staysShut(c *clue) {
	last := &f.marks[len(f.marks)-1]

	// Even a bucket is closed while the call does not fit, and a hint is rounded up.
	soon := 1.5
	if f.engaged() {
		soon += 2 * c.cost / f.limit
	}
	f.shut = last.shut + max(0, c.resume.sub(last.at).Seconds()-soon)
}

// sound learns the depth from c, and reports whether c also tells of the rate.
func (f *finder) sound(p *pool, c *clue) bool {
	d, empty := &f.depth, tally{}
	if d.spilled = false; len(f.marks) > 0 {
		empty, d.spilled = d.overflowed(f.marks[len(f.marks)-1], c.cost)
	}
	burst := f.spent - d.trough.spent
	d.trough = f.tally
	if d.spilled {
		f.marks = append(f.marks[:0], empty)
		// Until it is measured, a bucket is taken to be a minute deep.
		if regained := c.at.sub(empty.at).Seconds() * max(f.limit, d.size/60); regained < 2*c.cost {
			d.size = burst
			f.set(cmp.Or(f.limit, c.stated, burst/60), c)
			return false
		}
	}
	d.sound(p.open)
	return true
}

// measure sets the limit from the stretch that ends in c.
func (f *finder) measure(s stretch, c *clue) {
	const (
		change  = 1.2 // the least ratio of two measures that is not scatter
		recheck = 15  // the seconds for which a changed limit is trusted
	)
	was, rate := f.limit, s.rate()
	notLower, notHigher := s.allows(c.stated)
	asStated := notLower && (notHigher || was == 0)
	if asStated {
		rate = c.stated
	}
	if was > 0 {
		windowed := !c.bucket && f.shut-f.marks[max(0, len(f.marks)-8)].shut > 2
		reached := min(f.curve.value(), 16)
		if f.curve.adapt(rate < 0.95*was); windowed {
			f.curve.cut = leastCut / 2 // a window keeps nothing that is not used
		}
		if reached > 1.5 && (windowed || rate > change*was) && !asStated {
			// The provider had room to spare for most of the stretch, so the limit lies
			// between its mean rate and its last.
			rate = max(rate, was*math.Pow(reached, 0.4))
		}
	}
	if c.stated > 0 {
		rate = min(rate, 1.15*max(c.stated, was)) // our prices may run high, so it can be passed
	}
	f.set(rate, c)
	f.curve.regain = max(calmCalls*s.seconds/max(s.calls, 1), shortestBase)
	if f.noise.hear(f.tally) && f.noise.top > f.limit {
		// What the noise took is given back.
		f.curve.regain = max(f.curve.regain*f.limit/f.noise.top, shortestBase)
		f.limit, f.marks, f.curve.cut, f.curve.budget.over = f.noise.top, f.marks[:0], leastCut, 0
	}
	f.curve.trust = max(2+3*s.seconds, 0.7*f.curve.trust)
	switch {
	case f.curve.x == -1 || was == 0:
		// No call has had to wait, so the measure may only be of how many there were.
		f.curve.trust = min(f.curve.trust, recheck)
	case f.limit > was*change || f.limit < was/change:
		f.curve.trust = min(f.curve.trust, max(recheck, f.curve.regain))
	}
	f.curve.remember(was, f.limit, c.at)
}

// set makes rate the limit, but never so low that no call like c's would go and
// bring new evidence.
func (f *finder) set(rate float64, c *clue) {
	f.limit = max(rate, f.limit/2, c.cost/f.silence.Seconds(), f.floor)
}
