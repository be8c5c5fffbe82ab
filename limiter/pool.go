package limiter

import (
	"cmp"
	"math"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter/internal/ledger"
)

const never = ledger.Never

// A pool is the ledger of one limit, and what has been learned about it.
type pool struct {
	ledger.Pool
	limit  *Limit
	origin origin

	reported   float64 // the Amount that readings give, or zero
	confirmed  instant // when they last gave it
	reportedTo instant // and when the latest call that they came with was sent
	margin     float64 // the room that every call leaves standing
	ceiling    float64 // the most that one call can cost

	open      float64 // held by calls in flight
	spent     meter
	paceAt    instant // when the next paced call may go
	evenUntil instant // until when all calls are paced
	latency   float64 // the mean seconds for which a call in flight is held

	mirror  *mirror // once there are readings
	finder  *finder // if the pool is found
	shared  *shared // if there is a store
	foreign float64 // held by the calls in flight of other replicas
	extra   float64 // the other replicas that each call also counts for, while the store is down
}

// An origin is how the limiter came to know of a pool.
type origin uint8

const (
	configured origin = iota // from a Quota
	learned                  // from readings, which it follows
	rationed                 // from readings, cut to a Share
	found                    // from refusals
)

// setLimit gives the pool a new limit. What was used stays used.
func (p *pool) setLimit(l *Limit, now instant) {
	p.Advance(int64(now))
	kind := ledger.Kind(l.Shape)
	if l.Unit == InFlight {
		kind = ledger.Slots
	}
	used, reshaped := p.Used, kind != p.Kind
	if reshaped {
		p.Pool, p.mirror = ledger.Pool{Kind: kind}, nil
	}
	p.limit = l
	p.resize(now)
	if reshaped {
		p.Advance(int64(now))
		p.Take(used)
	}
}

// amount is the limit as the provider enforces it, as far as is known.
func (p *pool) amount() float64 {
	if p.reported > 0 && (p.reported < p.limit.Amount || p.origin != configured) {
		return p.reported
	}
	return p.limit.Amount
}

// resize works out the ledger's Spec from the limit and the readings.
func (p *pool) resize(now instant) {
	p.Advance(int64(now))
	l := p.limit
	amount := p.amount() * cmp.Or(l.Share, 1)
	p.Size, p.Span, p.Guard, p.margin = amount, l.Per, l.Guard, 0
	switch p.Kind {
	case ledger.Bucket:
		p.Size = cmp.Or(l.Burst*amount/l.Amount, amount)
		p.Rate = amount / l.Per.Seconds()
		p.margin = l.Margin * p.Size
		if l.Unit == Requests {
			p.margin = math.Floor(p.margin)
		}
	case ledger.Calendar:
		_, p.End = p.calendar(now)
	}
	p.ceiling = max(amount, p.Size)
	switch {
	case p.mirror != nil:
		p.mirror.adjust(p)
	case l.Reported && l.Unit == Tokens && p.Kind != ledger.Bucket && p.confirmed == 0:
		p.margin = p.Size / 2
	}
}

// calendar returns the start and end of the pool's calendar period that holds now.
func (p *pool) calendar(now instant) (start, end int64) {
	t := time.Unix(0, int64(now)).In(cmp.Or(p.limit.Zone, time.UTC))
	if p.Span == day { // not always 24 hours
		y, m, d := t.Date()
		return time.Date(y, m, d, 0, 0, 0, 0, t.Location()).UnixNano(), time.Date(y, m, d+1, 0, 0, 0, 0, t.Location()).UnixNano()
	}
	_, offset := t.Zone()
	shift := time.Duration(offset) * time.Second
	start = t.Add(shift).Truncate(p.Span).Add(-shift).UnixNano()
	return start, start + int64(p.Span)
}

// review drops what readings have not confirmed for a while, so that one wrong
// header cannot close a key for good. It reports whether to keep the pool.
func (p *pool) review(now instant) bool {
	if p.finder != nil {
		return p.finder.current(now)
	}
	life := 5 * time.Minute
	if p.mirror == nil && p.origin == learned {
		life = 30 * time.Minute // only a refusal can confirm it
	}
	if p.confirmed != 0 && now.sub(p.confirmed) > life {
		if p.origin != configured {
			return false
		}
		p.reported, p.confirmed, p.mirror = 0, 0, nil
	}
	if p.mirror != nil {
		p.mirror.review(p, now)
	}
	p.resize(now)
	return true
}

// atRest reports whether the pool has nothing worth remembering. The next
// reading restores the little that is used of a learned one.
func (p *pool) atRest(now instant) bool {
	p.Advance(int64(now))
	return p.finder == nil && (p.Used == 0 || p.origin == learned && p.Used <= p.Size/10)
}

// A claim is the terms on which a call draws on pools.
type claim struct {
	budget float64 // the utilisation at which it stops
	paced  bool    // it is spread evenly through windows
	owed   bool    // its class has had less than its share
}

// need is the room that must be there before cost is taken.
func (p *pool) need(cost float64, c claim) float64 {
	return p.weigh(cost) + p.margin + (1-c.budget)*p.Size
}

func (p *pool) weigh(cost float64) float64 { return cost + cost*p.extra }

// wait returns how long until a call may take cost, which is zero if it may now.
func (p *pool) wait(cost float64, c claim, now instant) time.Duration {
	if p.finder != nil {
		return p.finder.wait(p, cost, c, now)
	}
	p.Advance(int64(now))
	need := p.need(cost, c)
	if p.Kind == ledger.Bucket && p.Fits(need) && now >= p.paceAt {
		return 0
	}
	return max(p.Wait(need), p.addedWait(cost, c, now))
}

// addedWait is the wait that a guard, pacing and readings add to the ledger's own.
func (p *pool) addedWait(cost float64, c claim, now instant) (wait time.Duration) {
	if p.Kind == ledger.Bucket {
		p.paceAt = min(p.paceAt, now.add(p.Wait(1)+p.Guard)) // the limit may have risen
	}
	if p.Kind == ledger.Bucket || p.paces(c, now) {
		wait = max(0, p.paceAt.sub(now))
	}
	if p.mirror != nil && p.mirror.window != nil {
		wait = max(wait, p.mirror.window.wait(p, cost, now))
	}
	return wait
}

// paces reports whether calls on these terms are spread through the pool's
// period. Nobody wants fifty calls spread through a day.
func (p *pool) paces(c claim, now instant) bool {
	if p.Kind != ledger.Window && p.Kind != ledger.Calendar || p.daily() {
		return false
	}
	return c.paced || p.limit.Margin > 0 && p.Used > (1-p.limit.Margin)*p.Size || now < p.evenUntil
}

// spread paces all calls for a while, since others are using the window too.
func (p *pool) spread(now instant) { p.evenUntil = now.add(3 * p.Span) }

// paceOf returns the time that cost takes up when it is paced.
func (p *pool) paceOf(cost float64, c claim) time.Duration {
	return seconds(cost / (c.budget * p.Size) * p.Span.Seconds())
}

func (p *pool) daily() bool { return p.limit.Per >= day }

// fraction returns the part of the pool that cost takes up. Periods shorter
// than a minute are scaled to one, so that fractions of any two pools compare.
func (p *pool) fraction(cost float64) float64 {
	switch {
	case p.Kind == ledger.Slots:
		return cost / p.Size * p.latency / 60
	case p.finder != nil:
		return cost / (p.Rate * 60)
	}
	return cost / p.amount() * min(1, p.limit.Per.Minutes())
}

// count records that the open holds have grown by delta.
func (p *pool) count(delta float64, now instant) {
	p.open += delta
	p.spent.add(delta, now, time.Minute)
	if f := p.finder; f != nil {
		f.spent += delta
		f.depth.follow(f.tally, now)
	}
}
