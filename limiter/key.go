package limiter

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/llmthrottle/llmthrottle/reserve"
)

// A key is the state of one quota. Its fields are guarded by its group.
//
// What every call touches comes first, and is allocated together: with thousands
// of keys, cache misses are most of the cost of a call.
type key struct {
	name  string
	next  atomic.Pointer[key] // in the index
	group *group              // constant; lock follows merges
	quota *Quota
	draws []draw
	own   group // the group that it starts in

	pinned    bool // by Set
	forgotten bool // no longer in the limiter's index
	watched   bool // in the limiter's transient list; guarded by the limiter's mu

	waiting, inFlight int
	newest            *ticket // the open tickets, linked through older
	spare             *ticket // quoted and not admitted, or nil
	fewDraws          [3]draw // where draws starts out

	calls    meter
	lastCall instant
	reviewAt instant

	pause pause
	start slowStart
	ramp  ramp
	usage reserve.Calibration

	fewPools [2]pool // the first that are its alone
}

// newPool returns an unused pool. One that k has had is never used again, since
// tickets may still hold some of it.
func (k *key) newPool(l *Limit) *pool {
	for i := range k.fewPools {
		if p := &k.fewPools[i]; p.limit == nil && l.Scope == "" {
			return p
		}
	}
	return new(pool)
}

func (l *Limiter) newKey(name string) *key {
	k := &key{name: name, own: group{limiter: l}}
	k.group, k.draws = &k.own, k.fewDraws[:0]
	if f := l.fleet; f != nil {
		k.own.link = f.newLink()
	}
	return k
}

// A draw is a key's use of a pool. Keys that share a pool each have their own
// limit for it, and so their own rule.
type draw struct {
	pool  *pool
	limit *Limit
}

// review brings a key up to date. It is cheap to call often.
func (g *group) review(k *key) {
	if g.now >= k.reviewAt {
		k.review(g.now)
	}
	if g.link != nil {
		g.link.weigh(k, g.now)
	}
}

// review drops what has gone out of date.
func (k *key) review(now instant) {
	const cacheLife = 5 * time.Minute // the shortest among providers
	k.reviewAt = now.add(5 * time.Second)
	k.group.limiter.time.catchUp()
	if now.sub(k.lastCall) > cacheLife && k.inFlight == 0 {
		k.usage.ForgetCache()
		k.start.window = min(k.start.window, firstWindow)
	}
	k.draws = slices.DeleteFunc(k.draws, func(d draw) bool { return !d.pool.review(now) })
	k.reconsider()
}

// reconsider starts or ends the slow start, after a change to the key's pools.
func (k *key) reconsider() {
	informed := slices.ContainsFunc(k.draws, func(d draw) bool {
		return !d.limit.Private && (d.pool.finder == nil || d.pool.finder.engaged())
	})
	switch {
	case informed:
		k.start.window = 0
	case k.start.window == 0:
		k.start.window = firstWindow
	}
}

// gain gives the key a pool that it has learned of, and returns it. It returns
// nil if the key has too many.
func (k *key) gain(limit Limit, from origin, now instant) *pool {
	if len(k.draws) >= maxLimits {
		return nil
	}
	d := draw{k.newPool(&limit), k.group.limiter.intern(limit)}
	d.pool.origin = from
	d.pool.setLimit(d.limit, now)
	k.share(d.pool)
	k.draws = append(k.draws, d)
	return d.pool
}

// inherit starts a new pool off with what the key is known to have used: the
// calls in flight, and more if an old pool of the same name says so.
func (k *key) inherit(d draw, old []draw, now instant) {
	for t := range k.tickets {
		if t.move(d, now) {
			continue
		}
		t.holds = append(t.holds, hold{draw: d, amount: k.price(d, &t.estimate)})
		t.take(&t.holds[len(t.holds)-1], now)
	}
	for _, o := range old {
		if o.limit.Name == d.limit.Name && o.limit.Unit == d.limit.Unit && d.limit.Unit != InFlight {
			o.pool.Advance(int64(now))
			d.pool.Take(max(0, o.pool.Used-d.pool.Used))
		}
	}
}

// tickets yields the open tickets, oldest first.
func (k *key) tickets(yield func(*ticket) bool) {
	t := k.newest
	for t != nil && t.older != nil {
		t = t.older
	}
	for t != nil && yield(t) {
		t = t.newer
	}
}

// atRest reports whether forgetting the key would forgive nothing.
func (k *key) atRest(now instant) bool {
	k.review(now)
	return k.waiting == 0 && k.inFlight == 0 && now >= k.pause.until &&
		!slices.ContainsFunc(k.draws, func(d draw) bool { return !d.pool.atRest(now) })
}
