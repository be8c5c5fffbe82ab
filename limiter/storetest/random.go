package storetest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/limiter/store"
)

const ms = time.Millisecond

// A replayClock shows the time at which the store under test applied a batch.
type replayClock struct {
	clock.System
	now time.Time
}

func (c *replayClock) Now() time.Time { return c.now }

// compare sends random batches to s, and then to the reference at the time that s
// gave. All periods are a few milliseconds, so that everything gets to expire.
func compare(t *testing.T, s limiter.Store, seed uint64) {
	const replicas, batches = 4, 600
	tested := newSession(t, s)
	replay := &replayClock{now: time.Now()}
	reference := &session{T: t, store: &store.Memory{Clock: replay}, base: tested.base, lease: tested.lease}
	var got, want []*watcher
	for n := range uint64(replicas) {
		got, want = append(got, tested.watch(n+1)), append(want, reference.watch(n+1))
	}

	g := newGenerator(tested, seed)
	for i := range batches {
		if g.IntN(20) == 0 {
			time.Sleep(time.Duration(g.IntN(12)) * ms)
		}
		b := g.next(1 + g.Uint64N(replicas))
		r := tested.send(b)
		if g.IntN(10) == 0 {
			r = tested.send(b)
		}
		replay.now = r.Time
		if want := reference.send(b); !alike(r, want) {
			t.Fatalf("batch %d: %+v\n got %+v\nwant %+v", i, b, r, want)
		}
		g.observe(b, r)
	}
	for n := range got {
		if got, want := got[n].drain(), want[n].drain(); !slices.Equal(got, want) {
			t.Errorf("replica %d was woken on streams\n got %v\nwant %v", n+1, got, want)
		}
	}
}

// alike forgives only rounding.
func alike(a, b *store.Reply) bool {
	return a.Replicas == b.Replicas && slices.Equal(a.Paused, b.Paused) &&
		slices.EqualFunc(a.Pools, b.Pools, func(p, q store.State) bool {
			return math.Abs(p.Used-q.Used) < 1e-6 && p.Held == q.Held && p.Granted == q.Granted && p.Corrected == q.Corrected
		}) &&
		slices.EqualFunc(a.Answers, b.Answers, func(x, y store.Answer) bool {
			return x.Granted == y.Granted && x.Lacks == y.Lacks && (x.Wait-y.Wait).Abs() <= time.Microsecond
		})
}

// A generator makes batches that refer to what earlier ones were told.
type generator struct {
	*rand.Rand
	session *session
	pools   []store.Pool
	known   map[string]store.State
	times   []time.Time // of the replies so far
}

func newGenerator(s *session, seed uint64) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), session: s, known: make(map[string]store.State)}
	s.lease = time.Duration(3*(1+g.IntN(10))) * ms
	g.times = []time.Time{s.send(s.batch(99, nil)).Time}
	for i := range 6 {
		p := store.Pool{ID: s.name(fmt.Sprint("pool", i)), Kind: store.Kind(i % 4), Size: g.amount(400) + 20}
		switch span := time.Duration(2+g.IntN(60)) * ms; p.Kind {
		case store.Bucket:
			p.Rate = p.Size / span.Seconds() * (1 + g.Float64())
		case store.Window, store.Calendar:
			p.Span, p.Guard, p.End = span, time.Duration(g.IntN(2))*ms, g.times[0].Add(span)
		}
		g.pools = append(g.pools, p)
	}
	return g
}

func (g *generator) amount(most int) float64 { return float64(g.IntN(most + 1)) }

// earlier returns the time of a recent reply, or zero.
func (g *generator) earlier() time.Time {
	if g.IntN(3) == 0 {
		return time.Time{}
	}
	return g.times[max(0, len(g.times)-1-g.IntN(30))]
}

func (g *generator) next(replica uint64) *store.Batch {
	b := g.session.batch(replica, nil)
	b.Stream = 1 + g.Uint64N(1000)
	b.Keys = append(b.Keys, store.Key{ID: g.session.name("other")})
	if g.IntN(50) == 0 {
		b.Keys[g.IntN(2)].Pause = time.Duration(g.IntN(5)) * ms
	}
	for _, i := range g.Perm(len(g.pools))[:g.IntN(4)] {
		b.Pools = append(b.Pools, g.pool(&g.pools[i]))
	}
	for range g.IntN(5) {
		a := store.Ask{Key: g.IntN(2), Rank: g.IntN(2), Since: g.earlier(), Once: g.IntN(5) == 0}
		for _, i := range g.Perm(len(b.Pools))[:g.IntN(len(b.Pools)+1)] {
			amount := g.amount([]int{2, 30, 30, 500}[g.IntN(4)])
			a.Draws = append(a.Draws, store.Draw{Pool: i, Amount: amount, Need: amount + g.amount(1)*g.amount(20)})
		}
		b.Asks = append(b.Asks, a)
	}
	return b
}

func (g *generator) pool(spec *store.Pool) store.Pool {
	if g.IntN(100) == 0 {
		spec.Size = g.amount(400) + 20
	}
	p := *spec
	p.Known, p.Rejoin = g.known[p.ID], g.IntN(30) == 0
	p.Known.Used = g.amount(200)
	switch g.IntN(40) {
	case 0:
		p.Known.Granted += 100
	case 1:
		p.Known.Corrected++
	}
	if p.Held = g.amount(1) * g.amount(100); p.Kind == store.Slots {
		return p
	}
	if p.Kind == store.Window {
		for range g.IntN(4) {
			p.Ages[g.IntN(len(p.Ages))] = g.amount(50)
		}
	}
	if p.Kind == store.Bucket && g.IntN(5) == 0 {
		p.Correction = g.amount(100) - 50
	}
	for range g.IntN(3) {
		p.Changes = append(p.Changes, store.Change{Taken: g.earlier(), Amount: g.amount(60) - 40})
	}
	return p
}

func (g *generator) observe(b *store.Batch, r *store.Reply) {
	g.times = append(g.times, r.Time)
	for i, p := range b.Pools {
		g.known[p.ID] = r.Pools[i]
	}
}
