package limiter

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/queue"
)

// Config configures a Limiter. The zero value is ready to use.
type Config struct {
	// Clock is the source of time. If it is nil, [clock.System].
	Clock clock.Clock
	// Classes add to [queue.Policies], or replace them by name.
	Classes []queue.Policy
	// MaxWaiters and MaxBytes bound each class in each queue. If they are zero,
	// [DefaultMaxWaiters] and [DefaultMaxBytes].
	MaxWaiters int
	MaxBytes   int64
	// MaxKeys bounds the keys created from [Request.Quota] that cannot be
	// forgotten yet. If it is zero, 100,000.
	MaxKeys int
	// Seed, if not zero, makes jitter repeatable.
	Seed uint64
	// Fleet shares the ledger with other replicas. By default nothing is shared.
	Fleet Fleet
}

// A Limiter admits calls. It is safe for concurrent use.
//
// Its mu is taken before any group's, and only a holder of mu takes two groups'.
// No callback runs under any of them.
type Limiter struct {
	clock   clock.Clock
	time    timeline
	fleet   *fleet                         // or nil
	classes atomic.Pointer[[]queue.Policy] // Standard first
	bounds  atomic.Pointer[bounds]
	closed  atomic.Bool
	keys    index

	// Keys with the same limits share a copy of them.
	lastSet atomic.Pointer[Quota]
	learned [64]atomic.Pointer[Limit]

	mu        sync.Mutex
	scopes    map[scopeID]*scope
	transient []*key // the keys that may be forgotten, in the order of their next sweep

	randMu sync.Mutex // taken last
	rand   *rand.Rand
}

// New returns a Limiter with no keys.
func New(c Config) (*Limiter, error) {
	if c.Clock == nil {
		c.Clock = clock.System{}
	}
	l := &Limiter{
		clock:  c.Clock,
		scopes: make(map[scopeID]*scope),
		rand:   rand.New(rand.NewPCG(cmp.Or(c.Seed, rand.Uint64()), 0)),
	}
	l.time.start(c.Clock)
	l.keys.init()
	if err := cmp.Or(l.SetBounds(c.MaxWaiters, c.MaxBytes, c.MaxKeys), l.SetClasses(c.Classes)); err != nil {
		return nil, err
	}
	var err error
	if l.fleet, err = newFleet(l, c.Fleet); err != nil {
		return nil, err
	}
	return l, nil
}

// The bounds of a queue in a limiter that is given none.
const (
	DefaultMaxWaiters       = 250_000
	DefaultMaxBytes   int64 = 4 << 30
)

type bounds struct {
	waiters, keys int
	bytes         int64
}

// SetBounds replaces the MaxWaiters, MaxBytes and MaxKeys of the [Config]. Waiters and
// keys that are already there stay.
func (l *Limiter) SetBounds(maxWaiters int, maxBytes int64, maxKeys int) error {
	if maxWaiters < 0 || maxBytes < 0 || maxKeys < 0 {
		return errors.New("limiter: MaxWaiters, MaxBytes and MaxKeys cannot be negative")
	}
	l.bounds.Store(&bounds{waiters: cmp.Or(maxWaiters, DefaultMaxWaiters), bytes: cmp.Or(maxBytes, DefaultMaxBytes), keys: cmp.Or(maxKeys, 100_000)})
	return nil
}

// SetClasses replaces [Config.Classes]. Waiters keep their deadlines, and one
// whose class is gone keeps its old policy.
func (l *Limiter) SetClasses(classes []queue.Policy) error {
	all := queue.Policies()
	for i, p := range classes {
		same := func(q queue.Policy) bool { return q.Class == p.Class }
		if err := p.Validate(); err != nil {
			return fmt.Errorf("limiter: %w", err)
		}
		if slices.ContainsFunc(classes[:i], same) {
			return fmt.Errorf("limiter: class %q is given twice", p.Class)
		}
		all = append(slices.DeleteFunc(all, same), p)
	}
	i := slices.IndexFunc(all, func(p queue.Policy) bool { return p.Class == queue.Standard })
	all[0], all[i] = all[i], all[0]
	if old := l.classes.Swap(&all); old != nil && !slices.Equal(*old, all) {
		l.eachGroup(func(g *group) { g.requeue(g) })
	}
	return nil
}

// policy returns the policy of a class, or nil if there is none.
func (l *Limiter) policy(class queue.Class) *queue.Policy {
	all := *l.classes.Load()
	for i := range all {
		if class == "" || all[i].Class == class {
			return &all[i]
		}
	}
	return nil
}

// Close refuses every waiter, and every later call, with [ErrClosed].
// Reservations can still be ended. In a fleet, Close also tells the store what it
// has yet to hear, and waits for it to return.
func (l *Limiter) Close() error {
	l.closed.Store(true)
	l.eachGroup(func(g *group) {
		if g.link != nil {
			g.link.stop()
		}
		g.refuseWhere(func(w *waiter) *Refusal { return &Refusal{Cause: ErrClosed, Key: w.key.name} })
	})
	if l.fleet != nil {
		l.fleet.close()
	}
	return nil
}

// eachGroup calls f once for each group, under its lock.
func (l *Limiter) eachGroup(f func(*group)) {
	seen := make(map[*group]bool)
	for _, k := range l.allKeys() {
		g := k.group.lockNow()
		if !seen[g] {
			seen[g] = true
			f(g)
		}
		g.unlock()
	}
}

// jitter returns a number from 0 to 1.
func (l *Limiter) jitter() float64 {
	l.randMu.Lock()
	defer l.randMu.Unlock()
	return l.rand.Float64()
}
