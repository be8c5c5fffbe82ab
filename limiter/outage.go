package limiter

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter/store"
)

// This file notices that the store has failed, and that it is back.

// A doubt is an exchange that failed, and that the store may or may not have applied.
type doubt struct {
	*exchange
	since instant
	tries int
	taken bool
}

// fail leaves the replica alone, unless it is already.
func (f *fleet) fail(x *exchange, err error) {
	now := f.limiter.time.now()
	f.mu.Lock()
	f.doubts = append(f.doubts, &doubt{exchange: x, since: now})
	ways := max(cmp.Or(max(f.replicas, f.Replicas), 8), 2)
	f.mu.Unlock()
	if f.setWays(int64(ways), err) {
		f.probeLater()
	}
}

// setWays reports a change of health, and whether there was one.
func (f *fleet) setWays(ways int64, err error) bool {
	f.healthMu.Lock()
	defer f.healthMu.Unlock()
	if (f.ways.Load() == 0) == (ways == 0) {
		return false
	}
	f.ways.Store(ways)
	f.OnChange(err)
	return true
}

func logChange(err error) {
	if err != nil {
		slog.Warn("llmthrottle: the fleet's store has failed, and this replica is on its own", "error", err)
	} else {
		slog.Info("llmthrottle: the fleet's store is back")
	}
}

func (f *fleet) probeLater() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return
	}
	f.prober = f.limiter.clock.AfterFunc(probeEvery, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if !f.closed {
			f.workers.Go(f.tryStore)
		}
	})
}

// tryStore rejoins the fleet if the store answers an empty batch in time. A slow
// answer is waited for, since the client may be setting up a connection that the
// next probe can use.
func (f *fleet) tryStore() {
	l := f.limiter
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	defer l.clock.AfterFunc(max(f.Timeout, 5*time.Second), cancel).Stop()
	f.probe.Seq++
	start := l.time.now()
	reply, err := f.Store.Exchange(ctx, &f.probe)
	if err != nil || reply == nil || l.time.now().sub(start) > f.Timeout || !f.resolve(ctx, reply.Time) {
		f.probeLater()
		return
	}
	f.setWays(0, nil)
	for _, k := range l.allKeys() {
		g := k.group.lockNow()
		g.link.follow()
		g.link.weigh(k, g.now)
		if k.pause.until > g.now {
			g.link.sharePause(k)
		}
		g.dispatch()
		g.unlock()
	}
}

// resolve sends the batches that are in doubt again, and reports whether the store has
// taken them all. Its clock has just shown probed.
func (f *fleet) resolve(ctx context.Context, probed time.Time) bool {
	const together, mostTries = 32, 5 // the store may never take one
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.doubts) > 0 {
		some := slices.Clone(f.doubts[:min(len(f.doubts), together)])
		f.mu.Unlock()
		var sent sync.WaitGroup
		for _, d := range some {
			sent.Go(func() { d.tries, d.taken = d.tries+1, d.resend(ctx, probed) })
		}
		sent.Wait()
		f.mu.Lock()
		f.doubts = slices.DeleteFunc(f.doubts, func(d *doubt) bool { return d.taken || d.tries == mostTries })
		if slices.ContainsFunc(some, func(d *doubt) bool { return !d.taken }) {
			return false
		}
	}
	return true
}

// resend has the store apply the changes of a failed exchange if it has not, and gives
// back what it grants: the copy has decided those calls since.
func (x *doubt) resend(ctx context.Context, probed time.Time) bool {
	f := x.link.fleet
	old := f.limiter.time.now().sub(x.since) > time.Minute
	b := x.batch // which a slow store may still be reading
	b.Pools, b.Keys, b.Asks = slices.Clone(b.Pools), slices.Clone(b.Keys), slices.Clone(b.Asks)
	for i := range b.Pools {
		p := &b.Pools[i]
		if p.Known, p.Correction = (store.State{}), 0; old && p.Span <= time.Minute {
			p.Changes = nil // time has undone them
		}
	}
	for i := range b.Keys {
		b.Keys[i].Pause = 0
	}
	for i := range b.Asks {
		b.Asks[i].Once = true
	}
	reply, err := f.Store.Exchange(ctx, &b)
	if err != nil || !x.answeredBy(reply) {
		return false
	}
	g := x.group.lockNow()
	defer g.unlock()
	x.sumGrants(reply)
	for i, p := range x.pools {
		if s := p.shared; s.id == b.Pools[i].ID {
			p.tell(reply.Time, -p.unspent(x.own[i], max(0, probed.Sub(reply.Time)), g.now))
			// These grants can hide that the store has lost the pool.
			s.rejoin = s.rejoin || reply.Pools[i].Granted-x.own[i] < s.last.Granted-1
		}
	}
	return true
}
