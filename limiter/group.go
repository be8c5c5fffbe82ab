package limiter

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/queue"
)

// A group is the keys that share pools, directly or through one another. Its mu
// guards its own fields and those of its keys, pools, tickets and waiters.
type group struct {
	limiter *Limiter

	mu     sync.Mutex
	merged *group  // the group that took this one over; written under the limiter's mu too
	now    instant // the latest time that anyone has brought

	places      uint64  // the last place given out
	interactive instant // when an interactive call last arrived
	line        *line   // nil while nobody waits
	link        *link   // nil unless the limiter is in a fleet
	answered    []*waiter
}

// A line is the part of a group that exists only while calls wait.
type line struct {
	queue.Queue[*waiter]
	backlogs []*backlog
	blocked  []block // scratch for dispatch
	alarm    alarm
}

// lock locks the group that now stands for g, and returns it.
func (g *group) lock() *group {
	for {
		g.mu.Lock()
		next := g.merged
		if next == nil {
			return g
		}
		g.mu.Unlock()
		g = next
	}
}

// lockNow is lock, and also brings the group's time up to date.
func (g *group) lockNow() *group {
	now := g.limiter.time.now()
	g = g.lock()
	g.now = max(g.now, now)
	return g
}

// tick brings the time of a locked group up to date.
func (g *group) tick() { g.now = max(g.now, g.limiter.time.now()) }

// unlock unlocks g, and then tells the waiters that were answered meanwhile.
func (g *group) unlock() {
	answered := g.answered
	if answered == nil {
		g.mu.Unlock()
		return
	}
	g.answered = nil
	g.mu.Unlock()
	for _, w := range answered {
		w.done(w.reservation, w.err)
	}
}

// absorb takes over from other. Both are locked.
func (g *group) absorb(other *group) {
	other.merged = g
	g.now = max(g.now, other.now)
	g.places = max(g.places, other.places)
	g.interactive = max(g.interactive, other.interactive)
	g.answered, other.answered = append(g.answered, other.answered...), nil
	if g.link != nil {
		g.link.absorb(other.link)
	}
	g.requeue(other)
}

// requeue moves the waiters of from, which may be g, into g's line under the
// current policies.
func (g *group) requeue(from *group) {
	waiters := from.waiters()
	from.dropLine()
	for _, w := range waiters {
		w.item.Policy = cmp.Or(g.limiter.policy(w.item.Policy.Class), w.item.Policy)
		g.push(w)
	}
	g.dispatch()
}

// waiters returns the waiters in order of arrival.
func (g *group) waiters() []*waiter {
	if g.line == nil {
		return nil
	}
	all := make([]*waiter, 0, g.line.Len())
	for it := range g.line.All() {
		all = append(all, it.Value)
	}
	slices.SortFunc(all, func(a, b *waiter) int { return cmp.Compare(a.item.Place, b.item.Place) })
	return all
}

func (g *group) dropLine() {
	if g.line != nil {
		g.line.alarm.stop()
	}
	g.line = nil
}

// An alarm dispatches its group when it goes off.
type alarm struct {
	timer clock.Timer
	due   instant // zero unless it is set
}

// set makes sure that the alarm goes off within d. Going off early is harmless,
// so it is only ever brought forward.
func (a *alarm) set(g *group, d time.Duration) {
	// Timers stand still while the machine sleeps, and what was learned lapses.
	d = min(d, time.Minute)
	due := g.now.add(d)
	switch {
	case a.due != 0 && a.due <= due:
		return
	case a.timer != nil:
		a.timer.Reset(d)
	default:
		a.timer = g.limiter.clock.AfterFunc(d, func() {
			g := g.lock()
			g.limiter.time.reach(a.due)
			g.tick()
			a.due = 0
			g.dispatch()
			g.unlock()
		})
	}
	a.due = due
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}
