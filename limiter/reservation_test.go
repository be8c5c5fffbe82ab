package limiter_test

import (
	"context"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/reserve"
)

var endings = map[string]func(limiter.Reservation){
	"Settle":    func(r limiter.Reservation) { r.Settle(reserve.Usage{Input: 100, Output: 50}) },
	"Abandon":   func(r limiter.Reservation) { r.Abandon(reserve.Usage{}) },
	"Reject":    func(r limiter.Reservation) { r.Reject() },
	"Throttled": func(r limiter.Reservation) { r.Throttled(limiter.Throttle{}) },
	"Cancel":    limiter.Reservation.Cancel,
}

var capped = limiter.Request{Key: key, Estimate: reserve.Estimate{Input: 100, MaxOutput: 300}}

func TestOnlyTheFirstEndingCounts(t *testing.T) {
	left := map[string][2]float64{
		"Settle": {9, 850}, "Abandon": {9, 600}, "Reject": {9, 1000}, "Throttled": {9, 1000}, "Cancel": {10, 1000},
	}
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, rpm(10), tpm(1000))
			res := r.take(capped)
			if res.Held() != 400 {
				t.Errorf("held %d, want 400", res.Held())
			}
			end(res)
			r.wantRemaining(left[name][0], left[name][1])

			// The next call reuses the record that the stale copy points to.
			r.Advance(time.Minute)
			r.take(capped)
			for _, again := range endings {
				again(res)
				again(limiter.Reservation{})
			}
			r.wantRemaining(9, 600)
		})
	}
}

func TestRefundAdmitsAWaiter(t *testing.T) {
	r := newRig(t, tpm(600))
	calls := r.submitN(2, capped)
	r.Advance(sec)
	if charged := calls[0].Settle(reserve.Usage{Input: 100, Output: 20}); charged != 120 {
		t.Errorf("charged %d, want 120", charged)
	}
	r.wantAdmitted(calls, 0, sec)
}

func TestOverrunIsDebtFromWhenItIsKnown(t *testing.T) {
	r := newRig(t, tpm(600))
	res := r.take(tokens(100))
	r.Advance(time.Minute)
	res.Settle(reserve.Usage{Input: 1000})
	r.wantRemaining(-300)
}

func TestRefundGoesOnlyToTheWindowThatWasCharged(t *testing.T) {
	for _, shape := range []limiter.Shape{limiter.Window, limiter.Calendar} {
		r := newRig(t, shaped(tpm(1000), shape))
		old, overrun := r.take(capped), r.take(capped)
		r.Advance(61 * sec)
		current := r.take(capped)
		old.Settle(reserve.Usage{Input: 100})
		r.wantRemaining(600)
		current.Settle(reserve.Usage{Input: 100})
		r.wantRemaining(900)
		overrun.Settle(reserve.Usage{Input: 450})
		r.wantRemaining(850)
	}
}

func TestProviderThatNeverRefunds(t *testing.T) {
	limit := tpm(1000)
	limit.Rule.Settles = reserve.SettleNever
	r := newRig(t, limit)
	r.take(capped).Settle(reserve.Usage{Input: 100, Output: 1})
	r.wantRemaining(600)
}

func TestUsageThatIsPartlyKnown(t *testing.T) {
	r := newRig(t, tpm(10_000))
	res := r.take(limiter.Request{Key: key, Estimate: reserve.Estimate{Media: 1000, MaxOutput: 300}})
	res.Update(reserve.Usage{Input: 200, Output: 1})
	r.wantRemaining(9500)
	res.Abandon(reserve.Usage{Input: 700, Output: 100})
	r.wantRemaining(9200)
	r.take(capped).Settle(reserve.Usage{Output: 40, Guessed: true})
	r.wantRemaining(9060)
}

func TestAdmitAndSettleDoNotAllocate(t *testing.T) {
	call := ours(t, []string{key})
	if n := testing.AllocsPerRun(100, func() { _ = call(context.Background(), key) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestTheShortCallsOfACrowdDoNotLowerTheExpectedOutput(t *testing.T) {
	limit := tpm(1e9)
	limit.Rule.Holds = reserve.HoldExpected
	r, call := newRig(t, limit), withCap(tokens(0), 4000)
	for i := range 200 {
		if res := r.take(call); i%2 == 1 {
			defer res.Cancel() // a long one
		} else {
			r.AfterFunc(sec, func() { res.Settle(reserve.Usage{Output: 50}) })
		}
	}
	r.Advance(sec)
	if held := r.take(call).Held(); held < 400 {
		t.Errorf("%d held, when only the short half has ended", held)
	}
}
