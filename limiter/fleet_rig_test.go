package limiter_test

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/limiter/store"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// A distantStore is a store.Memory that takes time to answer, and can fail.
type distantStore struct {
	store.Memory
	restarted    atomic.Pointer[store.Memory] // takes over, though without waking anyone
	delay        atomic.Int64
	deaf         atomic.Bool // it applies batches, but their replies are lost
	down         atomic.Bool
	last, cutOff atomic.Uint64 // the replica that spoke last, and one that cannot be heard
	exchanges    atomic.Int64
}

func (s *distantStore) Exchange(ctx context.Context, b *store.Batch) (*store.Reply, error) {
	s.exchanges.Add(1)
	time.Sleep(ms + time.Duration(s.delay.Load())) // heedless of ctx, as some clients are
	if s.last.Store(b.Replica); s.down.Load() || s.cutOff.Load() == b.Replica {
		return nil, errors.New("down")
	}
	reply, err := cmp.Or(s.restarted.Load(), &s.Memory).Exchange(ctx, b)
	if s.deaf.Load() {
		return nil, errors.New("lost")
	}
	return reply, err
}

// A testFleet is some replicas in a bubble, and callers that keep them busy.
type testFleet struct {
	*testing.T
	store    distantStore
	replicas []*limiter.Limiter
	callers  sync.WaitGroup
}

func inFleet(t *testing.T, n int, c limiter.Fleet, limits []limiter.Limit, body func(*testFleet)) {
	synctest.Test(t, func(t *testing.T) {
		f := &testFleet{T: t}
		if s, ok := c.Store.(punctualStore); ok {
			s.distantStore = &f.store
			c.Store = s
		} else {
			c.Store = &f.store
		}
		if c.OnChange == nil {
			c.OnChange = func(error) {}
		}
		for i := range n {
			l, _ := limiter.New(limiter.Config{Fleet: c, Seed: uint64(i + 1)})
			if err := l.Set(key, limiter.Quota{Limits: limits}); err != nil {
				t.Fatal(err)
			}
			f.replicas = append(f.replicas, l)
		}
		defer time.Sleep(time.Hour) // for a store that is slow to return
		defer f.callers.Wait()
		for _, l := range f.replicas {
			defer l.Close()
		}
		body(f)
	})
}

// saturate runs callers on a replica, and returns a count of what they were granted.
func (f *testFleet) saturate(replica, callers int, req limiter.Request) *atomic.Int64 {
	granted := new(atomic.Int64)
	for range callers {
		f.callers.Go(func() {
			for {
				res, err := f.replicas[replica].Acquire(context.Background(), req)
				if err != nil {
					if !errors.Is(err, limiter.ErrClosed) {
						f.Error(err)
					}
					return
				}
				granted.Add(req.Estimate.Input)
				time.Sleep(sec)
				res.Settle(reserve.Usage{Input: req.Estimate.Input})
			}
		})
	}
	return granted
}

// over returns how much each count grows in d.
func over(d time.Duration, counts ...*atomic.Int64) (each []float64, total float64) {
	for _, c := range counts {
		each = append(each, -float64(c.Load()))
	}
	time.Sleep(d)
	for i, c := range counts {
		each[i] += float64(c.Load())
		total += each[i]
	}
	return each, total
}

// onFakeClock returns two replicas that share a store and a clock.
func onFakeClock(t *testing.T, limits ...limiter.Limit) (a, b *rig) {
	fake := new(clock.Fake)
	c := limiter.Config{Clock: fake, Seed: 1, Fleet: limiter.Fleet{Store: &store.Memory{Clock: fake}}}
	var rigs [2]*rig
	for i := range rigs {
		l, _ := limiter.New(c)
		t.Cleanup(func() { l.Close() })
		rigs[i] = &rig{Limiter: l, Fake: fake, tb: t, start: fake.Now()}
		rigs[i].set(key, limits...)
	}
	return rigs[0], rigs[1]
}

// left returns what the store has left in the first pool.
func (f *testFleet) left() float64 {
	last := f.replicas[len(f.replicas)-1]
	res, _ := last.Try(tokens(0))
	res.Cancel()
	return last.Snapshot()[0].Pools[0].Remaining
}

// wantWait checks that a replica admits a call within the given time.
func (f *testFleet) wantWait(replica int, req limiter.Request, most time.Duration) limiter.Reservation {
	f.Helper()
	start := time.Now()
	res, err := f.replicas[replica].Acquire(f.Context(), req)
	if waited := time.Since(start); err != nil || waited > most {
		f.Errorf("replica %d waited %v for %d tokens, want at most %v: %v", replica, waited, req.Estimate.Input, most, err)
	}
	return res
}
