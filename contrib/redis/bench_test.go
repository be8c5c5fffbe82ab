package redis_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	goredis "github.com/redis/go-redis/v9"

	"github.com/llmthrottle/llmthrottle/contrib/redis"
	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// A cycle admits and settles one call: a request and 1,500 tokens, of which 500
// come back.
type cycle func(context.Context) error

var deadlines = flag.Bool("deadlines", true, "whether the benchmark's clients have ContextTimeoutEnabled")

const plenty = 1e12 // a minute

func ours(b *testing.B, client *goredis.Client) cycle {
	// A replica that went on alone would be very fast.
	l, err := limiter.New(limiter.Config{Fleet: limiter.Fleet{Store: redis.NewStore(client, ""), Timeout: time.Minute, FailClosed: true}})
	check(b, err)
	b.Cleanup(func() { l.Close() })
	check(b, l.Set("model", limiter.Quota{Limits: []limiter.Limit{
		{Name: "rpm", Unit: limiter.Requests, Amount: plenty, Per: time.Minute},
		{Name: "tpm", Unit: limiter.Tokens, Amount: plenty, Per: time.Minute},
	}}))
	return func(ctx context.Context) error {
		res, err := l.Acquire(ctx, limiter.Request{Key: "model", Estimate: reserve.Estimate{Input: 1000, MaxOutput: 500}})
		res.Settle(reserve.Usage{Input: 900, Output: 100})
		return err
	}
}

// redisRate is the same job in redis_rate, which has no call that takes two limits.
func redisRate(_ *testing.B, client *goredis.Client) cycle {
	l, limit := redis_rate.NewLimiter(client), redis_rate.PerMinute(plenty)
	allow := func(ctx context.Context, key string, n int) error {
		res, err := l.AllowN(ctx, key, limit, n)
		if err == nil && res.Allowed != n {
			err = errors.New("refused")
		}
		return err
	}
	return func(ctx context.Context) error {
		return errors.Join(allow(ctx, "rpm", 1), allow(ctx, "tpm", 1500), allow(ctx, "tpm", -500))
	}
}

// BenchmarkFleet times one hot key, on which every call is admitted.
func BenchmarkFleet(b *testing.B) {
	s := startServer(b)
	for _, callers := range []int{1, 64, 512} {
		for _, c := range []struct {
			name string
			make func(*testing.B, *goredis.Client) cycle
		}{{"llmthrottle", ours}, {"redisrate", redisRate}} {
			b.Run(fmt.Sprintf("callers=%d/%s", callers, c.name), func(b *testing.B) {
				call, ctx := c.make(b, connect(b, &goredis.Options{Addr: s.addr, ContextTimeoutEnabled: *deadlines})), context.Background()
				check(b, call(ctx))
				var started atomic.Int64
				var all sync.WaitGroup
				b.ReportAllocs()
				before := s.cpu()
				b.ResetTimer()
				for range callers {
					all.Go(func() {
						for started.Add(1) <= int64(b.N) {
							if err := call(ctx); err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				all.Wait()
				b.ReportMetric((s.cpu()-before)*1e9/float64(b.N), "redis-ns/op")
			})
		}
	}
}

// cpu returns the seconds of processor time that the server has used.
func (s *server) cpu() (seconds float64) {
	info := s.admin.InfoMap(context.Background(), "cpu")
	for _, name := range []string{"used_cpu_sys", "used_cpu_user"} {
		x, err := strconv.ParseFloat(info.Item("CPU", name), 64)
		check(s.tb, err)
		seconds += x
	}
	return seconds
}
