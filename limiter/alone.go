package limiter

import (
	"cmp"
	"slices"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter/internal/ledger"
)

// While the store is out, the replica is alone. Its copy of each pool is then the
// ledger, and each call counts once for every replica, as if the others were doing
// the same. Only a probe goes to the store, and no call waits for it.

// follow takes on the fleet's health, unless the store is about to answer.
func (ln *link) follow() {
	if !ln.busy {
		ln.ways = ln.fleet.ways.Load()
	}
}

func (ln *link) alone() bool { return ln.ways != 0 }

// weigh sets how many times each call counts in k's shared pools.
func (ln *link) weigh(k *key, now instant) {
	extra := float64(max(ln.ways-1, 0))
	for _, d := range k.draws {
		switch p := d.pool; {
		case p.shared == nil || p.extra == 0 && extra == 0:
		case extra == 0:
			p.rejoin(now)
		case p.extra == 0:
			p.leave(extra, now)
		default:
			p.dropPassed(now)
		}
	}
	if extra != 0 && len(ln.dirty) > 2*ln.swept {
		ln.sweep(now)
	}
}

// sweep lets go of the pools that have nothing left to tell, whose keys may be forgotten.
func (ln *link) sweep(now instant) {
	ln.dirty = slices.DeleteFunc(ln.dirty, func(p *pool) bool {
		if s := p.shared; p.extra != 0 {
			p.dropPassed(now)
			s.dirty = len(s.changes) > 0 || p.Kind == ledger.Slots
		}
		return !p.shared.dirty
	})
	ln.swept = len(ln.dirty)
}

// leave makes the copy of a pool the ledger.
func (p *pool) leave(extra float64, now instant) {
	p.extra, p.foreign = extra, 0
	s := p.shared
	s.leftAt, s.before, s.pending, s.unsure = now, p.Clone(), 0, nil
	if p.Kind == ledger.Slots {
		p.Used = p.open * (1 + extra)
	}
}

// refilled reports whether p is a bucket that has had time to refill in the outage.
func (p *pool) refilled(now instant) bool {
	return p.Kind == ledger.Bucket && now.sub(p.shared.leftAt).Seconds()*p.Rate >= p.Size
}

// unspent returns what to give back of a grant that no call has used, and that the store
// made some time ago. A frozen store makes it late, and the refund must outlast the outage.
func (p *pool) unspent(granted float64, ago time.Duration, now instant) float64 {
	if p.extra == 0 || ago > 0 && !p.refilled(now) {
		return granted
	}
	p.dropPassed(now)
	p.shared.leftAt = now
	return max(0, granted-ago.Seconds()*p.Rate)
}

// dropPassed forgets the changes that time has undone.
func (p *pool) dropPassed(now instant) {
	s := p.shared
	if p.refilled(now) {
		s.changes = nil // they are refunds
	}
	if p.Kind != ledger.Window && p.Kind != ledger.Calendar {
		return
	}
	began := now.add(-p.Span)
	if p.Kind == ledger.Calendar {
		start, _ := p.calendar(now)
		began = instant(start)
	}
	// Times are rounded down by up to a grain.
	oldest := s.group.link.fleet.storeTime(began.add(-p.Guard)).Truncate(p.Span / ledger.Grains)
	for len(s.changes) > 0 && s.changes[0].Taken.Before(oldest) {
		s.changes = s.changes[1:]
	}
}

// rejoin gives the store the last word again, and tells it this replica's own part of
// what the copy has counted. The others need a moment to tell theirs, and until then
// the copy's guess at them stands, or the first one back would take a burst.
func (p *pool) rejoin(now instant) {
	s, ways := p.shared, 1+p.extra
	before := cmp.Or(s.before, new(ledger.Pool))
	p.extra, s.before = 0, nil
	if p.Kind == ledger.Slots {
		if s.rejoin = true; p.open > 0 {
			s.lastAt = now
			p.tell(time.Time{}, 0)
		}
		return
	}
	before.Spec = p.Spec
	before.Advance(int64(now))
	p.Advance(int64(now))
	own := (p.Used - before.Used) / ways
	s.guess, s.guessedTo = max(0, own*(ways-1)), now.add(min(3*probeEvery, p.Span))
	if p.dropPassed(now); p.Kind == ledger.Bucket {
		s.told = own
		p.tell(time.Time{}, own)
	}
	p.Pool = *before
	p.Restate(max(0, p.Used+own))
}
