package limiter_test

import (
	"errors"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/queue"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// refuseNext has the provider refuse the next call, and returns the pause.
func (r *rig) refuseNext(th limiter.Throttle) time.Duration {
	c := r.submit(tokens(1))
	for c.at < 0 {
		r.Advance(10 * ms)
	}
	return c.Throttled(th)
}

func TestARoundOfRefusalsIsOneEvent(t *testing.T) {
	r := newRig(t, rpm(1e6))
	var events int
	for _, c := range r.submitN(50, tokens(1)) {
		if c.Throttled(limiter.Throttle{}) > 0 {
			events++
		}
	}
	if paused := r.state(key).PausedFor; events != 1 || paused < 200*ms || paused > 250*ms {
		t.Errorf("%d events and a pause of %v, want one of about 200ms", events, paused)
	}
}

func TestAHintIsAMinimumAndTheKeyReopensGradually(t *testing.T) {
	r := newRig(t, rpm(1e6))
	r.refuseNext(limiter.Throttle{After: 10 * sec})
	calls := r.submitN(200, tokens(1))
	r.Advance(time.Minute)
	if first, second, last := calls[0].at, calls[1].at, calls[199].at; first < 10*sec || first > 10*sec+500*ms || second-first < 100*ms || last > 14*sec {
		t.Errorf("admitted at %v, %v ... %v; want a trickle from 10s that soon opens up", first, second, last)
	}
}

func TestPausesGrowUntilALaterCallIsAccepted(t *testing.T) {
	r := newRig(t, rpm(1e6))
	earlier := r.take(tokens(1))
	for _, want := range []time.Duration{200 * ms, 400 * ms, 800 * ms, 1600 * ms} {
		earlier.Accept() // says nothing of now
		if got := r.refuseNext(limiter.Throttle{After: 200 * ms}); got < want || got > want*5/4 {
			t.Errorf("paused %v, want about %v", got, want)
		}
		earlier, _ = r.Try(tokens(1))
	}
	c := r.submit(tokens(1))
	r.Advance(5 * sec)
	c.Settle(reserve.Usage{})
	if got := r.refuseNext(limiter.Throttle{}); got > 250*ms {
		t.Errorf("paused %v after a success, want about 200ms", got)
	}
}

func TestALongHintIsProbedAfterTwoMinutes(t *testing.T) {
	r := newRig(t, rpm(1e6))
	r.refuseNext(limiter.Throttle{After: time.Hour})
	if _, err := r.Acquire(t.Context(), as(queue.Interactive, tokens(1))); !errors.Is(err, limiter.ErrBusy) {
		t.Errorf("a call that cannot wait that long got %v", err)
	}
	calls := r.submitN(2, tokens(1))
	r.Advance(2*time.Minute + sec/4)
	r.wantAdmitted(calls, 2*time.Minute, -1)
}

func TestOnlyBatchWaitsOutADailyRefusal(t *testing.T) {
	r := newRig(t, rpm(1e6))
	r.refuseNext(limiter.Throttle{Daily: true, After: 5 * time.Hour})
	r.wantRefusal(r.submit(tokens(1)).err, limiter.Refusal{Cause: limiter.ErrExhausted, Key: key, Limit: "pause", RetryAfter: 5 * time.Hour})
	r.wantAdmitted(r.submitN(1, as(queue.Batch, tokens(1))), -1)
}

func TestARejectionPausesNobody(t *testing.T) {
	r := newRig(t, rpm(1e6))
	r.take(tokens(1)).Reject()
	r.take(tokens(1))
}

func TestSlowDownMakesTheRampGentle(t *testing.T) {
	lastOf100 := func(th limiter.Throttle) time.Duration {
		r := newRig(t, rpm(1e6))
		r.fit(tokens(0))
		r.Advance(time.Hour)
		r.submitN(10, tokens(1))[0].Throttled(th)
		calls := r.submitN(100, tokens(1))
		r.Advance(time.Hour)
		return calls[99].at - time.Hour
	}
	if plain, slow := lastOf100(limiter.Throttle{}), lastOf100(limiter.Throttle{SlowDown: true}); plain > 3*sec || slow < 10*sec || slow > 30*sec {
		t.Errorf("100 calls took %v after a refusal, and %v after one for sudden growth", plain, slow)
	}
}

// If another program has spent the window, the first call finds that out for all.
func TestACrowdEntersAGuardedWindowGradually(t *testing.T) {
	limit := shaped(rpm(100), limiter.Window)
	limit.Guard = 250 * ms
	r, admitted := newRig(t, limit), 0
	for range 200 {
		r.Submit(tokens(0), func(limiter.Reservation, error) { admitted++ })
	}
	if r.Advance(time.Minute + 300*ms); admitted != 101 {
		t.Errorf("%d calls by the edge of the window, want 100 and one more", admitted)
	}
	if r.Advance(3 * sec); admitted != 200 {
		t.Errorf("%d calls three seconds later, want all 200", admitted)
	}
}

func TestASecondSlowDownCutsTheRateOnlyAsTheFirstDid(t *testing.T) {
	r := newRig(t, rpm(1e6))
	calls := r.submitN(400, tokens(0))
	calls[0].Throttled(limiter.Throttle{SlowDown: true})
	second := r.submit(tokens(0))
	r.Advance(300 * ms)
	second.Throttled(limiter.Throttle{SlowDown: true})
	calls = r.submitN(300, tokens(0))
	if r.Advance(5 * sec); calls[299].at < 0 {
		t.Error("the ramp started again from its least rate")
	}
}

func TestARefusalPutsASmallBucketOnItsGuard(t *testing.T) {
	for burst, want := range map[float64][]time.Duration{1: {0, 1040 * ms, 2080 * ms}, 2: {0, 0, 1040 * ms, 2040 * ms}} {
		limit := rpm(60)
		limit.Burst, limit.Guard = burst, 40*ms
		r := newRig(t, limit)
		r.take(tokens(0)).Throttled(limiter.Throttle{})
		r.Advance(time.Hour)
		r.take(tokens(0)).Cancel() // ends the ramp
		r.Advance(time.Hour)
		r.start = r.Now()
		calls := r.submitN(len(want), tokens(0))
		r.Advance(time.Minute)
		r.wantAdmitted(calls, want...)
	}
}
