package llmthrottle

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/internal/attempt"
	"github.com/llmthrottle/llmthrottle/internal/relay"
	"github.com/llmthrottle/llmthrottle/internal/stats"
	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/observe"
	"github.com/llmthrottle/llmthrottle/providers"
)

// A Throttle paces a program's model calls. It is safe for concurrent use, and
// keeps no goroutine unless it is in a fleet.
type Throttle struct {
	clock     clock.Clock
	seed      uint64
	estimator providers.Estimator
	hooks     []func(observe.Event)
	limiter   *limiter.Limiter
	driver    attempt.Driver
	base      relay.DefaultTransport
	doubts    relay.Doubts

	settings    atomic.Pointer[settings]
	reconfigure sync.Mutex // held while settings are replaced
	waiters     waiters

	since         time.Time
	table         stats.Table
	alarm         *stats.Alarm // nil if there are no hooks
	calls         atomic.Uint64
	passedThrough atomic.Int64
	hookPanics    atomic.Int64

	active      atomic.Int64 // calls that have not settled
	draining    atomic.Bool
	drained     context.Context // ends when draining, once no call is active
	markDrained context.CancelFunc
	markClosed  context.CancelFunc
}

// New returns a Throttle, or the first mistake in cfg. Close it when done.
func New(cfg Config, opts ...Option) (*Throttle, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	if o.clock == nil {
		o.clock = clock.System{}
	}
	t := &Throttle{clock: o.clock, seed: o.seed, estimator: o.estimator, hooks: o.hooks, since: o.clock.Now()}
	s, err := t.prepare(cfg, new(settings))
	if err != nil {
		return nil, err
	}
	t.limiter, err = limiter.New(limiter.Config{Clock: o.clock, Seed: o.seed, Fleet: t.watched(o.fleet)})
	if err != nil {
		return nil, err
	}
	t.driver = attempt.Driver{Limiter: t.limiter, Clock: o.clock}
	t.driver.Open, t.markClosed = context.WithCancel(context.Background())
	t.drained, t.markDrained = context.WithCancel(context.Background())
	if len(t.hooks) > 0 {
		t.alarm = &stats.Alarm{
			Clock: o.clock, Keys: t.keys,
			Threshold: func() float64 { return t.settings.Load().AlertUtilisation },
			Emit:      func(e observe.Event) { t.notify(t.hooks, &e) },
		}
	}
	if err := t.install(s); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close ends every call that is waiting, and every later one, with [ErrClosed].
// Calls that have been sent run on, but are not retried. Closing twice is harmless.
func (t *Throttle) Close() error {
	t.drain()
	err := t.limiter.Close()
	t.markClosed()
	t.alarm.Stop()
	t.base.Close()
	return err
}

// Shutdown refuses new calls with [ErrClosed], waits for those that are queued or
// running to end, and closes t. If ctx ends first, it closes t then and returns
// the context's error.
func (t *Throttle) Shutdown(ctx context.Context) error {
	t.drain()
	select {
	case <-t.drained.Done():
	case <-ctx.Done():
	}
	finished := t.drained.Err() != nil
	if err := t.Close(); err != nil || finished {
		return err
	}
	return ctx.Err()
}

func (t *Throttle) drain() {
	if t.draining.Store(true); t.active.Load() == 0 {
		t.markDrained()
	}
}

// enter counts a call until leave, and reports whether it may go on.
func (t *Throttle) enter() bool {
	t.active.Add(1)
	t.alarm.Arm()
	return !t.draining.Load()
}

func (t *Throttle) leave() {
	if t.active.Add(-1) == 0 && t.draining.Load() {
		t.markDrained()
	}
}

// watched returns f, made to tell the hooks when its store fails and recovers.
func (t *Throttle) watched(f limiter.Fleet) limiter.Fleet {
	if len(t.hooks) == 0 {
		return f
	}
	own := f.OnChange
	f.OnChange = func(err error) {
		e := observe.Event{Kind: observe.StoreUp, Time: t.clock.Now(), Err: err}
		if err != nil {
			e.Kind = observe.StoreDown
		}
		if t.notify(t.hooks, &e); own != nil {
			own(err)
		}
	}
	return f
}

// notify tells each of the hooks of e.
func (t *Throttle) notify(hooks []func(observe.Event), e *observe.Event) {
	for _, hook := range hooks {
		func() {
			defer func() {
				if recover() != nil {
					t.hookPanics.Add(1)
				}
			}()
			hook(*e)
		}()
	}
}
