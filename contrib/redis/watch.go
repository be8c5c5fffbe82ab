package redis

import (
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/llmthrottle/llmthrottle/clock"
)

// Watch implements [limiter.Store]. It keeps one connection subscribed.
func (s *Store) Watch(ctx context.Context, replica uint64, wake func(stream uint64)) {
	channel := s.prefix + "wake:" + string(appendReplica(nil, replica))
	for {
		s.listen(ctx, channel, wake)
		if clock.Sleep(ctx, clock.System{}, time.Second) != nil {
			return
		}
	}
}

// listen returns when ctx ends or the connection fails. Exchange reports failures.
func (s *Store) listen(ctx context.Context, channel string, wake func(stream uint64)) {
	const quiet = 15 * time.Second // after this long, check that the connection is alive
	sub := s.client.Subscribe(ctx, channel)
	defer sub.Close()
	defer context.AfterFunc(ctx, func() { sub.Close() })()

	for pinged := false; ; {
		received, err := sub.ReceiveTimeout(ctx, quiet)
		if err != nil && (pinged || !errors.Is(err, os.ErrDeadlineExceeded) || sub.Ping(ctx) != nil) {
			return
		}
		pinged = err != nil
		if m, ok := received.(*goredis.Message); ok {
			if stream, err := strconv.ParseUint(m.Payload, 10, 64); err == nil {
				wake(stream)
			}
		}
	}
}
