package llmthrottle

import (
	"cmp"
	"slices"
	"sync"

	"github.com/llmthrottle/llmthrottle/internal/stats"
	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/providers"
	"github.com/llmthrottle/llmthrottle/queue"
	"github.com/llmthrottle/llmthrottle/retry"
)

// settings are a checked Config and what follows from it. They never change.
type settings struct {
	Config
	catalog *providers.Catalog
	entries map[string]*providers.Entry // by key
	classes map[Class]queue.Policy
	// spills measure, by key, the dedicated throughput that the limiter does not
	// keep because calls may overflow it.
	spills map[string]*stats.Meter
}

// Reconfigure replaces the config while calls go on. What was used stays used, and
// waiting calls are planned again. If cfg has a mistake, the old config stays.
//
// An entry is the same as long as its key is: see [Quota.Name]. Calls that now match
// another key move to it, and it starts with nothing used.
func (t *Throttle) Reconfigure(cfg Config) error {
	t.reconfigure.Lock()
	defer t.reconfigure.Unlock()
	if t.driver.Open.Err() != nil {
		return ErrClosed
	}
	old := t.settings.Load()
	s, err := t.prepare(cfg, old)
	if err != nil {
		return err
	}
	if err := t.install(s); err != nil {
		return err
	}
	for key := range old.entries {
		if s.entries[key] == nil {
			t.limiter.Remove(key)
		}
	}
	t.waiters.review(s)
	return nil
}

// prepare checks cfg, and carries over from old what a swap must not reset.
func (t *Throttle) prepare(cfg Config, old *settings) (*settings, error) {
	cfg, catalog, err := cfg.validate()
	if err != nil {
		return nil, err
	}
	s := &settings{
		Config: cfg, catalog: catalog,
		entries: map[string]*providers.Entry{}, classes: map[Class]queue.Policy{}, spills: map[string]*stats.Meter{},
	}
	if a, b := old.Retry.Budget, s.Retry.Budget; a != nil && a.PerSecond == b.PerSecond && a.Burst == b.Burst && a.PerSuccess == b.PerSuccess {
		s.Retry.Budget = a
	}
	if s.Retry.Jitter == nil && t.seed != 0 {
		s.Retry.Jitter = retry.Seeded(t.seed)
	}
	for _, p := range slices.Concat(queue.Policies(), cfg.Classes) {
		s.classes[p.Class] = p
	}
	for _, e := range catalog.Entries() {
		s.entries[e.Key] = e
		if d := e.Dedicated; d != nil && !slices.ContainsFunc(e.Limits.Limits, func(l limiter.Limit) bool { return l.Name == d.Name }) {
			s.spills[e.Key] = cmp.Or(old.spills[e.Key], new(stats.Meter))
		}
	}
	return s, nil
}

// install puts s in force. The limiter accepts whatever prepare has.
func (t *Throttle) install(s *settings) error {
	q := s.Queue
	if err := cmp.Or(t.limiter.SetBounds(q.MaxWaiters, q.MaxBytes, q.MaxKeys), t.limiter.SetClasses(s.Classes)); err != nil {
		return err
	}
	for _, e := range s.catalog.Entries() {
		if err := t.limiter.Set(e.Key, e.Limits); err != nil {
			return err
		}
	}
	t.settings.Store(s)
	return nil
}

// waiters are the calls that are in a queue, each with the function that withdraws it.
type waiters struct {
	mu    sync.Mutex
	calls map[*call]func()
}

// review withdraws the calls that s would not have wait where they are. They ask again.
func (w *waiters) review(s *settings) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for c, withdraw := range w.calls {
		if c.misplaced(s) {
			withdraw()
		}
	}
}

// Waiting implements [attempt.Party].
func (c *call) Waiting(withdraw func()) (done func()) {
	w := &c.t.waiters
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.calls == nil {
		w.calls = map[*call]func(){}
	}
	if w.calls[c] = withdraw; c.misplaced(c.t.settings.Load()) {
		withdraw()
	}
	return func() {
		w.mu.Lock()
		if delete(w.calls, c); len(w.calls) == 0 {
			w.calls = nil // a map never shrinks
		}
		w.mu.Unlock()
		if s := c.t.settings.Load(); c.behind(s) {
			c.allow(c.party.match(s).fallbacks)
		}
	}
}

// behind reports whether the call has yet to take s into account. One that has fallen
// back never does.
func (c *call) behind(s *settings) bool { return s != c.settings && !c.fellBack() }

func (c *call) misplaced(s *settings) bool {
	return c.behind(s) && (s.ObserveOnly || c.party.match(s).key != c.Request.Key)
}

// refresh brings a call that is about to ask for admission under the current settings.
func (c *call) refresh() {
	if s := c.t.settings.Load(); c.behind(s) {
		to := c.party.match(s)
		c.settings = s
		c.aim(&to)
	}
}
