package redis_test

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"strconv"
	"sync"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/contrib/redis"
	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// Each test here is a fault that users of other limiters on Redis have reported.

func TestLostScriptOrStateAllowsNoBurst(t *testing.T) {
	for name, fault := range map[string]func(*server){
		"script flush": func(s *server) { s.do("SCRIPT", "FLUSH") },
		"eviction":     func(s *server) { s.do("FLUSHALL") },
		"restart":      func(s *server) { s.kill(); s.start() },
	} {
		t.Run(name, func(t *testing.T) {
			s := startServer(t)
			a, b := newMember(t, redis.NewStore(s.client(), ""), perDay(100)), newMember(t, redis.NewStore(s.client(), ""), perDay(100))
			a.take(70)
			fault(s)
			b.take(0) // it knows nothing, and is the first back
			a.take(10)
			b.take(20)
			b.refused(1)
			a.expectChanges(0)
		})
	}
}

func TestFallbackGetsOnlyAShare(t *testing.T) {
	s := startServer(t)
	store := redis.NewStore(s.client(), "")
	var members []*member
	for range 4 {
		m := newMember(t, store, perDay(100))
		m.take(0)
		members = append(members, m)
	}
	for _, m := range members {
		m.take(0)
	}
	s.kill()
	for _, m := range members {
		m.take(10)
	}
	members[0].take(15)
	members[0].refused(1)

	// Each tells the new server what it has used.
	s.start()
	for _, m := range members {
		eventually(t, "a replica has rejoined", func() bool { return m.changes.Load() == 2 })
	}
	late := newMember(t, store, perDay(100))
	eventually(t, "the store counts what was used meanwhile", func() bool {
		late.take(0)
		return late.Snapshot()[0].Pools[0].Remaining < 46
	})
	late.take(45)
}

// A server that refuses writes still answers a ping.
func TestAServerThatRefusesWritesIsReportedOnce(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	m := newMember(t, redis.NewStore(s.client(), ""), perDay(1000))
	s.do("CONFIG", "SET", "maxmemory", "1")
	for range 25 {
		m.take(1)
		time.Sleep(100 * time.Millisecond)
	}
	m.expectChanges(1)
	s.do("CONFIG", "SET", "maxmemory", "0")
	eventually(t, "the replica has rejoined", func() bool { return m.changes.Load() == 2 })
}

// By default go-redis ignores a context that ends while it waits for a reply.
func TestASilentServerHoldsNothingUp(t *testing.T) {
	for name, c := range map[string]struct {
		options  goredis.Options
		punctual bool
	}{
		"default":      {goredis.Options{ReadTimeout: time.Minute}, false},
		"deadlines":    {goredis.Options{ReadTimeout: time.Minute, ContextTimeoutEnabled: true}, true},
		"no deadlines": {goredis.Options{ReadTimeout: -2, ContextTimeoutEnabled: true}, false},
	} {
		t.Run(name, func(t *testing.T) {
			p := startProxy(t, startServer(t).addr)
			c.options.Addr = p.addr
			client := connect(t, &c.options)
			check(t, client.Ping(t.Context()).Err())
			store := redis.NewStore(client, "")
			m := configuredMember(t, limiter.Config{Fleet: limiter.Fleet{Store: store}}, perDay(1e6))
			p.silent.Store(true)
			start := time.Now()
			for range 1000 {
				m.take(1)
			}
			m.Close()
			if d := time.Since(start); d > 10*time.Second || store.Punctual() != c.punctual {
				t.Errorf("the calls and Close took %v, and Punctual is %v", d, store.Punctual())
			}
			m.expectChanges(1)
		})
	}
}

// go-redis sends a command again when its reply is lost.
func TestALostReplyChargesAndRefundsOnce(t *testing.T) {
	s := startServer(t)
	p := startProxy(t, s.addr)
	m := newMember(t, redis.NewStore(connect(t, &goredis.Options{Addr: p.addr}), ""), perDay(100))
	m.take(10)
	eventually(t, "it has subscribed", func() bool { return len(s.admin.PubSubChannels(t.Context(), "*").Val()) == 1 })
	time.Sleep(100 * time.Millisecond)

	p.cuts.Store(1)
	res, err := m.Try(request(40))
	check(t, err)
	p.cuts.Add(1)
	res.Settle(reserve.Usage{Input: 30})
	m.Close()
	if n := p.cuts.Load(); n != 0 {
		t.Fatalf("%d of 2 replies were not lost", n)
	}
	m.expectChanges(0)
	other := newMember(t, redis.NewStore(s.client(), ""), perDay(100))
	other.take(60)
	other.refused(1)
}

// A skewedClock is an hour ahead.
type skewedClock struct{ clock.System }

func (skewedClock) Now() time.Time { return time.Now().Add(time.Hour) }

func TestClocksCreateNoTokens(t *testing.T) {
	s := startServer(t)
	store := redis.NewStore(s.client(), "")
	hourly := limiter.Limit{Name: "tph", Unit: limiter.Tokens, Amount: 10, Per: time.Hour}
	m := newMember(t, store, hourly)
	m.take(10)
	configuredMember(t, limiter.Config{Clock: skewedClock{}, Fleet: limiter.Fleet{Store: store, Timeout: time.Minute}}, hourly).refused(1)

	// After a failover to a server whose clock is behind, a bucket neither gains the
	// difference nor stands still until it has passed.
	key := s.admin.Keys(t.Context(), "*:pool:*").Val()[0]
	move := func(d time.Duration) {
		at := math.Float64frombits(binary.LittleEndian.Uint64([]byte(s.admin.Get(t.Context(), key).Val())))
		s.do("SETRANGE", key, 0, binary.LittleEndian.AppendUint64(nil, math.Float64bits(at+float64(d.Microseconds()))))
	}
	move(time.Hour)
	m.refused(1)
	move(-30 * time.Minute) // as if they had passed
	m.take(5)
	m.refused(1)
}

func TestSmallCallsDoNotStarveALargeOne(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	limit := limiter.Limit{Name: "tps", Unit: limiter.Tokens, Amount: 1000, Per: time.Second}
	small, large := newMember(t, redis.NewStore(s.client(), ""), limit), newMember(t, redis.NewStore(s.client(), ""), limit)
	small.take(1000)
	var callers sync.WaitGroup
	defer callers.Wait()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	for range 20 {
		callers.Go(func() {
			for ctx.Err() == nil {
				res, _ := small.Acquire(ctx, request(10))
				res.Abandon(reserve.Usage{})
			}
		})
	}
	for range 3 {
		_, err := large.Acquire(ctx, request(900))
		check(t, err)
	}
}

func TestWaitersDoNotPoll(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	limit := limiter.Limit{Name: "tpm", Unit: limiter.Tokens, Amount: 1000, Per: time.Minute}
	a, b := newMember(t, redis.NewStore(s.client(), ""), limit), newMember(t, redis.NewStore(s.client(), ""), limit)
	a.take(1000)
	s.do("CONFIG", "RESETSTAT")
	for range 100 {
		b.Submit(request(900), func(_ limiter.Reservation, err error) {
			if !errors.Is(err, limiter.ErrClosed) {
				t.Errorf("got %v", err)
			}
		})
	}
	time.Sleep(2 * time.Second)
	stats := s.admin.InfoMap(t.Context(), "stats")
	if n, err := strconv.Atoi(stats.Item("Stats", "total_commands_processed")); err != nil || n > 40 {
		t.Errorf("100 waiters made %d commands in two seconds, the script's own included (%v)", n, err)
	}
	expectWake(t, a, b, 4*time.Second)
}

func TestForcedCallsDoNotGrowAPool(t *testing.T) {
	s := startServer(t)
	daily := perDay(1e9)
	daily.Shape = limiter.Calendar
	m := newMember(t, redis.NewStore(s.client(), ""), daily)
	m.take(1)
	for range 5000 {
		res, _, err := m.Force(request(1))
		check(t, err)
		res.Abandon(reserve.Usage{})
	}
	m.Close()
	if size := s.admin.StrLen(t.Context(), s.admin.Keys(t.Context(), "*:pool:*").Val()[0]).Val(); size > 1000 {
		t.Errorf("the pool takes %d bytes", size)
	}
}
