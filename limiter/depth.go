package limiter

// A depth is the size of a provider's bucket, which a finder needs where output
// caps are held and then refunded.
//
// A few such holds fill the bucket. During a pause they all come back, and what
// does not fit is lost, so the next refusal no longer shows what was regained
// since the last. It shows what was regained since the bucket was full, and its size.
type depth struct {
	size    float64
	trough  tally // when the least was spent, since the last refusal
	spilled bool  // the bucket overflowed between the last two refusals
}

// follow records the finder's tally, after a refund.
func (d *depth) follow(t tally, now instant) {
	if t.spent < d.trough.spent {
		d.trough, d.trough.at = t, now
	}
}

// overflowed reports whether refunds have filled the bucket since the refusal at
// last. If so, it returns the tally at which the bucket would have been empty then.
func (d *depth) overflowed(last tally, cost float64) (tally, bool) {
	empty := d.trough
	empty.spent += d.size
	return empty, d.size > 2*cost && last.spent-d.trough.spent > 0.7*d.size
}

// sound records that a refusal found open held by calls in flight. That can be more
// than the size, since the refill pays for holds too, so the least of them counts.
func (d *depth) sound(open float64) {
	const growth = 1.1
	if d.size *= growth; d.size < 1 || open < d.size {
		d.size = open
	}
}

// room is what a found bucket has to keep of the refunds that come during a pause.
func (d *depth) room() float64 {
	if d.spilled {
		return d.size
	}
	return 0
}
