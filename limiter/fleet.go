package limiter

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/limiter/store"
)

// A Store is a ledger that several limiters share, so that replicas of a program
// keep to one quota. It does the arithmetic of pools and nothing else: queues,
// rules and learning stay in each limiter. Package [store] has the details, and
// module contrib/redis has a Store for production.
//
// A Store whose Exchange always returns by its context's deadline can say so with a
// method Punctual() bool. [Limiter.Acquire] and [Limiter.Try] may then call it on their
// own goroutine, which is quicker. A caller that is cancelled meanwhile is held for
// 150 ms at most.
type Store interface {
	// Exchange applies a batch. It must not use b after it returns.
	Exchange(ctx context.Context, b *store.Batch) (*store.Reply, error)
	// Watch blocks until ctx ends. It calls wake with the stream of a claim whose
	// turn will come sooner than the replica was told. A lost wake costs only time.
	Watch(ctx context.Context, replica uint64, wake func(stream uint64))
}

// A Fleet says how a limiter shares its ledger with those of other replicas.
// Limits that are configured or read from headers are shared, and so are pauses.
type Fleet struct {
	// Store holds the ledger. If it is nil, nothing is shared.
	Store Store
	// Timeout is how long to wait for the store to answer. If it is zero, 150 ms.
	// After one failure the replica carries on alone, with its share of each
	// limit, and tries the store again every second in the background.
	Timeout time.Duration
	// Replicas is how many ways to divide the limits when alone. The number that
	// the store has lately reported is used if that is larger, and never fewer than
	// two. If neither is known, 8.
	Replicas int
	// FailClosed makes a replica that is alone refuse every call with [ErrBusy].
	FailClosed bool
	// OnChange is called with the error when the store fails, and with nil when it
	// is back. It must not block. If it is nil, both go to [log/slog.Default].
	OnChange func(error)
}

const (
	lease      = 10 * time.Second // see [store.Batch]
	probeEvery = time.Second

	defaultTimeout = 150 * time.Millisecond
)

// A fleet is a limiter's connection to its Store.
type fleet struct {
	Fleet
	limiter  *Limiter
	punctual bool // see [Store]
	replica  uint64
	streams  atomic.Uint64
	ways     atomic.Int64    // how many ways the limits are divided; zero unless the store has failed
	skew     atomic.Int64    // of the store's clock
	ctx      context.Context // ends when the limiter has closed
	stop     context.CancelFunc
	workers  sync.WaitGroup
	work     chan *exchange
	idle     atomic.Int32 // workers that wait for work

	healthMu sync.Mutex // keeps changes of health in order; taken first
	probe    store.Batch

	mu        sync.Mutex // taken last
	quiet     sync.Cond  // there are no exchanges
	exchanges int        // that have been neither answered nor given up on
	closed    bool
	prober    clock.Timer
	doubts    []*doubt
	asking    map[uint64]*group // by stream, the groups that may have claims
	replicas  int               // the most that the store has reported lately
	counted   instant
}

func newFleet(l *Limiter, c Fleet) (*fleet, error) {
	switch {
	case c.Timeout < 0 || c.Replicas < 0:
		return nil, errors.New("limiter: a fleet's Timeout and Replicas cannot be negative")
	case c.Store == nil:
		return nil, nil
	}
	c.Timeout = cmp.Or(c.Timeout, defaultTimeout)
	if c.OnChange == nil {
		c.OnChange = logChange
	}
	f := &fleet{Fleet: c, limiter: l, punctual: l.punctual(c.Store), replica: 1 + rand.Uint64N(1<<53), asking: make(map[uint64]*group)}
	f.quiet.L, f.work = &f.mu, make(chan *exchange)
	f.probe = store.Batch{Replica: f.replica, Stream: f.streams.Add(1), Lease: lease}
	f.ctx, f.stop = context.WithCancel(context.Background())
	f.workers.Go(func() { c.Store.Watch(f.ctx, f.replica, f.wake) })
	return f, nil
}

// wake asks again for the waiters of a stream.
func (f *fleet) wake(stream uint64) {
	f.mu.Lock()
	g := f.asking[stream]
	f.mu.Unlock()
	if g != nil {
		g = g.lockNow()
		g.link.askAgain()
		g.dispatch()
		g.unlock()
	}
}

// begin counts an exchange in, and reports false if it is too late for one.
func (f *fleet) begin(g *group) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.closed {
		f.exchanges++
		f.asking[g.link.stream] = g // a wake can overtake the reply
	}
	return !f.closed
}

// start runs x on another goroutine. Two of those stay for later exchanges, since
// growing a new stack for a network client adds a tenth to a round trip.
func (f *fleet) start(x *exchange) {
	select {
	case f.work <- x:
		return
	default:
	}
	f.workers.Go(func() {
		for next := x; next != nil; f.idle.Add(-1) {
			next.run(false)
			if next = nil; f.idle.Add(1) <= 2 {
				select {
				case next = <-f.work:
				case <-f.ctx.Done():
				}
			}
		}
	})
}

// heard records what an exchange on a stream has found out.
func (f *fleet) heard(stream uint64, claims bool, replicas int, now instant) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !claims {
		delete(f.asking, stream)
	}
	// A store that has just restarted knows of too few.
	if replicas >= f.replicas || replicas > 0 && now.sub(f.counted) > 6*lease {
		f.replicas, f.counted = replicas, now
	}
}

// setClock records that the store's clock has just shown t.
func (f *fleet) setClock(t time.Time, now instant) { f.skew.Store(t.UnixNano() - int64(now)) }

// storeTime returns what the store's clock shows at now, or a little less.
func (f *fleet) storeTime(now instant) time.Time { return time.Unix(0, int64(now)+f.skew.Load()) }

// end counts an exchange out.
func (f *fleet) end() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.exchanges--; f.exchanges == 0 {
		f.quiet.Broadcast()
	}
}

// close lets the groups tell the store all that is left. It then waits for the
// store to return, but not for long: some clients ignore a context that ends.
func (f *fleet) close() {
	f.mu.Lock()
	for f.exchanges > 0 {
		f.quiet.Wait()
	}
	f.closed = true
	if f.prober != nil {
		f.prober.Stop()
	}
	f.mu.Unlock()

	f.stop()
	returned := make(chan struct{})
	release := sync.OnceFunc(func() { close(returned) })
	defer f.limiter.clock.AfterFunc(f.Timeout, release).Stop()
	go func() {
		f.workers.Wait()
		release()
	}()
	<-returned
}
