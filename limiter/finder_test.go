package limiter_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/reserve"
)

func TestARateIsFoundAndFollowedFromRefusalsAlone(t *testing.T) {
	h := newHost(t, 600_000)
	h.saturate(200, 0)
	for _, h.limit.Amount = range []float64{600_000, 240_000, 600_000} {
		h.wantRate(2*time.Minute, 0.96*h.limit.Amount, 1.04*h.limit.Amount)
	}
	h.wantRefused(0.02)
}

func TestASmallRateIsFound(t *testing.T) {
	h := newHost(t, 20_000)
	h.saturate(200, 0)
	h.wantRate(15*time.Minute, 17_000, 23_000)
	h.wantRefused(0.08)
}

// With no limit and no refusals, these callers make 1.6 million tokens a minute.
// Each refusal still pauses them.
func TestRefusalsAtRandomDoNotCollapseTheRate(t *testing.T) {
	for noise, least := range map[float64]float64{0.01: 1_000_000, 0.02: 1_000_000, 0.05: 800_000, 0.2: 100_000} {
		var rates []float64
		for seed := range uint64(9) {
			h := newHost(t, 1e9)
			h.noise, h.rand = noise, rand.New(rand.NewPCG(seed, 0))
			h.saturate(50, 0)
			rates = append(rates, h.rate(10*time.Minute))
		}
		if slices.Sort(rates); rates[1] < least || slices.Max(rates) > 2e6 {
			t.Errorf("with %v refused: %.0f tokens a minute, want all but one above %.0f, and none above 2 million", noise, rates, least)
		}
	}
}

func TestRareRefusalsAtRandomSeldomKeepTheRateLow(t *testing.T) {
	var rates []float64
	for seed := range uint64(24) {
		h := newHost(t, 1e9)
		h.noise, h.rand = 0.01, rand.New(rand.NewPCG(seed, 1))
		h.saturate(50, 0)
		rates = append(rates, h.rate(10*time.Minute))
	}
	if slices.Sort(rates); rates[len(rates)/4] < 1_400_000 {
		t.Errorf("%.0f tokens a minute, want three in four above 1,400,000", rates)
	}
}

func TestALimitOnCallsInFlightIsFoundThoughRefusalsDoNotNameIt(t *testing.T) {
	const slotRate = 1000 * 60 / 1.8 // tokens a minute
	h := newHost(t, 1e9)
	h.saturate(200, 0)
	for _, h.slots = range []int{40, 8, 20} {
		h.wantRate(3*time.Minute, 0.92*slotRate*float64(h.slots), 1.04*slotRate*float64(h.slots))
	}
	h.wantRefused(0.02)
}

func TestFewCallersAreNotTakenForALimitOnCallsInFlight(t *testing.T) {
	h := newHost(t, 60_000)
	h.saturate(4, 0)
	h.wantRate(5*time.Minute, 57_000, 63_000)
	h.wantRefused(0.03)
}

func TestAFoundRateKeepsToItsFloor(t *testing.T) {
	h := newHost(t, 60_000)
	if err := h.Set(key, limiter.Quota{Floor: 200_000}); err != nil {
		t.Fatal(err)
	}
	h.saturate(200, 0)
	h.Advance(5 * time.Minute)
	if pools := h.state(key).Pools; len(pools) != 1 || pools[0].Limit < 200_000 {
		t.Errorf("pools %+v, want one found rate of at least the floor", pools)
	}
}

func TestAFoundRateIsForgottenOnceItHoldsNobodyBack(t *testing.T) {
	h := newHost(t, 600_000)
	h.saturate(50, 0)
	h.Advance(5 * time.Minute)
	found := len(h.state(key).Pools)
	h.limit.Amount = 1e9
	if h.Advance(10 * time.Minute); found != 1 || len(h.state(key).Pools) != 0 {
		t.Errorf("%d pools, and then %+v; want one and then none", found, h.state(key).Pools)
	}
}

func TestASpellOfRefusalsIsNotTakenForARate(t *testing.T) {
	for seed := range uint64(8) {
		h := newHost(t, 1e9)
		h.lag, h.rand = 600, rand.New(rand.NewPCG(seed, 0)) // so they come in any order
		h.saturate(20, 0)
		h.Advance(time.Minute)
		h.noise = 1
		h.Advance(5 * time.Minute)
		h.noise = 0
		h.wantRate(time.Minute, 600_000, 700_000)
	}
}

func TestALowRateIsLeftBehindOnceItsLimitHasGone(t *testing.T) {
	h := newHost(t, 5000)
	h.saturate(20, 0)
	h.Advance(time.Hour)
	h.limit.Amount = 1e9
	h.wantRate(12*time.Minute, 600_000, 700_000)
}

func TestStrayRefusalsInLightTrafficDoNotHoldUpABatch(t *testing.T) {
	h := newHost(t, 1e9)
	for _, h.noise = range []float64{1, 0, 0, 0, 1} {
		h.send(h.submit(tokens(1000)).Reservation, tokens(1000).Estimate, func() {})
		h.Advance(10 * sec)
	}
	h.noise = 0
	h.saturate(20, 0)
	h.wantRate(2*time.Minute, 600_000, 700_000)
}

func TestSmallCallsCannotStarveALargeOneOfAFoundRate(t *testing.T) {
	h := newHost(t, 120_000)
	h.saturate(30, 0)
	h.Advance(10 * time.Minute)
	large := h.submit(tokens(40_000))
	for range 60 {
		h.Submit(tokens(1000), func(limiter.Reservation, error) {})()
		h.Advance(sec)
	}
	if large.at < 0 {
		t.Error("it is still waiting after a minute")
	}
}

func TestABadRequestLeavesAFoundConcurrencyAlone(t *testing.T) {
	r := newRig(t, rpm(1e6))
	calls := r.submitN(41, tokens(0))
	calls[40].Throttled(limiter.Throttle{Unit: limiter.InFlight})
	r.Advance(10 * sec)
	for _, c := range calls {
		c.Settle(reserve.Usage{})
	}
	r.submit(tokens(0)).Reject()
	if r.submitN(40, tokens(0))[39].at < 0 {
		t.Errorf("40 calls no longer fit %+v", r.state(key).Pools)
	}
}
