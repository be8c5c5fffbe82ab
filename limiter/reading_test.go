package limiter_test

import (
	"math"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/reserve"
)

func TestACrowdLearnsTheLimitWithoutARefusal(t *testing.T) {
	h := newHost(t, 600_000)
	h.readings = true
	h.saturate(10_000, 0)
	if h.Advance(100 * ms); h.sent != 8 {
		t.Errorf("%d calls went before any answer, want 8", h.sent)
	}
	h.wantRate(time.Minute, 594_000, 606_000)
	h.wantRefused(0)
}

func TestLightUseOfAnUnknownKeyNeverWaits(t *testing.T) {
	r := newRig(t)
	for range 100 {
		res := r.take(tokens(1000))
		r.AfterFunc(5*sec, func() { res.Settle(reserve.Usage{Input: 1000}) })
		r.Advance(sec)
	}
}

func TestReadingsLowerALimitButNeverRaiseIt(t *testing.T) {
	for reported, want := range map[float64]float64{300_000: 300_000, 900_000: 600_000} {
		own := tpm(600_000)
		own.Margin = 0.15
		h := newHost(t, reported, own)
		h.readings = true
		h.saturate(200, 0)
		h.wantRate(time.Minute, 0.99*want, 1.01*want)
		h.wantRefused(0.001)
	}
}

func TestAnotherConsumerIsYieldedToUntilItStops(t *testing.T) {
	h := newHost(t, 600_000)
	h.readings = true
	h.saturate(200, 0)
	h.Advance(time.Minute)
	h.others = 0.5
	h.wantRate(time.Minute, 294_000, 306_000)
	h.others = 0
	h.wantRate(time.Minute, 594_000, 606_000)
	h.wantRefused(0.001)
}

func TestOneBurstByAnotherConsumerIsNotARate(t *testing.T) {
	r := newRig(t, tpm(60_000))
	for _, left := range []float64{59_000, 0} {
		res := r.take(tokens(1000))
		res.Accept(reading(tpm(60_000), left))
		res.Settle(reserve.Usage{Input: 1000})
		r.Advance(sec)
	}
	c := r.submit(tokens(11_000))
	if r.Advance(time.Hour); c.at < 12*sec || c.at > 23*sec {
		t.Errorf("admitted at %v, want soon after the 12s that the refill takes", c.at)
	}
}

func TestAStaleReadingRefundsNothing(t *testing.T) {
	r := newRig(t, tpm(60_000))
	r.take(tokens(0)).Accept(reading(tpm(60_000), 60_000))
	slow := r.take(tokens(1000))
	r.Advance(sec)
	fast := r.take(tokens(50_000))
	slow.Accept(reading(tpm(60_000), 59_000)) // true when it was taken
	r.wantRemaining(10_000)
	fast.Accept(reading(tpm(60_000), 4000))
	r.wantRemaining(4000)
	slow.Accept(reading(tpm(60_000), 59_000)) // and now out of order
	r.wantRemaining(4000)
}

func TestAbsurdReadingsChangeNothing(t *testing.T) {
	r := newRig(t, tpm(60_000))
	for _, x := range []float64{math.NaN(), math.Inf(1), math.Inf(-1), -1} {
		r.take(tokens(0)).Accept(reading(tpm(x), 0), reading(tpm(60_000), x), limiter.Reading{Limit: tpm(60_000), Rounding: -math.Abs(x)})
		r.wantRemaining(60_000)
	}
}

func TestAWrongReadingLapses(t *testing.T) {
	r := newRig(t, rpm(600))
	r.take(tokens(0)).Accept(reading(rpm(0.001), 0))
	c := r.submit(tokens(0))
	if r.Advance(time.Hour); c.err != nil || c.at < 0 || c.at > 7*time.Minute {
		t.Errorf("%v at %v, want admission within minutes", c.err, c.at)
	}
}

func TestTheChargeForTheCapIsLearned(t *testing.T) {
	for name, charge := range map[string]func(reserve.Estimate) int64{
		"prompt": func(e reserve.Estimate) int64 { return e.Input },
		"larger": func(e reserve.Estimate) int64 { return max(e.Input, e.MaxOutput) },
		"sum":    func(e reserve.Estimate) int64 { return e.Input + e.MaxOutput },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, 600_000)
			h.readings, h.charge = true, charge
			h.limit.Rule = reserve.Rule{Holds: reserve.HoldUnsure, Settles: reserve.SettleNever}
			h.saturate(200, 4096)
			h.wantRate(time.Minute, 594_000, 606_000)
			h.wantRefused(0)
		})
	}
}

func TestACapAboveTheLimitThatWasAcceptedIsNotHeld(t *testing.T) {
	h := newHost(t, 60_000)
	h.readings, h.limit.Rule = true, reserve.Rule{Holds: reserve.HoldUnsure}
	h.saturate(20, 100_000)
	h.wantRate(time.Minute, 58_000, 62_000)
	h.wantRefused(0)
}

func TestAWindowThatAnotherConsumerUsesShrinksAndIsPaced(t *testing.T) {
	limit := shaped(rpm(120), limiter.Window)
	r := newRig(t, limit)
	r.take(tokens(0)).Accept(reading(limit, 59))
	r.wantRemaining(59)
	calls := r.submitN(3, tokens(0))
	r.Advance(10 * sec)
	r.wantAdmitted(calls, 0, sec/2, 3*sec/2)
}

func TestTheMarginOfAWindowIsPaced(t *testing.T) {
	limit := shaped(rpm(60), limiter.Window)
	limit.Margin = 0.5
	r := newRig(t, limit)
	calls := r.submitN(34, tokens(0))
	r.Advance(10 * sec)
	r.wantAdmitted(calls[30:], 0, sec/2, 3*sec/2, 5*sec/2)
}

func TestALateReadingOfAFullWindowIsNoOtherConsumer(t *testing.T) {
	window := shaped(tpm(60_000), limiter.Window)
	r := newRig(t, window)
	first := r.take(tokens(59_000))
	first.Accept(reading(window, 1000))
	r.Advance(55 * sec)
	slow := r.take(tokens(1000))
	r.Advance(6 * sec) // the first has left the window, but had not when the provider answered
	slow.Accept(reading(window, 0))
	if n := r.fit(tokens(1000)); n != 59 {
		t.Errorf("%d calls fit, want 59", n)
	}
}

func TestASlowReplyDoesNotBringBackAnOldLimit(t *testing.T) {
	hourly := tpm(60_000)
	hourly.Per = time.Hour
	for _, lowered := range []limiter.Limit{tpm(24_000), hourly} {
		r := newRig(t)
		slow := r.take(tokens(0))
		r.Advance(sec)
		r.take(tokens(0)).Accept(reading(lowered, 0))
		slow.Accept(reading(tpm(60_000), 60_000))
		r.wantRemaining(0)
	}
}

func TestALimitWithANewPeriodReplacesTheOld(t *testing.T) {
	r := newRig(t)
	for _, per := range []time.Duration{2 * sec, sec} {
		limit := rpm(1)
		limit.Per = per
		r.take(tokens(0)).Accept(reading(limit, -1))
		r.Advance(per)
	}
	if pools := r.state(key).Pools; len(pools) != 1 {
		t.Errorf("got %+v, want one pool", pools)
	}
}

func TestALimitThatFallsAndReturnsIsFollowed(t *testing.T) {
	h := newHost(t, 600_000)
	h.readings, h.charge = true, func(e reserve.Estimate) int64 { return e.MaxOutput }
	h.limit.Rule = reserve.Rule{Holds: reserve.HoldUnsure, Settles: reserve.SettleNever}
	h.saturate(200, 4096)
	h.Advance(2 * time.Minute)
	for _, limit := range []float64{240_000, 600_000} {
		h.limit.Amount, h.used = limit, h.used*limit/h.limit.Amount
		h.wantRate(30*sec, 0.98*limit, 1.02*limit)
	}
	h.wantRefused(0.002)
}

func TestADrainThatNoReadingConfirmsFades(t *testing.T) {
	limit := tpm(60_000)
	r := newRig(t, limit)
	for left := 60_000.0; left >= 0; left -= 6000 {
		r.take(tokens(0)).Accept(reading(limit, left))
		r.Advance(sec)
	}
	vague := reading(limit, 30_000)
	vague.Rounding = 30_000 // it agrees with any ledger
	for range 60 {
		r.Advance(5 * sec)
		r.take(tokens(0)).Accept(vague)
	}
	r.fit(tokens(1000))
	r.Advance(30 * sec)
	if n := r.fit(tokens(1000)); n < 29 {
		t.Errorf("%d calls fit after half a minute, want 30", n)
	}
}

func TestTransitTimeRefutesNoCharge(t *testing.T) {
	limit := tpm(6_000_000)
	limit.Rule = reserve.Rule{Holds: reserve.HoldUnsure, Settles: reserve.SettleNever}
	r, call := newRig(t, limit), withCap(tokens(10), 4000)
	r.take(call).Accept(reading(limit, 6_000_000-4010))
	r.Advance(time.Minute)
	for range 7 {
		r.take(call)
	}
	r.Advance(240 * ms)
	r.take(call).Accept(reading(limit, 6_000_000-4010)) // it took 100 ms longer, and found the others refilled
	if held := r.take(call).Held(); held != 4010 {
		t.Errorf("%d held, want the cap too", held)
	}
}

func TestAWindowWhoseHoldsRunHighIsFilled(t *testing.T) {
	limit := shaped(tpm(600_000), limiter.Window)
	limit.Rule.Settles = reserve.SettleNever
	r, call := newRig(t, limit), tokens(1000)
	call.Estimate.Uncapped = true // the provider charges only its prompt
	charged := map[time.Duration]float64{}
	var next func()
	next = func() {
		r.Submit(call, func(res limiter.Reservation, _ error) {
			minute := r.elapsed().Truncate(time.Minute)
			charged[minute] += 1000
			left := limit.Amount - charged[minute]
			r.AfterFunc(5*sec, func() {
				res.Accept(reading(limit, left))
				res.Settle(reserve.Usage{Input: 1000, Output: 500})
				next()
			})
		})
	}
	for range 1000 {
		next()
	}
	r.Advance(11 * time.Minute)
	if got := charged[10*time.Minute]; got < 0.95*limit.Amount || got > 1.01*limit.Amount {
		t.Errorf("%.0f tokens in the last minute, want %.0f", got, limit.Amount)
	}
}
