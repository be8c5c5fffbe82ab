package planner

import (
	"math"
	"slices"
)

// A rank is what the classes of one Order ask of a pool.
type rank struct {
	order        int
	load, queued float64 // of their arrivals, and of their backlogs
}

func (p *pool) enrol(r rank) {
	i := slices.IndexFunc(p.ranks, func(other rank) bool { return other.order == r.order })
	if i < 0 {
		p.ranks = append(p.ranks, r)
		return
	}
	p.ranks[i].load += r.load
	p.ranks[i].queued += r.queued
}

// left returns the capacity that a load leaves to f's class.
func (d draw) left(f *flow, load float64) float64 {
	floor := min(load*floorShare/(1-floorShare), d.capacity()-load)
	return max(d.under(f.class.Budget).capacity()-load, floor, 0)
}

// turn returns the work in other backlogs that may be served before the end of f's,
// and the rate that other workloads leave for both. Classes that come after f's
// take no more than their floor, and f's own arrivals wait behind its backlog.
func (d draw) turn(f *flow) (ahead, rate float64) {
	var load, later float64
	for _, r := range d.ranks {
		switch {
		case r.order <= f.class.Order:
			ahead, load = ahead+r.queued, load+r.load
		case r.queued > 0:
			later = math.Inf(1)
		default:
			later += r.load
		}
	}
	rate = d.left(f, load-d.own)
	return ahead - d.queued, rate - min(later, floorShare*rate)
}

func (f *flow) backlogCalls() float64 { return whole(f.Backlog * f.calls) }

// backlog works out how f's Backlog drains, and the largest that its wait budget
// allows. It is nil if f has neither, or nothing limits it.
func (f *flow) backlog() *Backlog {
	budget := f.class.MaxWait
	if f.Backlog == 0 && budget == 0 || len(f.draws) == 0 {
		return nil
	}
	b := Backlog{Calls: f.backlogCalls(), Budget: Seconds(budget.Seconds())}
	largest := math.Inf(1)
	for _, d := range f.draws {
		ahead, rate := d.turn(f)
		if b.Calls > 0 {
			b.Drain = max(b.Drain, f.waits(d, d.drain(d.queued, d.left(f, 0))))
			b.Last = max(b.Last, f.waits(d, d.drain(ahead+d.queued, rate)))
			b.DrainWithArrivals = max(b.DrainWithArrivals, b.Last, f.waits(d, d.drain(ahead+d.queued, d.left(f, d.load))))
		}
		minutes := budget.Minutes()
		if d.daily() { // all of a day's allowance is there at its start
			minutes = (fits(minutes/day.Minutes()) + 1) * day.Minutes()
		}
		largest = min(largest, fits(max(rate*minutes-ahead, 0)/(d.cost*f.retries)))
	}
	if budget > 0 {
		b.Largest = largest
	}
	return &b
}

// drain returns how long p takes to serve work at so much a minute.
func (p *pool) drain(work, rate float64) Seconds {
	if rate <= p.capacity()*slack {
		return Never
	}
	minutes := work / rate
	if p.daily() {
		minutes = (whole(minutes/day.Minutes()) - 1) * day.Minutes()
	}
	return Seconds(minutes * 60)
}
