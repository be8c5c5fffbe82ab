// Package ledger is the arithmetic of one pool. It has no locks, no clock and
// no policy. Times are Unix nanoseconds, and a time earlier than one that a
// pool has already seen is read as that one.
package ledger

import (
	"math"
	"slices"
	"time"
)

// Never is the wait for something that time alone does not bring.
const Never = time.Duration(math.MaxInt64 / 4)

// A Kind is the way in which what was used comes back.
type Kind uint8

// The kinds.
const (
	Bucket   Kind = iota // at Rate
	Window               // Span after it was taken
	Calendar             // Guard after the period ends
	Slots                // when it is given back
)

// A Spec is the size and shape of a pool.
type Spec struct {
	Kind Kind
	Size float64
	// Rate is what a Bucket regains in a second.
	Rate float64
	// Span is the length of a Window or Calendar period.
	Span time.Duration
	// Guard lengthens a Window. In a Calendar, what is taken within Guard of the
	// end of a period also counts in the next.
	Guard time.Duration
	// End is when the current Calendar period ends. Later ones last Span.
	End int64
}

// A Pool is a Spec and what has been used of it. The Spec may be changed at any
// time, except for its Kind.
type Pool struct {
	Spec
	Used float64 // never negative; above Size, the pool is in debt
	at   int64
	log  []entry // of a Window or Calendar, oldest first; sums to Used
}

// An entry is what was taken from first to last.
type entry struct {
	first, last, expires int64
	amount               float64
}

// Grains is the most entries that a Window keeps for one Span. Calls closer
// together than that share an entry, which expires with the last of them.
const Grains = 256

// Advance returns to the pool what time has given back.
func (p *Pool) Advance(now int64) {
	if now > p.at {
		p.advance(now)
	}
}

func (p *Pool) advance(now int64) {
	if p.Kind == Bucket {
		if p.Used -= float64(now-p.at) * 1e-9 * p.Rate; p.Used < 0 {
			p.Used = 0
		}
	} else if len(p.log) > 0 && p.log[0].expires <= now {
		p.expire(now)
	}
	p.at = now
}

func (p *Pool) expire(now int64) {
	for len(p.log) > 0 && p.log[0].expires <= now {
		p.Used -= p.log[0].amount
		p.log = p.log[1:]
	}
	if len(p.log) == 0 || p.Used < 0 {
		p.Used = 0
	}
}

// Slack is the share of Size by which a pool may be overdrawn, to forgive rounding.
const Slack = 1e-12

// Fits reports whether the pool has room for need. A need beyond Size is met by
// a whole pool.
func (p *Pool) Fits(need float64) bool { return p.Excess(need) <= 0 }

// Excess returns how much has to come back before need fits.
func (p *Pool) Excess(need float64) float64 {
	if need > p.Size {
		need = p.Size
	}
	return p.Used + need - p.Size - p.Size*Slack
}

// Wait returns how long after the last Advance the pool will fit need.
func (p *Pool) Wait(need float64) time.Duration { return p.Regain(p.Excess(need)) }

// Regain returns how long after the last Advance amount will have come back,
// if whatever comes back is used again at once.
func (p *Pool) Regain(amount float64) time.Duration {
	switch {
	case amount <= 0:
		return 0
	case p.Kind == Slots:
		return Never
	case p.Kind == Bucket:
		return span(math.Ceil(amount / p.Rate * 1e9))
	}
	// Each round of the log gives back all that is used, and all that is free.
	whole := max(p.Size, p.Used)
	rounds := math.Ceil(amount/whole) - 1
	amount -= rounds * whole
	expires := p.expiry(p.at)
	for _, e := range p.log {
		if amount -= e.amount; amount <= 0 {
			expires = e.expires
			break
		}
	}
	return span(float64(expires-p.at) + rounds*float64(p.Span))
}

func span(ns float64) time.Duration { return time.Duration(min(ns, float64(Never))) }

// Take uses amount at the time of the last Advance, whether it fits or not.
func (p *Pool) Take(amount float64) {
	p.Used += amount
	if p.Kind == Window || p.Kind == Calendar {
		p.record(amount)
	}
}

func (p *Pool) record(amount float64) {
	expires := p.expiry(p.at)
	if n := len(p.log); n > 0 {
		e := &p.log[n-1]
		if expires <= e.expires || p.Kind == Window && p.at-e.first < int64(p.Span/Grains) {
			e.last, e.expires = p.at, max(e.expires, expires)
			e.amount += amount
			return
		}
	}
	p.log = append(p.log, entry{p.at, p.at, expires, amount})
}

// expiry is when a Window or Calendar gets back what is taken at the given time. A
// Calendar counts any earlier time in its current period.
func (p *Pool) expiry(taken int64) int64 {
	span, guard := int64(p.Span), int64(p.Guard)
	if p.Kind == Window {
		return taken + span + guard
	}
	end := p.End
	if late := taken + guard - end; late >= 0 {
		end += (late/span + 1) * span
	}
	return end + guard
}

// Amend adds delta to what was taken at the given time, which may be nothing. A
// refund to a window that has passed is dropped, and a further charge goes to the
// current one.
func (p *Pool) Amend(taken int64, delta float64) {
	if p.Kind == Window || p.Kind == Calendar {
		i, live := slices.BinarySearchFunc(p.log, taken, entry.compare)
		switch {
		case delta <= 0 && !live && p.passed(taken):
			return
		case delta <= 0:
			delta = -p.cut(i, -delta) // a log that was lost and restored has it in later entries
		case live:
			p.log[i].amount += delta
		case taken == 0 || taken >= p.at || p.expiry(taken) <= p.at || i < len(p.log) && p.expiry(taken) > p.log[i].expires:
			p.record(delta)
		default:
			p.log = slices.Insert(p.log, i, entry{taken, taken, p.expiry(taken), delta})
		}
	}
	if p.Used += delta; p.Used < 0 {
		p.Used = 0
	}
}

// passed reports whether the window or period of the given time is over.
func (p *Pool) passed(taken int64) bool {
	if p.Kind == Window {
		return p.expiry(taken) <= p.at
	}
	return taken < p.expiry(p.at)-int64(p.Guard+p.Span)
}

// cut removes up to amount from the entries from i on, and returns how much.
func (p *Pool) cut(i int, amount float64) float64 {
	left := amount
	for ; i < len(p.log) && left > 0; i++ {
		part := min(left, p.log[i].amount)
		p.log[i].amount -= part
		left -= part
	}
	return amount - left
}

// Restate makes Used the given amount. In a window, what is added counts as taken
// now, and what is removed comes from the oldest entries.
func (p *Pool) Restate(used float64) {
	if used > p.Used {
		p.Take(used - p.Used)
		return
	}
	p.cut(0, p.Used-used)
	p.Used = used
}

// Ages returns how much of Used a Window took in each sixteenth of its Span, the
// latest first.
func (p *Pool) Ages() (parts [16]float64) {
	for _, e := range p.log {
		parts[min((p.at-e.last)*int64(len(parts))/int64(p.Span), int64(len(parts)-1))] += e.amount
	}
	return parts
}

// Clone returns a copy of p that shares nothing with it.
func (p *Pool) Clone() *Pool {
	c := *p
	c.log = slices.Clone(p.log)
	return &c
}

func (e entry) compare(t int64) int {
	switch {
	case e.last < t:
		return -1
	case e.first > t:
		return +1
	}
	return 0
}
