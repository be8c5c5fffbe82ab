package queue

import (
	"cmp"
	"iter"
	"slices"
)

// MinShare is the share of the served cost that a class with waiters is owed.
// It is above a tenth because a class is paid in arrears.
const MinShare = 0.11

// An Item is one waiting call. Its fields must not change while it is queued.
type Item[T any] struct {
	Value  T
	Policy *Policy
	Tenant string
	// Lane groups the items that need the same resources. Each lane has its own
	// head, so one that is blocked need not hold up the rest.
	Lane string
	// Cost is the item's expected cost, in any unit.
	Cost float64
	// Place orders a tenant's items. Lower goes first.
	Place uint64

	flow       *flow[T] // nil unless queued
	prev, next *Item[T]
	credit     float64 // its class's, before it was served
}

// Queued reports whether the item is in a queue.
func (it *Item[T]) Queued() bool { return it.flow != nil }

// A Queue orders waiting items. The zero value is empty and ready to use. It is
// not safe for concurrent use.
type Queue[T any] struct {
	classes []*class[T] // by Order
	len     int
	heads   []Head[T]
}

// A Head is an item that could go next.
type Head[T any] struct {
	*Item[T]
	// Owed means that the item's class has had less than its [MinShare], and
	// should be served even beyond its budget.
	Owed bool
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.len }

// Push adds an item.
func (q *Queue[T]) Push(it *Item[T]) {
	c := q.class(it.Policy.Class)
	if c == nil {
		c = newClass[T](it.Policy)
		q.classes = append(q.classes, c)
		slices.SortStableFunc(q.classes, func(a, b *class[T]) int { return cmp.Compare(a.order, b.order) })
	}
	c.push(it)
	q.len++
}

// Remove takes out a queued item that will not be served.
func (q *Queue[T]) Remove(it *Item[T]) {
	it.flow.tenant.class.remove(it)
	q.len--
}

// Serve takes out a queued item and charges cost to its tenant and class.
func (q *Queue[T]) Serve(it *Item[T], cost float64) {
	t := it.flow.tenant
	t.class.clock = max(t.class.clock, t.served)
	it.credit = t.class.credit
	q.charge(t, cost)
	q.Remove(it)
}

// Unserve takes back the charge for an item that was served at cost and has been
// pushed again. Of several items, the last to be served is the first to unserve.
func (q *Queue[T]) Unserve(it *Item[T], cost float64) {
	t := it.flow.tenant
	q.charge(t, -cost)
	t.class.credit = it.credit
}

// Correct adds delta to what a tenant was charged, once the true cost of a
// served item is known.
func (q *Queue[T]) Correct(class Class, tenant string, delta float64) {
	if c := q.class(class); c != nil && c.tenants[tenant] != nil {
		credit := c.credit
		if q.charge(c.tenants[tenant], delta); credit == 0 {
			c.credit = 0 // it had more than its share, so the estimate cost it nothing
		}
	}
}

func (q *Queue[T]) charge(t *tenant[T], cost float64) {
	t.charge(cost)
	for _, c := range q.classes {
		if c.len == 0 {
			continue
		}
		c.credit += MinShare * cost
		if c == t.class {
			c.credit -= cost
		}
		c.credit = max(c.credit, 0)
	}
}

// Heads returns the first item of each lane in each class, in the order that
// they should be offered capacity. The slice is valid until the next call.
func (q *Queue[T]) Heads() []Head[T] {
	clear(q.heads)
	q.heads = q.heads[:0]
	for _, c := range q.classes {
		first := len(q.heads)
		for _, l := range c.lanes {
			q.heads = append(q.heads, Head[T]{Item: l.flows[0].first})
		}
		heads := q.heads[first:]
		slices.SortFunc(heads, func(a, b Head[T]) int { return a.flow.compare(b.flow) })
		for i := range heads {
			heads[i].Owed = c.credit > 0 && c.credit >= heads[i].Cost
		}
	}
	slices.SortStableFunc(q.heads, func(a, b Head[T]) int { return rank(b.Owed) - rank(a.Owed) })
	return q.heads
}

func rank(b bool) int {
	if b {
		return 1
	}
	return 0
}

// Ahead returns the fraction of a class's waiting cost that would be served
// before a new item of the given tenant and cost.
func (q *Queue[T]) Ahead(class Class, tenant string, cost float64) float64 {
	c := q.class(class)
	if c == nil || c.len == 0 {
		return 0
	}
	if t := c.tenants[tenant]; t != nil && t.len == c.len {
		return 1 // it has the class to itself
	} else if t != nil && t.len > 0 {
		cost += t.backlog
	}
	return c.backlogs.shareUpTo(cost)
}

// All returns the items in no particular order. The queue must not change
// while it is being iterated.
func (q *Queue[T]) All() iter.Seq[*Item[T]] {
	return func(yield func(*Item[T]) bool) {
		for _, c := range q.classes {
			for _, l := range c.lanes {
				for _, f := range l.flows {
					for it := f.first; it != nil; it = it.next {
						if !yield(it) {
							return
						}
					}
				}
			}
		}
	}
}

func (q *Queue[T]) class(name Class) *class[T] {
	for _, c := range q.classes {
		if c.name == name {
			return c
		}
	}
	return nil
}
