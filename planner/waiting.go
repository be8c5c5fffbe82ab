package planner

import (
	"cmp"
	"math"

	"github.com/llmthrottle/llmthrottle/limiter"
)

// burst works out what happens when f's Burst arrives on idle pools. With no
// Burst it still says how many calls would pass. It is nil if nothing limits f.
func (f *flow) burst() *Burst {
	if len(f.draws) == 0 {
		return nil
	}
	b := Burst{AtOnce: math.Inf(1), Calls: whole(f.Burst * f.calls)}
	service := f.service()
	for _, d := range f.draws {
		atOnce, last := d.burst(f, whole(b.Calls*f.retries), service)
		if atOnce < b.AtOnce {
			b.AtOnce, b.Limit = atOnce, label(d.Scope, d.Name)
		}
		b.Last = max(b.Last, f.waits(d, Seconds(last)))
	}
	return &b
}

// queueRoom returns how many of f's calls a queue holds, and the setting that says so.
func (p *Plan) queueRoom(f *flow) (room float64, setting string) {
	const bytesPerToken = 4
	each := bytesPerToken * f.mean(func(s *shape) float64 { return float64(s.mean.Prompt()) })
	waiters, bytes := float64(cmp.Or(p.MaxWaiters, limiter.DefaultMaxWaiters)), float64(cmp.Or(p.MaxBytes, limiter.DefaultMaxBytes))
	if waiters*each > bytes {
		return max(1, fits(bytes/each)), "queue.max_bytes"
	}
	return waiters, "queue.max_waiters"
}

// waits returns wait, or Never if it is for a daily limit that f does not wait for.
func (f *flow) waits(d draw, wait Seconds) Seconds {
	const patience = 2 // minutes that any call waits for a daily bucket to refill
	trickles := d.refills() && d.hold <= patience*d.capacity()
	if wait > 0 && d.daily() && !trickles && !f.class.Patient {
		return Never
	}
	return wait
}

// burst returns how many of f's calls the idle pool admits at once, and after how
// many seconds it admits the last of n attempts. An idle pool always admits one.
func (d draw) burst(f *flow, n, service float64) (atOnce, last float64) {
	room, period := d.under(f.class.Budget).size(), (d.Per + d.Guard).Seconds()
	switch {
	case d.refills():
		room *= max(f.class.Budget-d.Margin, 0)
	case d.paces(f):
		return 1, max(n-1, 0) * period / max(1, fits(room/d.cost))
	}
	if atOnce = max(1, fits(room/d.hold)); n <= atOnce {
		return atOnce, 0
	}
	rounds := (whole(n/atOnce) - 1) * service
	if d.Unit == limiter.InFlight {
		return atOnce, rounds
	}
	// when is the time of the last call if each before it keeps this much.
	when := func(each float64) float64 {
		if d.refills() {
			return max(0, (n-1)*each+min(d.hold, room)-room) / d.capacity() * 60
		}
		perWindow := 1 + max(0, fits((room-d.hold)/each))
		return (whole(n/perWindow) - 1) * period
	}
	if d.charge >= d.hold {
		return atOnce, when(d.charge)
	}
	// Refunds help, but come a service time late, and only as fast as calls can
	// be held. The burst is no slower than it would be with none.
	return atOnce, min(when(d.hold), max(when(d.cost)+service, rounds))
}

// label names a limit together with the scope or ceiling that it belongs to.
func label(scope, name string) string {
	if scope == "" {
		return name
	}
	return scope + " " + name
}
