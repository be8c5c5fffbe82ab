package limiter

import (
	"math"
	"slices"
	"time"
)

// A slowStart bounds the unanswered calls of a key whose limits are unknown, so
// that a crowd finds them with a few calls and not with all of them. The window
// grows by one for each call accepted while others wait.
type slowStart struct {
	window     float64 // zero if the key has limits
	unanswered int
	strain     strain
}

const (
	firstWindow = 8
	// silentGrowth is how much the window grows in a second without answers. A
	// refusal comes back fast, so silence is a sign that calls were accepted.
	silentGrowth = 4
)

func (s *slowStart) wait(now instant) time.Duration {
	if s.window == 0 {
		return 0
	}
	s.window += silentGrowth * s.strain.end(now)
	short := float64(s.unanswered+1) - s.window
	if short < 1e-6 {
		return 0
	}
	s.strain.begin(now)
	return seconds(short / silentGrowth)
}

// A ramp spaces a key's calls out at a rate that keeps doubling while they wait
// for it. A key reopens on one after a pause, and stays on one for as long as
// its provider objects to sudden growth.
type ramp struct {
	rate   float64 // calls a second; zero if there is no ramp
	next   instant // when the next call is due
	strain strain

	slow      time.Duration // the doubling time since the provider objected
	slowUntil instant
}

const (
	reopenDoubling = 400 * time.Millisecond
	reopenRate     = 4 // the least rate after a pause
	restingRate    = 8 // the rate that a warm-up starts from
)

// reopen starts the ramp below the rate at which calls were going.
func (r *ramp) reopen(callRate float64) {
	rate := max(callRate/2, reopenRate)
	if r.rate == 0 || rate < r.rate {
		r.rate = rate
	}
}

// doubling returns the time in which k's rate of calls may double, or zero if its
// provider does not object to sudden growth.
func (k *key) doubling(now instant) time.Duration {
	if now < k.ramp.slowUntil {
		return k.ramp.slow
	}
	return k.quota.WarmUp
}

// trickle starts k's ramp from its least rate, unless that would grow only slowly.
func (k *key) trickle(now instant) {
	if k.doubling(now) == 0 {
		k.ramp.reopen(0)
	}
}

// ease starts the ramp when w is the first of a crowd that has long been kept from a
// guarded window. The window's log would let them all go at once, and if another
// consumer had got there first, all would be refused.
func (k *key) ease(w *waiter, now instant) {
	const crowd, long = 2 * firstWindow, 15 * time.Second
	if k.waiting > crowd && now.sub(max(k.lastCall, w.arrived)) > long &&
		slices.ContainsFunc(k.draws, func(d draw) bool { return d.limit.Guard > 0 && d.limit.Shape != Bucket }) {
		k.trickle(now)
	}
}

// probe starts the ramp so low that one call is answered before the next goes.
func (r *ramp) probe() { r.rate = 0.25 }

// slowDown cuts the rate and makes it grow more slowly from now on.
func (r *ramp) slowDown(callRate float64, warmUp time.Duration, now instant) {
	const memory = 15 * time.Minute
	// Only growth that was refused is a reason to grow more slowly.
	if now >= r.slowUntil {
		r.slow = 2 * max(warmUp, 5*time.Second)
	} else if now.sub(r.slowUntil.add(-memory)) > r.slow/2 {
		r.slow = min(2*r.slow, memory)
	}
	r.slowUntil = now.add(memory)
	if r.rate != 0 {
		callRate = min(callRate, r.rate)
	}
	r.rate = max(0.7*callRate, 0.1)
}

func (r *ramp) wait(k *key, now instant) time.Duration {
	doubling := k.doubling(now)
	lasting := doubling > 0
	switch {
	case !lasting && (r.rate == 0 || r.strain.since == 0 && now.sub(r.next) > time.Second && k.lastCall >= k.pause.until):
		*r = ramp{} // calls come no faster than it allows
		return 0
	case !lasting:
		doubling = reopenDoubling
	case r.rate == 0:
		r.rate = restingRate
	}

	if strained := r.strain.end(now); strained > 0 {
		r.rate = min(r.rate*math.Exp2(strained/doubling.Seconds()), 1e9)
	} else if lasting {
		// A provider measures growth from what it has been getting lately.
		r.rate = min(r.rate, max(restingRate, 2*k.callRate(now)))
	}
	early := time.Duration(0)
	if lasting {
		early = time.Second / 2 // calls come in clumps
	}
	wait := r.next.sub(now) - early
	if wait <= 0 {
		return 0
	}
	r.strain.begin(now)
	return wait
}

// pass records that a call went.
func (r *ramp) pass(now instant) {
	if r.rate != 0 {
		r.next = max(r.next, now).add(seconds(1 / r.rate))
	}
}
