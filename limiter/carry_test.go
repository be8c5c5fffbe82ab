package limiter_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/limiter/store"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// A punctualStore is a distantStore that gives up at a deadline.
type punctualStore struct {
	*distantStore
	carried func() // is called when there is one
}

func (punctualStore) Punctual() bool { return true }

func (s punctualStore) Exchange(ctx context.Context, b *store.Batch) (*store.Reply, error) {
	due, ok := ctx.Deadline()
	if ok && s.carried != nil {
		s.carried()
	}
	if ok && time.Until(due) < ms+time.Duration(s.delay.Load()) {
		time.Sleep(time.Until(due))
		return nil, context.DeadlineExceeded
	}
	return s.distantStore.Exchange(ctx, b)
}

func TestACallerCarriesOnlyAnExchangeThatItCanWaitFor(t *testing.T) {
	for name, c := range map[string]struct {
		timeout, maxWait, cancel time.Duration
		carried                  bool
		held                     time.Duration
	}{
		"patient":             {timeout: 5 * sec, carried: true, held: 5 * sec},
		"impatient":           {maxWait: 20 * ms, held: 20 * ms},
		"cancelled":           {cancel: 10 * ms, carried: true, held: 150 * ms},
		"cancelled, far away": {timeout: 5 * sec, cancel: 10 * ms, held: 10 * ms},
	} {
		carried := false
		fleet := limiter.Fleet{Timeout: c.timeout, Store: punctualStore{carried: func() { carried = true }}}
		inFleet(t, 1, fleet, []limiter.Limit{rpm(100)}, func(f *testFleet) {
			f.store.delay.Store(int64(time.Minute))
			ctx, start := context.Background(), time.Now()
			if c.cancel > 0 {
				var cancel func()
				ctx, cancel = context.WithCancel(ctx)
				time.AfterFunc(c.cancel, cancel)
			}
			if _, err := f.replicas[0].Acquire(ctx, limiter.Request{Key: key, MaxWait: c.maxWait}); errors.Is(err, context.Canceled) != (c.cancel > 0) {
				f.Errorf("%s: got %v", name, err)
			}
			if held := time.Since(start); carried != c.carried || held != c.held {
				f.Errorf("%s: carried=%v and held for %v, want %v and %v", name, carried, held, c.carried, c.held)
			}
		})
	}
}

func TestAPanicInACarriedExchangeLeaksNothing(t *testing.T) {
	armed := true
	fleet := limiter.Fleet{Store: punctualStore{carried: func() {
		if armed {
			panic(errors.ErrUnsupported)
		}
	}}}
	inFleet(t, 1, fleet, []limiter.Limit{slots(1)}, func(f *testFleet) {
		func() {
			defer func() { armed = recover() == nil }()
			_, _ = f.replicas[0].Try(tokens(0))
		}()
		time.Sleep(5 * sec)
		f.wantWait(0, tokens(0), sec)
	})
}

func TestOnlyARefundThatNobodyNeedsWaitsForARide(t *testing.T) {
	for name, c := range map[string]struct {
		held, used int64
		within     time.Duration
	}{
		"refund to a pool with room": {100, 50, 100 * ms},
		"refund to a busy pool":      {600, 50, 2 * ms},
		"charge":                     {100, 150, 2 * ms},
	} {
		inFleet(t, 1, limiter.Fleet{}, []limiter.Limit{tpd(1000)}, func(f *testFleet) {
			f.wantWait(0, tokens(c.held), sec).Settle(reserve.Usage{Input: c.used})
			time.Sleep(c.within - 3*ms/2)
			early := f.store.exchanges.Load()
			if time.Sleep(2 * ms); early != 1 || f.store.exchanges.Load() != 2 {
				f.Errorf("%s: %d and then %d exchanges, want the second after %v", name, early, f.store.exchanges.Load(), c.within)
			}
		})
	}
}
