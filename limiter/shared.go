package limiter

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter/internal/ledger"
	"github.com/llmthrottle/llmthrottle/limiter/store"
)

// shared is the part of a pool that concerns the store.
type shared struct {
	group *group
	id    string

	// What the store has yet to be told.
	dirty   bool
	changes []store.Change
	pending float64 // corrections
	rejoin  bool

	// What it said last.
	last   store.State
	lastAt instant // when the copy was last made good
	until  instant // when there will be room

	unsure func(now instant) // see reread

	leftAt    instant      // when the store last charged it, as far as an outage lets on
	before    *ledger.Pool // the copy as it was when the store failed
	told      float64      // what the next batch adds to a bucket, for the time since
	guess     float64      // what the other replicas may have used since, and not yet told
	guessedTo instant      // by when they will have told the store

	index int // in the last batch that named the pool
}

// share makes p, a pool of k, a copy of one in the store, if there is a store.
// Replicas of every release must arrive at the same ID.
func (k *key) share(p *pool) {
	if k.group.link == nil || p.origin == found {
		return
	}
	owner := fmt.Sprintf("key %q", k.name)
	if p.limit.Scope != "" {
		owner = fmt.Sprintf("scope %q", p.limit.Scope)
	}
	from := [...]string{configured: "configured", learned: "learned", rationed: "rationed"}[p.origin]
	id := fmt.Sprintf("%s %s %q %d %d", owner, from, p.limit.Name, p.Kind, p.limit.Per.Milliseconds())
	if p.shared == nil || p.shared.id != id {
		p.shared = &shared{group: k.group, id: id}
	}
}

// move gives the new pool of d what t holds of an earlier copy of the same pool in the
// store, and reports whether there was one.
func (t *ticket) move(d draw, now instant) bool {
	p := d.pool
	for i := range t.holds {
		if h := &t.holds[i]; p.shared != nil && h.pool.shared != nil && h.pool.shared.id == p.shared.id {
			h.pool.open -= h.amount
			h.draw, h.taken, h.mark = d, now, nil
			p.count(h.amount, now)
			p.Take(h.amount)
			return true
		}
	}
	return false
}

// remote reports whether the store has the last word on p.
func (p *pool) remote() bool { return p.shared != nil && p.extra == 0 }

// tellOf notes that t now holds delta more of p.
func (p *pool) tellOf(t *ticket, delta float64) {
	switch {
	case p.shared == nil || t.proposed:
	case p.extra != 0 && (p.Kind == ledger.Bucket || p.Kind == ledger.Slots): // see rejoin
	case t.alone:
		p.tell(t.stamp.Truncate(p.Span/ledger.Grains), delta) // so that an outage leaves few changes
	default:
		p.tell(t.stamp, delta)
	}
}

// tell notes that the store has to add amount to what it granted at taken. Even
// with no amount, the next batch names the pool.
func (p *pool) tell(taken time.Time, amount float64) {
	s := p.shared
	if p.Kind == ledger.Bucket {
		taken = time.Time{}
	}
	if p.Kind != ledger.Slots && amount != 0 {
		i, found := slices.BinarySearchFunc(s.changes, taken, func(c store.Change, t time.Time) int { return c.Taken.Compare(t) })
		if !found {
			s.changes = slices.Insert(s.changes, i, store.Change{Taken: taken})
		}
		s.changes[i].Amount += amount
	}
	for s.group.merged != nil {
		s.group = s.group.merged
	}
	ln := s.group.link
	ln.pressing = ln.pressing || amount >= 0 || p.Kind == ledger.Slots || p.Used-amount > p.Size/4
	if !s.dirty {
		s.dirty, ln.dirty = true, append(ln.dirty, p)
	}
}

// describe returns all that the store has to be told of p, and counts it told.
func (p *pool) describe(now instant) store.Pool {
	p.Advance(int64(now))
	s := p.shared
	u := store.Pool{
		ID: s.id, Kind: store.Kind(p.Kind), Size: p.Size, Rate: p.Rate, Span: p.Span, Guard: p.Guard,
		Held: p.open, Changes: s.changes, Correction: s.pending, Known: s.last, Rejoin: s.rejoin,
	}
	u.Known.Used = p.Used
	switch p.Kind {
	case ledger.Window:
		u.Ages = p.Ages()
	case ledger.Calendar:
		u.End = time.Unix(0, p.End)
	case ledger.Slots:
		if now.sub(s.lastAt) > lease {
			u.Known.Used = p.open // what others held is no longer known
		}
	}
	s.changes, s.pending, s.rejoin = nil, 0, false
	return u
}

// A shift is by how much a reply has moved the copy of a pool.
type shift struct{ used, spent float64 }

// restate brings the copy of a pool into line with the store's, which was told
// sent and has granted this replica own.
func (p *pool) restate(sent *store.Pool, state store.State, own float64, now instant) (shift shift) {
	s := p.shared
	used := state.Used + s.pending
	for _, c := range s.changes {
		used += c.Amount
	}
	if over := min(s.told, used-p.Size); over > 0 {
		// The others went on without this replica, and the provider refused what did not fit.
		p.tell(time.Time{}, -over)
		used -= over
	}
	s.told = 0
	p.Advance(int64(now))
	shift.used = max(used, 0) - p.Used
	p.Restate(max(used, 0))
	s.guess -= max(0, min(shift.used, s.guess))

	if s.lastAt != 0 {
		// More than the pool can hold is old news: from before a quiet spell, or a restart.
		others := min(max(0, state.Granted-s.last.Granted-own), p.Size+state.Used)
		shift.spent = others
		p.spent.add(others, now, time.Minute)
		if m := p.mirror; m != nil {
			m.recent.add(others, now)
			if m.window != nil {
				m.window.spent += others
			}
			if m.charge != nil {
				m.charge.others(p, others, now)
			}
			if delta := state.Corrected - s.last.Corrected - sent.Correction; math.Abs(delta) > 1e-3 {
				m.adopt(p, delta, now)
			}
		}
	}
	s.last, s.lastAt = state, now
	p.foreign = max(0, state.Held-sent.Held-own)
	if s.unsure != nil && p.mirror != nil {
		s.unsure(now)
	}
	s.unsure = nil
	return shift
}

// behind reports whether the store may know more of p than the copy does. A reading
// that disagrees with the copy is then no evidence yet, and goes to reread.
func (p *pool) behind(now instant) bool { return p.remote() && p.shared.lastAt != now }

// stale reports whether other replicas may have given back what the copy shows as used.
func (p *pool) stale(now instant) bool {
	return p.remote() && p.foreign > 0 && now.sub(p.shared.lastAt) > time.Second
}

// reread calls read when the store has next answered.
func (p *pool) reread(read func(now instant)) {
	p.shared.unsure = read
	p.tell(time.Time{}, 0)
}

// passOn tells the store of a correction.
func (p *pool) passOn(delta float64) {
	p.shared.pending += delta
	p.tell(time.Time{}, 0)
}
