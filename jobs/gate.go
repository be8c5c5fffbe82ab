package jobs

import (
	"context"
	"sync"
	"time"

	"github.com/llmthrottle/llmthrottle/clock"
)

const (
	// lookahead is how many jobs are kept waiting, so that the quota is never idle.
	lookahead = 16
	// Where that makes a long wait, fewer are kept: their leases are running.
	longWait, leastLookahead = 2 * time.Second, 2
	// Where jobs are slow to make their first call, more are: one more for each
	// growthStep of time. A burst of admissions says nothing of the rate that will last.
	slowPreparation, growthStep = time.Millisecond, 10 * time.Millisecond
	// Pulls are spaced out while the provider fails, twice as far for each failure.
	shortestGap, longestGap = 50 * time.Millisecond, 30 * time.Second
	// Jobs are numbered off in rounds as they are sent. If a whole round fails, the fault
	// is not theirs. The order of their answers would mislead, as a rejection is quick.
	roundSize = 32
	// Until a first call is served, pulls beyond the lookahead are this far apart, so
	// that a wrong key comes to light before the quota's whole burst is spent on it.
	openingGap = 10 * time.Millisecond
)

// A gate decides when the next job may be pulled.
type gate struct {
	clock     clock.Clock
	maxActive int
	changed   chan struct{} // wakes the puller

	mu sync.Mutex
	load
	window   int         // bounds the jobs that are held
	grown    time.Time   // up to when the window has had its growth
	sent     int         // jobs that have made a call
	proven   bool        // a call has been served
	failures map[int]int // by round, since a call was last served
	gap      time.Duration
	lastPull time.Time
}

// A load counts jobs.
type load struct {
	active    int
	held      int // those that are Waiting, or are done but for Finish
	preparing int // those of the held that have yet to make a call
}

func newGate(c clock.Clock, maxActive int) *gate {
	return &gate{clock: c, maxActive: maxActive, changed: make(chan struct{}, 1), window: lookahead, failures: map[int]int{}}
}

// wait returns when there is room for another job, or ctx has ended.
func (g *gate) wait(ctx context.Context) error {
	for ctx.Err() == nil {
		switch room, early := g.try(); {
		case !room:
			g.sleep(ctx)
		case early > 0:
			timer := g.clock.AfterFunc(early, g.wake)
			g.sleep(ctx)
			timer.Stop()
		default:
			return nil
		}
	}
	return ctx.Err()
}

// try reports whether there is room, and if so how long it is until a pull is due.
func (g *gate) try() (room bool, early time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	gap := g.gap
	if !g.proven && g.active >= lookahead {
		gap = max(gap, openingGap)
	}
	if room = g.room(); room && gap > 0 {
		now := g.clock.Now()
		if early = g.lastPull.Add(gap).Sub(now); early <= 0 {
			g.lastPull = now
		}
	}
	return room, early
}

func (g *gate) room() bool { return g.active < g.maxActive && g.held < g.window }

func (g *gate) sleep(ctx context.Context) {
	select {
	case <-g.changed:
	case <-ctx.Done():
	}
}

func (g *gate) wake() {
	select {
	case g.changed <- struct{}{}:
	default:
	}
}

func (g *gate) update(change func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if change(); g.room() {
		g.wake()
	}
}

// move replaces what one job adds to the load.
func (g *gate) move(from, to load) {
	g.update(func() {
		g.active += to.active - from.active
		g.held += to.held - from.held
		g.preparing += to.preparing - from.preparing
	})
}

// queued notes how long a job took to make its first call, and how long that must wait.
// The queue need only outlast the preparation of the job that will take its place.
func (g *gate) queued(prepared, wait time.Duration) {
	if wait > prepared+longWait {
		g.update(func() { g.window = max(g.window-1, leastLookahead) })
	}
}

// admitted notes how long a job took to make its first call, and how long that waited.
// It returns the job's round.
func (g *gate) admitted(prepared, waited time.Duration) (round int) {
	g.update(func() {
		round = g.sent / roundSize
		g.sent++
		if g.window < lookahead && waited < longWait/2 {
			g.window++
		} else if prepared >= slowPreparation && waited < prepared/4 {
			g.grow(prepared)
		}
	})
	return round
}

// grow widens a window that is mostly taken up by jobs which take so long to prepare.
func (g *gate) grow(prepared time.Duration) {
	now := g.clock.Now()
	if since := now.Add(-prepared); g.grown.Before(since) {
		g.grown = since
	}
	if 2*g.preparing > g.window && g.grown.Before(now) {
		g.window++
		g.grown = g.grown.Add(growthStep)
	}
}

// failed notes a call that was sent in vain, and whether the next would surely fare no
// better. Without the gap, an outage or a wrong key would fail every job in the source.
func (g *gate) failed(round int, shared bool) {
	g.update(func() {
		if g.gap == 0 && !shared {
			if g.failures[round]++; g.failures[round] < roundSize {
				return
			}
		}
		g.gap = min(max(2*g.gap, shortestGap), longestGap)
	})
}

// spared notes a job that is done with no call. It has put nothing at risk, so the
// next pull need not keep the gap.
func (g *gate) spared() { g.update(func() { g.lastPull = time.Time{} }) }

// served notes a call that has had its answer.
func (g *gate) served() {
	g.update(func() {
		g.proven, g.gap = true, 0
		clear(g.failures)
	})
}
