package limiter_test

import (
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/queue"
	"github.com/llmthrottle/llmthrottle/reserve"
)

func TestFleetKeepsToOneQuota(t *testing.T) {
	for _, shape := range []limiter.Shape{limiter.Bucket, limiter.Window, limiter.Calendar} {
		inFleet(t, 4, limiter.Fleet{}, []limiter.Limit{shaped(tpm(60_000), shape)}, func(f *testFleet) {
			req := tokens(500)
			req.Estimate.MaxOutput = 200
			counts := []*atomic.Int64{f.saturate(0, 40, req), f.saturate(1, 5, req), f.saturate(2, 5, req), f.saturate(3, 1, req)}
			time.Sleep(90 * sec)
			before := f.store.exchanges.Load()
			each, total := over(5*time.Minute, counts...)
			perCall := float64(f.store.exchanges.Load()-before) / (total / 500)
			f.Logf("shape %d: %v tokens, %.1f exchanges a call", shape, each, perCall)
			if total < 0.98*300_000 || total > 301_000 || each[3] == 0 || perCall > 10 {
				f.Errorf("shape %d: want 300,000 in all, some for each, and no polling", shape)
			}
		})
	}
}

func TestFleetCombinesCallers(t *testing.T) {
	inFleet(t, 1, limiter.Fleet{}, []limiter.Limit{rpm(1000)}, func(f *testFleet) {
		granted := f.saturate(0, 300, tokens(1))
		time.Sleep(sec / 2)
		if n := f.store.exchanges.Load(); granted.Load() != 300 || n > 2 {
			f.Errorf("%d calls took %d exchanges", granted.Load(), n)
		}
	})
}

func TestFleetKeepsHeadroomAndServesLargeCalls(t *testing.T) {
	inFleet(t, 3, limiter.Fleet{}, []limiter.Limit{tpm(60_000)}, func(f *testFleet) {
		f.saturate(0, 50, as(queue.Batch, tokens(100)))
		time.Sleep(2 * time.Minute)
		if _, err := f.replicas[1].Try(as(queue.Interactive, tokens(11_000))); err != nil {
			f.Errorf("batch took the headroom: %v", err)
		}
		f.saturate(2, 50, tokens(100))
		time.Sleep(time.Minute)
		start := time.Now()
		if _, err := f.replicas[1].Acquire(f.Context(), tokens(30_000)); err != nil || time.Since(start) > 40*sec {
			f.Errorf("a call worth 30s waited %v: %v", time.Since(start), err)
		}
	})
}

func TestFleetWakesAWaiterForASlot(t *testing.T) {
	inFleet(t, 2, limiter.Fleet{}, []limiter.Limit{slots(1)}, func(f *testFleet) {
		res, _ := f.replicas[0].Try(tokens(0))
		if _, err := f.replicas[1].Try(tokens(0)); !errors.Is(err, limiter.ErrBusy) {
			f.Errorf("got %v", err)
		}
		const runs = 61 * sec
		start := time.Now()
		time.AfterFunc(runs, res.Cancel)
		_, err := f.replicas[1].Acquire(f.Context(), tokens(0))
		if late := time.Since(start) - runs; err != nil || late < 0 || late > 10*ms {
			f.Errorf("admitted %v after the slot was free: %v", late, err)
		}
	})
}

func TestFleetSharesAPause(t *testing.T) {
	inFleet(t, 4, limiter.Fleet{}, []limiter.Limit{rpm(1000)}, func(f *testFleet) {
		start := time.Now()
		res, _ := f.replicas[0].Try(tokens(0))
		res.Throttled(limiter.Throttle{After: 5 * sec})
		time.Sleep(10 * ms)
		resumed := make(chan time.Duration)
		for _, l := range f.replicas {
			go func() {
				_, _ = l.Acquire(f.Context(), tokens(0))
				resumed <- time.Since(start)
			}()
		}
		last := 5 * sec
		for range f.replicas {
			at := <-resumed
			if at <= last || at > 7*sec {
				f.Errorf("one resumed at %v and the next at %v", last, at)
			}
			last = at
		}
	})
}

func TestFleetOnAFakeClock(t *testing.T) {
	a, b := onFakeClock(t, rpm(60))
	if n := a.fit(tokens(0)); n != 60 {
		t.Fatalf("admitted %d of 60", n)
	}
	_, err := b.Try(tokens(0))
	b.wantRefusal(err, limiter.Refusal{Cause: limiter.ErrBusy, Key: key, Limit: "rpm", RetryAfter: sec})

	calls := a.submitN(2, tokens(0))
	a.Advance(ms)
	calls = append(calls, b.submitN(2, tokens(0))...)
	a.Advance(time.Minute)
	a.wantAdmitted(calls, 1*sec, 3*sec, 2*sec, 4*sec) // the replicas take turns
}

func TestFleetRefusesForASpentDay(t *testing.T) {
	a, b := onFakeClock(t, tpd(1000))
	a.take(tokens(900)).Settle(reserve.Usage{Input: 900})
	a.Advance(time.Hour)
	c := b.submit(tokens(200))
	b.wantRefusal(c.err, limiter.Refusal{Cause: limiter.ErrExhausted, Key: key, Limit: "tpd", RetryAfter: 23 * time.Hour})
	patient := b.submitN(1, as(queue.Batch, tokens(200)))
	b.take(tokens(100))
	b.Advance(24 * time.Hour)
	b.wantAdmitted(patient, 24*time.Hour)
}

func TestRefusedProposalsEarnNoCredit(t *testing.T) {
	a, b := onFakeClock(t, tpm(60_000))
	a.take(tokens(48_000))
	b.submitN(50, as(queue.Batch, tokens(100))) // its copy has room for them all
	a.take(as(queue.Interactive, tokens(12_000)))
}

func TestAClaimOutlastsTheReplicasOtherCalls(t *testing.T) {
	a, b := onFakeClock(t, tpm(60_000))
	a.take(tokens(60_000))
	large := a.submitN(1, tokens(5000))
	a.Advance(sec)
	a.take(as(queue.Interactive, tokens(1)))
	if _, err := b.Try(tokens(500)); err == nil {
		t.Error("a small call took what the large one had been waiting for")
	}
	a.Advance(time.Minute)
	if large[0].at < 0 {
		t.Error("the large call still waits")
	}
}

func TestCloseTellsTheStoreEverything(t *testing.T) {
	inFleet(t, 2, limiter.Fleet{}, []limiter.Limit{slots(2)}, func(f *testFleet) {
		res, _ := f.replicas[0].Try(tokens(0))
		f.replicas[0].Submit(tokens(0), func(_ limiter.Reservation, err error) {
			if !errors.Is(err, limiter.ErrClosed) {
				f.Errorf("got %v", err)
			}
		})
		res.Cancel() // while the store decides on the second call
		f.replicas[0].Close()
		for range 2 {
			if _, err := f.replicas[1].Try(tokens(0)); err != nil {
				f.Error(err)
			}
		}
	})
}

func TestWaitersOnSharedScopesDoNotPoll(t *testing.T) {
	for seed := range uint64(20) {
		inFleet(t, 2, limiter.Fleet{}, nil, func(f *testFleet) {
			random := rand.New(rand.NewPCG(seed, 0))
			var calls []*atomic.Int64
			for _, model := range []string{"a", "b", "c"} {
				own := shaped(tpm(float64(10_000*(1+random.IntN(4)))), limiter.Shape(random.IntN(3)))
				limits := []limiter.Limit{own, scoped(tpm(60_000), "org")}
				for i, l := range f.replicas {
					if err := l.Set(model, limiter.Quota{Limits: limits}); err != nil {
						f.Fatal(err)
					}
					class := []queue.Class{queue.Standard, queue.Batch}[random.IntN(2)]
					calls = append(calls, f.saturate(i, 5, as(class, on(model, tokens(500+random.Int64N(1500))))))
				}
			}
			time.Sleep(time.Minute)
			before := f.store.exchanges.Load()
			_, total := over(2*time.Minute, calls...)
			if each := float64(f.store.exchanges.Load()-before) / (total / 1000); each > 20 {
				f.Errorf("seed %d: %.0f exchanges for each 1,000 tokens", seed, each)
			}
		})
	}
}

func TestRefusedProposalsAreNotPaced(t *testing.T) {
	inFleet(t, 3, limiter.Fleet{}, []limiter.Limit{shaped(tpm(60_000), limiter.Window)}, func(f *testFleet) {
		f.saturate(0, 20, as(queue.Batch, tokens(100)))
		f.saturate(2, 20, as(queue.Batch, tokens(100)))
		time.Sleep(150 * sec)
		f.wantWait(1, as(queue.Batch, tokens(30_000)), time.Minute)
	})
}

func TestADayIsNotSpentByAHoldThatCameBack(t *testing.T) {
	inFleet(t, 2, limiter.Fleet{}, []limiter.Limit{tpd(100_000)}, func(f *testFleet) {
		res := f.wantWait(0, withCap(tokens(1000), 98_000), sec)
		if _, err := f.replicas[1].Try(tokens(2000)); err == nil {
			f.Error("the hold left no room")
		}
		res.Settle(reserve.Usage{Input: 1000})
		time.Sleep(time.Hour)
		f.wantWait(1, tokens(2000), sec)
	})
}

func TestAWaitForTomorrowHoldsUpNoOtherReplica(t *testing.T) {
	inFleet(t, 2, limiter.Fleet{}, []limiter.Limit{tpd(100_000)}, func(f *testFleet) {
		f.wantWait(0, tokens(40_000), sec).Settle(reserve.Usage{Input: 40_000})
		f.callers.Go(func() { f.wantWait(0, as(queue.Batch, tokens(50_000)), 24*time.Hour+sec) })
		time.Sleep(sec)
		f.wantWait(1, as(queue.Batch, tokens(100)), sec)
		time.Sleep(25 * time.Hour)
	})
}

func TestFleetSharesThatADayIsSpent(t *testing.T) {
	inFleet(t, 2, limiter.Fleet{}, []limiter.Limit{rpm(1000)}, func(f *testFleet) {
		f.wantWait(0, tokens(0), sec).Throttled(limiter.Throttle{Daily: true, After: 5 * time.Hour})
		time.Sleep(sec)
		if _, err := f.replicas[1].Acquire(f.Context(), tokens(0)); !errors.Is(err, limiter.ErrExhausted) {
			f.Errorf("got %v", err)
		}
	})
}

func TestALimitThatIsPutBackCountsARunningCallOnce(t *testing.T) {
	a, b := onFakeClock(t, tpd(1000))
	res := a.take(tokens(400))
	a.set(key)
	a.set(key, tpd(1000))
	res.Settle(reserve.Usage{Input: 100})
	a.Advance(sec)
	b.take(tokens(0))
	b.wantRemaining(900)
}

func TestACallbackMayCloseAReplica(t *testing.T) {
	a, _ := onFakeClock(t, slots(1))
	a.take(tokens(0))
	cancel := a.Submit(tokens(0), func(limiter.Reservation, error) { a.Close() })
	behind := a.submit(tokens(0))
	if cancel(); !errors.Is(behind.err, limiter.ErrClosed) {
		t.Errorf("got %v", behind.err)
	}
}

func TestARefundEndsAWaitForTomorrow(t *testing.T) {
	inFleet(t, 1, limiter.Fleet{}, []limiter.Limit{tpd(10_000)}, func(f *testFleet) {
		time.AfterFunc(2*sec, f.wantWait(0, tokens(9000), sec).Cancel)
		f.wantWait(0, as(queue.Batch, tokens(5000)), 3*sec).Settle(reserve.Usage{Input: 9000})
		time.Sleep(time.Minute)
		if _, err := f.replicas[0].Predict(tokens(5000)); !errors.Is(err, limiter.ErrExhausted) {
			f.Errorf("a spent day is predicted as %v", err)
		}
	})
}
