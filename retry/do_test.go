package retry

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/llmthrottle/llmthrottle/clock"
)

var errDown = errors.New("down")

func failing(calls *int, err error) func(context.Context) (int, error) {
	return func(context.Context) (int, error) { *calls++; return 0, err }
}

func TestDoEndings(t *testing.T) {
	for name, c := range map[string]struct {
		err, reason error
		calls       int
	}{
		"unmarked":  {errDown, ErrAttempts, 6},
		"final":     {fmt.Errorf("wrapped: %w", Mark(errDown, Verdict{})), errDown, 1},
		"joined":    {errors.Join(errors.New("other"), Mark(errDown, Verdict{})), errDown, 1},
		"permanent": {backoff.Permanent(errDown), errDown, 1},
		"unknown":   {Mark(errDown, Verdict{Kind: Unknown}), ErrOutcomeUnknown, 1},
		"long hint": {Mark(errDown, Verdict{Throttle, time.Hour}), ErrTime, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			calls := 0
			_, err := Do(t.Context(), Policy{}, failing(&calls, c.err))
			if calls != c.calls || !errors.Is(err, c.reason) || !errors.Is(err, errDown) {
				t.Errorf("%s: %d calls, %v", name, calls, err)
			}
		})
	}
}

func TestNestedDoDoesNotMultiply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		_, err := Do(t.Context(), Policy{}, func(ctx context.Context) (int, error) {
			return Do(ctx, Policy{}, failing(&calls, Mark(errDown, transient)))
		})
		if calls != 6 {
			t.Errorf("%d calls, %v", calls, err)
		}
	})
}

func TestDoDoesNotWaitOutADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		start, calls := time.Now(), 0
		_, err := Do(ctx, Policy{}, failing(&calls, Mark(errDown, Verdict{Throttle, 30 * time.Second})))
		if e, ok := errors.AsType[*Error](err); !ok || e.RetryAfter != 30*time.Second || time.Since(start) != 0 {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
	})
}

func TestDoWaitsOnItsClockUntilCancelled(t *testing.T) {
	var fake clock.Fake
	ctx, cancel := context.WithCancel(t.Context())
	calls, done := 0, make(chan error)
	go func() {
		_, err := Do(ctx, Policy{Clock: &fake}, failing(&calls, errDown))
		done <- err
	}()
	fake.BlockUntil(1)
	fake.Advance(time.Second)
	fake.BlockUntil(1)
	cancel()
	if err := <-done; calls != 2 || !errors.Is(err, context.Canceled) || !errors.Is(err, errDown) {
		t.Errorf("%d calls, %v", calls, err)
	}
}

func succeed(context.Context) (int, error) { return 1, nil }

func TestSuccessAllocatesNothing(t *testing.T) {
	p := Policy{Budget: new(Budget)}
	if n := testing.AllocsPerRun(100, func() { _, _ = Do(t.Context(), p, succeed) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkDo(b *testing.B) {
	p := Policy{Budget: new(Budget)}
	for b.Loop() {
		_, _ = Do(b.Context(), p, succeed)
	}
}
