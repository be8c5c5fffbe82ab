package limiter

import (
	"fmt"
	"hash/maphash"
	"slices"
	"time"
)

// Set creates a key or changes its quota. What was used stays used, and waiters
// are planned again. Where keys disagree about a shared pool, the last Set wins.
func (l *Limiter) Set(key string, q Quota) error {
	kept := l.lastSet.Load()
	if kept == nil || !kept.equal(&q) {
		q.Limits = slices.Clone(q.Limits)
		kept = &q
		l.lastSet.Store(kept)
	}
	_, err := l.configure(key, kept, true)
	return err
}

// intern returns a copy of limit, which nobody may change.
func (l *Limiter) intern(limit Limit) *Limit {
	slot := &l.learned[maphash.Comparable(l.keys.seed, limit)%uint64(len(l.learned))]
	kept := slot.Load()
	if kept == nil || *kept != limit {
		kept = new(limit)
		slot.Store(kept)
	}
	return kept
}

// Remove lets the limiter forget a key once that loses nothing. Its waiters are
// still served, and the next [Request.Quota] for it takes effect.
func (l *Limiter) Remove(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if k := l.keys.get(name); k != nil {
		g := k.group.lock()
		k.pinned = false
		g.mu.Unlock()
		l.watch(k)
	}
}

func (l *Limiter) find(name string) *key {
	if k := l.keys.get(name); k != nil {
		return k
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.keys.get(name)
}

func (l *Limiter) allKeys() []*key {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.keys.all()
}

// enter returns the key of a request, with its group locked and up to date.
func (l *Limiter) enter(r *Request) (*key, *group, error) {
	k, source := l.find(r.Key), r.Quota
	for {
		if k != nil {
			g := k.group.lockNow()
			switch {
			case l.closed.Load():
				g.unlock()
				return nil, nil, &Refusal{Cause: ErrClosed, Key: r.Key}
			case !k.forgotten && (k.pinned || source == nil || source == k.quota):
				g.review(k)
				return k, g, nil
			}
			g.unlock()
		}
		if r.Quota == nil {
			return nil, nil, fmt.Errorf("limiter: key %q has no quota: call Set, or give Request.Quota", r.Key)
		}
		var err error
		if k, err = l.configure(r.Key, r.Quota, false); err != nil {
			return nil, nil, err
		}
		source = nil // another caller's quota may win the race; either will do
	}
}

// configure gives the named key the quota q. Only a pinned quota replaces a
// pinned one.
func (l *Limiter) configure(name string, q *Quota, pin bool) (*key, error) {
	if err := q.Validate(); err != nil {
		return nil, fmt.Errorf("limiter: key %q: %w", name, err)
	}
	l.mu.Lock()
	k := l.keys.get(name)
	isNew := k == nil
	if isNew {
		if !pin && !l.makeRoom() {
			l.mu.Unlock()
			return nil, &Refusal{Cause: ErrBusy, Key: name, Limit: limitKeys, RetryAfter: time.Second}
		}
		k = l.newKey(name)
	}
	g := k.group.lockNow()
	if pin || !k.pinned {
		k.pinned = pin
		g = l.join(g, q)
		l.apply(k, q, g)
		g.replan(k)
	}
	if isNew {
		l.keys.add(k)
	}
	if !k.pinned {
		l.watch(k)
	}
	l.mu.Unlock()
	g.unlock()
	return k, nil
}

// watch puts k in line for sweeping.
func (l *Limiter) watch(k *key) {
	if !k.watched {
		k.watched = true
		l.transient = append(l.transient, k)
	}
}

// makeRoom looks at a few keys, forgets those that it can, and reports whether
// there is room for another. Doing this as keys are created keeps memory flat
// without a timer.
func (l *Limiter) makeRoom() bool {
	const (
		visits = 4
		crowd  = 1024 // below this many, keys are kept for what they have learned
	)
	most := l.bounds.Load().keys
	for range min(visits, len(l.transient)) {
		k := l.transient[0]
		l.transient[0], l.transient = nil, l.transient[1:]
		crowded := len(l.transient) >= min(crowd, most/2)

		g := k.group.lockNow()
		k.watched = false
		switch {
		case k.pinned:
		case (crowded || g.now.sub(k.lastCall) > time.Hour) && k.atRest(g.now):
			k.forgotten = true
			l.keys.delete(k)
			l.release(k.draws)
		default:
			l.watch(k)
		}
		g.mu.Unlock()
	}
	return len(l.transient) < most
}
