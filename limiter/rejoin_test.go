package limiter_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/limiter/store"
	"github.com/llmthrottle/llmthrottle/queue"
	"github.com/llmthrottle/llmthrottle/reserve"
)

func TestABatchThatIsSentAgainKeepsNoGrant(t *testing.T) {
	for _, outage := range []time.Duration{55 * sec, 65 * sec, 10 * time.Minute} {
		inFleet(t, 2, limiter.Fleet{}, []limiter.Limit{tpm(60_000)}, func(f *testFleet) {
			f.left()
			f.store.down.Store(true)
			f.wantWait(0, withCap(tokens(1000), 49_000), sec).Settle(reserve.Usage{Input: 1000})
			time.Sleep(outage)
			f.store.down.Store(false)
			time.Sleep(2 * sec)
			f.wantWait(1, tokens(60_000), 10*ms)
		})
	}
}

// A waiter on one key sends the pools of every key that shares a scope with it.
func TestAPoolRejoinsBeforeItIsSent(t *testing.T) {
	org := scoped(rpm(10_000), "org")
	for limit, want := range map[limiter.Limit]float64{tpd(1e6): 899_000, shaped(tpm(1e6), limiter.Window): 1e6} {
		inFleet(t, 2, limiter.Fleet{Replicas: 8}, []limiter.Limit{limit, org}, func(f *testFleet) {
			for i := range 8 { // whichever key is first to rejoin
				other := on(fmt.Sprint("other", i), tokens(0))
				other.Quota = &limiter.Quota{Limits: []limiter.Limit{org, slots(1)}}
				f.wantWait(0, other, sec)
				f.replicas[0].Submit(other, func(limiter.Reservation, error) {})
			}
			f.wantWait(0, tokens(1000), sec).Settle(reserve.Usage{Input: 1000})
			time.Sleep(sec)
			f.store.down.Store(true)
			for range 10 {
				f.wantWait(0, tokens(10_000), sec).Settle(reserve.Usage{Input: 10_000})
			}
			time.Sleep(5 * time.Minute)
			f.store.restarted.Store(new(store.Memory))
			f.store.down.Store(false)
			time.Sleep(10 * sec)
			if got := f.left(); got != want {
				f.Errorf("%s has %v left, want %v", limit.Name, got, want)
			}
		})
	}
}

func TestAPoolThatLapsedInAnOutageIsCountedOnce(t *testing.T) {
	inFleet(t, 2, limiter.Fleet{Replicas: 8}, []limiter.Limit{rpm(10_000)}, func(f *testFleet) {
		left := 1e6
		call := func(replica int, n int64) {
			left -= float64(n)
			res := f.wantWait(replica, tokens(n), sec)
			res.Accept(limiter.Reading{Limit: tpd(1e6), Remaining: left})
			res.Settle(reserve.Usage{Input: n})
			time.Sleep(100 * ms)
		}
		call(0, 500)
		call(0, 500)
		f.store.down.Store(true)
		for range 10 {
			call(0, 10_000)
		}
		time.Sleep(6 * time.Minute)
		f.wantWait(0, tokens(0), sec).Cancel()
		f.store.restarted.Store(new(store.Memory))
		f.store.down.Store(false)
		time.Sleep(5 * sec)
		call(1, 0)
		if got := f.replicas[1].Snapshot()[0].Pools[1].Remaining; got != left {
			f.Errorf("%v left, want %v", got, left)
		}
	})
}

func TestAnOutageKeepsNoForgottenKeys(t *testing.T) {
	inFleet(t, 1, limiter.Fleet{}, nil, func(f *testFleet) {
		q := &limiter.Quota{Limits: []limiter.Limit{shaped(tpm(1000), limiter.Window), scoped(rpm(1e6), "org")}}
		f.store.down.Store(true)
		before := heapInUse()
		for i := range 10_000 {
			req := on(fmt.Sprint("key", i), tokens(100))
			req.Quota = q
			f.wantWait(0, req, sec).Settle(reserve.Usage{Input: 100})
			time.Sleep(100 * ms)
		}
		if grown := heapInUse() - before; grown > 6e6 {
			f.Errorf("the heap grew by %v bytes", grown)
		}
	})
}

func TestManyKeysRejoinPromptly(t *testing.T) {
	var back atomic.Bool
	inFleet(t, 1, limiter.Fleet{OnChange: func(err error) { back.Store(err == nil) }}, nil, func(f *testFleet) {
		q := &limiter.Quota{Limits: []limiter.Limit{rpm(1000)}}
		f.store.delay.Store(int64(200 * ms))
		for i := range 500 {
			f.replicas[0].Submit(limiter.Request{Key: fmt.Sprint("key", i), Quota: q}, func(limiter.Reservation, error) {})
		}
		time.Sleep(300 * ms)
		f.store.delay.Store(int64(20 * ms))
		if time.Sleep(2 * sec); !back.Load() {
			f.Error("the replica is still alone")
		}
	})
}

func TestADaySpentElsewhereIsExhaustedForEveryCaller(t *testing.T) {
	inFleet(t, 2, limiter.Fleet{}, []limiter.Limit{tpd(1000)}, func(f *testFleet) {
		f.wantWait(1, tokens(900), sec).Settle(reserve.Usage{Input: 1000})
		time.Sleep(sec)
		req := as(queue.Interactive, tokens(500))
		exhausted := func(_ limiter.Reservation, err error) {
			if !errors.Is(err, limiter.ErrExhausted) {
				f.Errorf("got %v", err)
			}
		}
		exhausted(f.replicas[0].Acquire(f.Context(), req))
		time.Sleep(2 * sec)
		_, err := f.replicas[0].Predict(req)
		exhausted(limiter.Reservation{}, err)
		for range 3 {
			f.replicas[0].Submit(req, exhausted)
		}
		time.Sleep(sec)
	})
}

func TestAGrantThatAFrozenStoreMakesLateComesBack(t *testing.T) {
	inFleet(t, 2, limiter.Fleet{}, []limiter.Limit{tpm(60_000)}, func(f *testFleet) {
		f.left()
		time.Sleep(sec)
		f.store.delay.Store(int64(65 * sec))
		res := f.wantWait(0, withCap(tokens(1000), 49_000), sec)
		f.store.delay.Store(0)
		f.store.down.Store(true)
		res.Settle(reserve.Usage{Input: 1000})
		time.Sleep(64500 * ms)
		f.store.down.Store(false)
		time.Sleep(3 * sec)
		f.wantWait(1, tokens(60_000), 10*ms)
	})
}

func TestAPredictionFromAStaleCopyRefreshesIt(t *testing.T) {
	inFleet(t, 2, limiter.Fleet{}, []limiter.Limit{tpd(1000)}, func(f *testFleet) {
		res := f.wantWait(1, tokens(900), sec)
		f.wantWait(0, tokens(10), sec).Settle(reserve.Usage{Input: 10})
		res.Cancel()
		time.Sleep(time.Hour)
		_, _ = f.replicas[0].Predict(tokens(500))
		time.Sleep(sec)
		if p, err := f.replicas[0].Predict(tokens(500)); err != nil || p.Wait > 0 {
			f.Errorf("got %+v, %v", p, err)
		}
	})
}
