package limiter

import (
	"time"

	"github.com/llmthrottle/llmthrottle/limiter/internal/ledger"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// This file keeps a found pool at the size and rate that its finder has reached.

// restart takes the curve back to its start, for the end of the pause after c.
func (f *finder) restart(p *pool, c *clue) {
	f.resume, f.closed, f.curve.x, f.strain = c.resume, true, -1, strain{}
	switch {
	case !f.engaged():
	case p.Kind == ledger.Slots:
		p.Size = f.limit
	default:
		f.shape(p, c.cost, c.at)
		p.Used = p.Size - min(c.cost, p.Size) + p.Rate*c.resume.sub(c.at).Seconds()
	}
}

// refunds reports whether the pool holds output caps, which mostly come back.
func (p *pool) refunds() bool {
	r := &p.limit.Rule
	return p.limit.Unit == Tokens && r.Settles == reserve.SettleUsage && r.Holds != reserve.HoldPrompt && r.Holds != reserve.HoldExpected
}

// shape moves a found bucket to the point that the curve has reached.
//
// The provider's is close to empty, so this one holds only a second's worth, and
// a larger call goes as debt. But where a hold mostly comes back, there has to be
// room for the refund.
func (f *finder) shape(p *pool, cost float64, now instant) {
	p.Advance(int64(now))
	p.Rate = min(max(f.limit*f.curve.value(), f.floor), 1e15)
	if !p.refunds() {
		p.Size = max(p.Rate, 1)
		if f.closed && now >= f.resume {
			// What came back during the pause would go as a burst.
			p.Used, f.closed = max(p.Used, p.Size-cost-p.Rate*now.sub(f.resume).Seconds()), false
		}
		return
	}
	if now.sub(f.wantedAt) > longestGuess {
		f.wanted = 0 // or it would have asked again
	}
	room := p.Size - p.Used // a small call must not spill what a large one has saved
	p.Size = p.Rate/4 + max(2*cost, 2*f.wanted, f.depth.room())
	p.Used = max(0, p.Size-room)
}

// wait is [pool.wait] for a found pool.
func (f *finder) wait(p *pool, cost float64, c claim, now instant) time.Duration {
	if !f.engaged() {
		return 0
	}
	f.curve.advance(f.strain.end(now))
	if p.Kind == ledger.Slots {
		// One more call is a large step, so there is no cut, and growth starts at 0.
		p.Size = min(f.limit*max(1, f.curve.value()), 1e15)
	} else {
		f.shape(p, cost, now)
	}
	wait := p.Wait(p.need(cost, c))
	if wait == 0 {
		return 0
	}
	if f.active = now; cost >= f.wanted {
		f.wanted, f.wantedAt = cost, now
	}
	f.strain.begin(max(now, f.resume))
	// The curve moves on meanwhile, and the size with it: chasing that exactly never ends.
	return max(min(wait, seconds(f.curve.length()/8)), time.Millisecond)
}
