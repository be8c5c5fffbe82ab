package limiter

import (
	"slices"

	"github.com/llmthrottle/llmthrottle/queue"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// A backlog sums the waiters of one key and class. It keeps estimates and not
// prices, which change as the key learns.
type backlog struct {
	key    *key
	policy *queue.Policy
	calls  int
	bytes  int64
	sum    reserve.Estimate // with the flags of the latest waiter
}

func (ln *line) count(w *waiter) {
	i := slices.IndexFunc(ln.backlogs, func(b *backlog) bool {
		return b.key == w.key && b.policy.Class == w.item.Policy.Class
	})
	if i < 0 {
		i = len(ln.backlogs)
		ln.backlogs = append(ln.backlogs, &backlog{key: w.key, policy: w.item.Policy})
	}
	b, e := ln.backlogs[i], &w.estimate
	b.sum.Uncapped, b.sum.Cacheable, b.sum.TopUp = e.Uncapped, e.Cacheable, e.TopUp
	b.add(w, +1)
	w.backlog = b
}

func (ln *line) discount(w *waiter) {
	if w.backlog.add(w, -1); w.backlog.calls == 0 {
		ln.backlogs = slices.DeleteFunc(ln.backlogs, func(b *backlog) bool { return b == w.backlog })
	}
}

func (b *backlog) add(w *waiter, sign int64) {
	e := &w.estimate
	b.calls += int(sign)
	b.bytes += sign * w.bytes
	b.sum.Input += sign * e.Input
	b.sum.Text += sign * e.Text
	b.sum.Media += sign * e.Media
	b.sum.CacheRead += sign * e.CacheRead
	b.sum.MaxOutput += sign * e.MaxOutput
}

// cost returns what the waiters are expected to spend from p, in the end.
func (b *backlog) cost(p *pool) float64 {
	for _, d := range b.key.draws {
		if d.pool == p && d.limit.Unit != Tokens {
			return float64(b.calls)
		}
		if d.pool == p {
			n, mean := int64(b.calls), b.sum
			mean.Input /= n
			mean.Text /= n
			mean.Media /= n
			mean.CacheRead /= n
			mean.MaxOutput /= n
			return float64(n) * b.key.expect(d, &mean)
		}
	}
	return 0
}
