package limiter_test

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/queue"
	"github.com/llmthrottle/llmthrottle/reserve"
)

const (
	key = "model"
	ms  = time.Millisecond
	sec = time.Second
)

func rpm(n float64) limiter.Limit {
	return limiter.Limit{Name: "rpm", Unit: limiter.Requests, Amount: n, Per: time.Minute}
}

func tpm(n float64) limiter.Limit {
	return limiter.Limit{Name: "tpm", Unit: limiter.Tokens, Amount: n, Per: time.Minute}
}

func tpd(n float64) limiter.Limit {
	return limiter.Limit{Name: "tpd", Unit: limiter.Tokens, Amount: n, Per: 24 * time.Hour, Shape: limiter.Calendar}
}

func slots(n float64) limiter.Limit {
	return limiter.Limit{Name: "concurrency", Unit: limiter.InFlight, Amount: n}
}

func shaped(l limiter.Limit, shape limiter.Shape) limiter.Limit {
	l.Shape = shape
	return l
}

func scoped(l limiter.Limit, scope string) limiter.Limit {
	l.Scope = scope
	return l
}

// tokens is a request for exactly n tokens on key.
func tokens(n int64) limiter.Request {
	return limiter.Request{Key: key, Estimate: reserve.Estimate{Input: n}}
}

func withCap(r limiter.Request, output int64) limiter.Request {
	r.Estimate.MaxOutput = output
	return r
}

func as(class queue.Class, r limiter.Request) limiter.Request {
	r.Class = class
	return r
}

func on(key string, r limiter.Request) limiter.Request {
	r.Key = key
	return r
}

// A rig is a limiter on a fake clock, driven from the test's own goroutine.
type rig struct {
	*limiter.Limiter
	*clock.Fake
	tb    testing.TB
	start time.Time
}

// newRig gives key the limits.
func newRig(tb testing.TB, limits ...limiter.Limit) *rig {
	return configuredRig(tb, limiter.Config{}, limits...)
}

func configuredRig(tb testing.TB, c limiter.Config, limits ...limiter.Limit) *rig {
	tb.Helper()
	r := &rig{Fake: new(clock.Fake), tb: tb}
	c.Clock, c.Seed, r.start = r.Fake, 1, r.Now()
	var err error
	if r.Limiter, err = limiter.New(c); err != nil {
		tb.Fatal(err)
	}
	r.set(key, limits...)
	return r
}

func (r *rig) set(key string, limits ...limiter.Limit) {
	r.tb.Helper()
	if err := r.Set(key, limiter.Quota{Limits: limits}); err != nil {
		r.tb.Fatal(err)
	}
}

func (r *rig) elapsed() time.Duration { return r.Now().Sub(r.start) }

// take admits a call that must not wait.
func (r *rig) take(req limiter.Request) limiter.Reservation {
	r.tb.Helper()
	res, err := r.Try(req)
	if err != nil {
		r.tb.Fatalf("at %v: %v", r.elapsed(), err)
	}
	return res
}

// fit admits calls until one has to wait, and returns how many it did.
func (r *rig) fit(req limiter.Request) (n int) {
	for ; n < 1e5; n++ {
		if _, err := r.Try(req); err != nil {
			break
		}
	}
	return n
}

// A call is a submitted request.
type call struct {
	limiter.Reservation
	err    error
	at     time.Duration // when it was answered, or -1
	cancel func()
}

func (r *rig) submit(req limiter.Request) *call {
	c := &call{at: -1}
	c.cancel = r.Submit(req, func(res limiter.Reservation, err error) {
		if c.at >= 0 {
			r.tb.Errorf("answered at %v and again at %v", c.at, r.elapsed())
		}
		c.Reservation, c.err, c.at = res, err, r.elapsed()
	})
	return c
}

func (r *rig) submitN(n int, req limiter.Request) []*call {
	calls := make([]*call, n)
	for i := range calls {
		calls[i] = r.submit(req)
	}
	return calls
}

// wantAdmitted checks when each call was admitted. A time of -1 means not yet.
func (r *rig) wantAdmitted(calls []*call, want ...time.Duration) {
	r.tb.Helper()
	var got []time.Duration
	for _, c := range calls {
		if c.err != nil {
			r.tb.Errorf("refused at %v: %v", c.at, c.err)
		}
		got = append(got, c.at)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		r.tb.Errorf("admission times (-want +got):\n%s", diff)
	}
}

func (r *rig) wantRefusal(err error, want limiter.Refusal) {
	r.tb.Helper()
	got, ok := errors.AsType[*limiter.Refusal](err)
	if !ok || *got != want || !errors.Is(err, want.Cause) {
		r.tb.Errorf("got %#v (%[1]v), want %v", err, &want)
	}
}

func (r *rig) state(key string) limiter.KeyState {
	for _, s := range r.Snapshot() {
		if s.Key == key {
			return s
		}
	}
	return limiter.KeyState{}
}

// wantRemaining checks what is left in each of key's pools.
func (r *rig) wantRemaining(want ...float64) {
	r.tb.Helper()
	var got []float64
	for _, p := range r.state(key).Pools {
		got = append(got, p.Remaining)
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 1e-3)); diff != "" {
		r.tb.Errorf("remaining at %v (-want +got):\n%s", r.elapsed(), diff)
	}
}

// loop keeps one caller busy: each call runs for latency and uses what it stated,
// and then the next is submitted. It tells admitted how long each one waited.
func (r *rig) loop(next func() limiter.Request, latency time.Duration, admitted func(limiter.Request, time.Duration)) {
	req, asked := next(), r.Now()
	r.Submit(req, func(res limiter.Reservation, err error) {
		if err != nil {
			r.tb.Errorf("at %v: %v", r.elapsed(), err)
			return
		}
		admitted(req, r.Now().Sub(asked))
		r.AfterFunc(latency, func() {
			res.Settle(reserve.Usage{Input: req.Estimate.Input})
			r.loop(next, latency, admitted)
		})
	})
}
