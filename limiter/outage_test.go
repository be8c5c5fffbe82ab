package limiter_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/limiter/store"
	"github.com/llmthrottle/llmthrottle/queue"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// failures turn a fault of the store on and off.
var failures = map[string]func(*distantStore, bool){
	"down": func(s *distantStore, on bool) { s.down.Store(on) },
	"deaf": func(s *distantStore, on bool) { s.deaf.Store(on) },
	"slow": func(s *distantStore, on bool) {
		s.delay.Store(0)
		if on {
			s.delay.Store(int64(3 * sec))
		}
	},
}

func TestFleetOutlastsItsStore(t *testing.T) {
	for name, fail := range failures {
		var changes atomic.Int64
		c := limiter.Fleet{OnChange: func(error) { changes.Add(1) }}
		inFleet(t, 3, c, []limiter.Limit{tpm(60_000)}, func(f *testFleet) {
			counts := []*atomic.Int64{f.saturate(0, 20, tokens(100)), f.saturate(1, 20, tokens(100)), f.saturate(2, 20, tokens(100))}
			time.Sleep(time.Minute)
			for _, failing := range []bool{true, false} {
				fail(&f.store, failing)
				if each, total := over(time.Minute, counts...); total < 57_000 || total > 61_000 {
					f.Errorf("%s=%v: granted %v, want 60,000 in all", name, failing, each)
				}
			}
			if n := changes.Load(); n != 6 {
				f.Errorf("%s: %d changes reported, want two by each replica", name, n)
			}
		})
	}
}

func TestSlowStoreHoldsACallOnlyBriefly(t *testing.T) {
	for _, failClosed := range []bool{false, true} {
		inFleet(t, 1, limiter.Fleet{FailClosed: failClosed}, []limiter.Limit{rpm(1000)}, func(f *testFleet) {
			f.store.delay.Store(int64(time.Minute))
			start := time.Now()
			for range 3 {
				if _, err := f.replicas[0].Acquire(f.Context(), tokens(0)); errors.Is(err, limiter.ErrBusy) != failClosed {
					f.Errorf("failClosed=%v: %v", failClosed, err)
				}
			}
			if d := time.Since(start); d != 150*ms {
				f.Errorf("held for %v", d)
			}
		})
	}
}

func TestAnIdleReplicaRejoins(t *testing.T) {
	inFleet(t, 2, limiter.Fleet{FailClosed: true}, []limiter.Limit{slots(1)}, func(f *testFleet) {
		if _, err := f.replicas[0].Try(tokens(0)); err != nil {
			f.Fatal(err)
		}
		f.store.down.Store(true)
		time.Sleep(time.Minute) // longer than a lease
		f.store.down.Store(false)
		time.Sleep(2 * sec)
		if _, err := f.replicas[1].Try(tokens(0)); err == nil {
			f.Error("the slot of a call that is still running was given away")
		}
	})
}

func TestALateReplyStallsNobody(t *testing.T) {
	for _, shape := range []limiter.Shape{limiter.Bucket, limiter.Window, limiter.Calendar} {
		inFleet(t, 2, limiter.Fleet{}, []limiter.Limit{shaped(tpm(30_000), shape)}, func(f *testFleet) {
			f.store.delay.Store(int64(200 * ms))
			res := f.wantWait(0, withCap(tokens(1000), 16_000), 150*ms)
			f.store.delay.Store(0)
			time.Sleep(2 * sec)
			res.Settle(reserve.Usage{Input: 1000})
			time.Sleep(sec)
			f.wantWait(1, tokens(28_000), 10*ms)
		})
	}
}

func TestAnOutageLeavesADaysCountExact(t *testing.T) {
	for name, fail := range failures {
		inFleet(t, 2, limiter.Fleet{}, []limiter.Limit{tpd(1e7)}, func(f *testFleet) {
			var open []limiter.Reservation
			step := func() { // each call ends three steps after it began
				if open = append(open, f.wantWait(0, withCap(tokens(1000), 32_000), sec)); len(open) > 3 {
					open[len(open)-4].Settle(reserve.Usage{Input: 1000})
				}
				time.Sleep(sec)
			}
			for _, failing := range []bool{false, true, false} {
				fail(&f.store, failing)
				for range 10 {
					step()
				}
			}
			if left, want := f.left(), 1e7-27*1000-3*33_000; left != want {
				f.Errorf("%s: %v left, want %v", name, left, want)
			}
		})
	}
}

func TestAFlappingStoreLeavesADaysCountExact(t *testing.T) {
	for seed := range uint64(12) {
		inFleet(t, 3, limiter.Fleet{}, []limiter.Limit{shaped(tpd(1e9), limiter.Shape(1+seed%2))}, func(f *testFleet) {
			end := time.Now().Add(2 * time.Minute)
			var used atomic.Int64
			for i := range uint64(9) {
				f.callers.Go(func() {
					for random := rand.New(rand.NewPCG(seed, i)); time.Now().Before(end); {
						res, n := f.wantWait(int(i%3), withCap(tokens(1000), 8000), sec), random.Int64N(3000)
						time.Sleep(time.Duration(random.IntN(3000)) * ms)
						used.Add(res.Settle(reserve.Usage{Input: n}))
					}
				})
			}
			for random := rand.New(rand.NewPCG(seed, 99)); time.Now().Before(end); {
				fail := failures[[]string{"down", "deaf", "slow"}[random.IntN(3)]]
				for _, on := range []bool{true, false} {
					fail(&f.store, on)
					time.Sleep(time.Duration(random.IntN([]int{20, 3000}[seed/2%2])) * ms)
				}
			}
			f.callers.Wait()
			time.Sleep(10 * sec)
			if got := 1e9 - f.left(); got != float64(used.Load()) {
				f.Errorf("seed %d: the store has %v used, want %d", seed, got, used.Load())
			}
		})
	}
}

func TestARestartLosesNoUseAndNoRefund(t *testing.T) {
	for _, limit := range []limiter.Limit{tpd(1e6), shaped(tpm(1e6), limiter.Window)} {
		for _, outage := range []bool{false, true} {
			inFleet(t, 2, limiter.Fleet{}, []limiter.Limit{limit}, func(f *testFleet) {
				var open []limiter.Reservation
				for range 3 {
					open = append(open, f.wantWait(0, withCap(tokens(1000), 32_000), sec))
					time.Sleep(3 * sec)
				}
				f.store.down.Store(outage)
				f.store.restarted.Store(new(store.Memory))
				open = append(open, f.wantWait(0, withCap(tokens(1000), 128_000), sec))
				f.store.down.Store(false)
				time.Sleep(5 * sec)
				for _, res := range open {
					res.Settle(reserve.Usage{Input: 1000})
				}
				if time.Sleep(sec); math.Abs(f.left()-996_000) > 1 {
					f.Errorf("%s, outage=%v: %v left, want 996,000", limit.Name, outage, f.left())
				}
			})
		}
	}
}

func TestAWindowKeepsItsTimesThroughAnOutage(t *testing.T) {
	for _, restart := range []bool{false, true} {
		for _, outage := range []time.Duration{0, 5 * sec, 90 * sec} {
			inFleet(t, 2, limiter.Fleet{}, []limiter.Limit{shaped(tpm(60_000), limiter.Window)}, func(f *testFleet) {
				load := func(d time.Duration) { // 80% of the limit
					for i := range int(d / (250 * ms)) {
						f.callers.Go(func() { f.wantWait(i%2, tokens(200), 3*sec).Settle(reserve.Usage{Input: 200}) })
						time.Sleep(250 * ms)
					}
				}
				load(2 * time.Minute)
				f.store.down.Store(true)
				if load(outage); restart {
					f.store.restarted.Store(new(store.Memory))
				}
				f.store.down.Store(false)
				load(10 * sec)
				if left := f.left(); left > 13_000 {
					f.Errorf("restart=%v, out for %v: %v left, want 12,000", restart, outage, left)
				}
				load(2 * time.Minute)
			})
		}
	}
}

func TestAReplicaThatWasCutOffPutsNobodyInDebt(t *testing.T) {
	inFleet(t, 2, limiter.Fleet{}, []limiter.Limit{tpm(60_000)}, func(f *testFleet) {
		counts := []*atomic.Int64{f.saturate(0, 20, tokens(100)), f.saturate(1, 20, tokens(100))}
		time.Sleep(time.Minute)
		f.store.cutOff.Store(f.store.last.Load())
		time.Sleep(2 * time.Minute)
		f.store.cutOff.Store(0)
		time.Sleep(2 * sec)
		if _, total := over(10*sec, counts...); total < 9000 || total > 11_000 {
			f.Errorf("granted %v in 10s, want 10,000", total)
		}
	})
}

func TestAPauseOutlastsAnOutage(t *testing.T) {
	inFleet(t, 2, limiter.Fleet{}, []limiter.Limit{rpm(1000)}, func(f *testFleet) {
		res := f.wantWait(0, tokens(0), sec)
		f.store.down.Store(true)
		res.Throttled(limiter.Throttle{After: time.Minute})
		time.Sleep(100 * ms)
		f.store.down.Store(false)
		time.Sleep(3 * sec)
		if _, err := f.replicas[1].Try(tokens(0)); err == nil {
			f.Error("another replica went on")
		}
	})
}

// Whatever the store and the callers do, every call is answered and every slot
// comes back.
func TestFleetUnderRandomFaults(t *testing.T) {
	for seed := range uint64(18) {
		limits := []limiter.Limit{shaped(tpm(60_000), limiter.Shape(seed%3)), slots(6)}
		c := limiter.Fleet{FailClosed: seed%4 == 0}
		if seed >= 12 {
			c.Store = punctualStore{}
		}
		inFleet(t, 3, c, limits, func(f *testFleet) {
			end := time.Now().Add(5 * time.Minute)
			for i := range uint64(24) {
				f.callers.Go(func() { callAtRandom(f.replicas[i%3], rand.New(rand.NewPCG(seed, i)), end) })
			}
			for random := rand.New(rand.NewPCG(seed, 99)); time.Now().Before(end); time.Sleep(time.Duration(random.IntN(8000)) * ms) {
				f.store.down.Store(random.IntN(8) == 0)
				f.store.delay.Store(int64([]time.Duration{0, 0, 20 * ms, 140 * ms, 400 * ms}[random.IntN(5)]))
				// This merges groups, perhaps while both wait for the store.
				shared := limiter.Quota{Limits: append(limits, scoped(rpm(float64(100+random.IntN(500))), "org"))}
				if err := f.replicas[random.IntN(3)].Set([]string{key, "other"}[random.IntN(2)], shared); err != nil {
					f.Fatal(err)
				}
			}
			f.store.down.Store(false)
			f.store.delay.Store(0)
			f.callers.Wait()
			time.Sleep(3 * time.Minute)
			before := f.store.exchanges.Load()
			if time.Sleep(time.Minute); f.store.exchanges.Load() != before {
				f.Errorf("seed %d: an idle fleet still talks to the store", seed)
			}
			for i := range 6 {
				if _, err := f.replicas[i%3].Acquire(f.Context(), limiter.Request{Key: key, MaxWait: 5 * sec}); err != nil {
					f.Errorf("seed %d: slot %d: %v", seed, i, err)
				}
			}
		})
	}
}

func callAtRandom(l *limiter.Limiter, random *rand.Rand, end time.Time) {
	other := &limiter.Quota{Limits: []limiter.Limit{slots(2)}}
	for ; time.Now().Before(end); time.Sleep(time.Duration(random.IntN(500)) * ms) {
		req := as([]queue.Class{queue.Interactive, queue.Standard, queue.Batch}[random.IntN(3)], tokens(random.Int64N(2000)))
		if random.IntN(3) == 0 {
			req.Key, req.Quota = "other", other
		}
		ctx, cancel := context.WithCancel(context.Background())
		timer := time.AfterFunc(time.Duration(random.IntN(20_000))*ms, cancel)
		var res limiter.Reservation
		if random.IntN(5) == 0 {
			res, _ = l.Try(req)
		} else {
			res, _ = l.Acquire(ctx, req)
		}
		timer.Stop()
		cancel()
		time.Sleep(time.Duration(random.IntN(1000)) * ms)
		switch n := random.IntN(100); {
		case n == 0:
			res.Throttled(limiter.Throttle{After: sec})
		case n < 10:
			res.Cancel()
		case n < 30:
			res.Accept(limiter.Reading{Limit: tpm(60_000), Remaining: float64(random.IntN(60_000))})
		}
		res.Settle(reserve.Usage{Input: random.Int64N(2000)})
	}
}
