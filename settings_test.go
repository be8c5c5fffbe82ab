package llmthrottle_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/observe"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

func TestSwapsUnderLoadLoseNoWaiterAndKeepToTheLargerLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := providertest.New(providertest.Config{
			Kind: providertest.Anthropic, NoHeaders: true, Limits: providertest.Limits{RPM: 600, InputTPM: 60_000},
			Latency: providertest.Latency{FirstToken: time.Second},
		})
		configs := []config{quota("anthropic", limits{RPM: 600, InputTPM: 60_000}), quota("anthropic", limits{RPM: 200, InputTPM: 30_000, Concurrency: 50})}
		r := newRig(t, configs[0], p)
		var calls atomic.Int64
		ctx, stop := context.WithCancel(t.Context())
		wait := saturate(ctx, 200, func() {
			r.ok(p.NewRequest(t.Context(), call{Model: "m", PromptBytes: 400, MaxOutput: 50, Stream: calls.Add(1)%2 == 0}))
		})
		random := rand.New(rand.NewPCG(1, 1))
		for i := range 1000 {
			time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
			wantErr(t, r.Reconfigure(configs[(i+1)%2]), nil)
		}
		stop()
		wait()
		check(t, "429s", p.Stats().Throttled, 0)
		check(t, "completed", int64(p.Stats().Completed), calls.Load())
		between(t, "calls", calls.Load(), 2000, 6000)
	})
}

func TestReconfigure(t *testing.T) {
	observing := quota("openai", limits{RPM: 1})
	observing.ObserveOnly = true
	renamed := quota("openai", limits{RPM: 1})
	renamed.Quotas[0].Name = "new"
	for name, c := range map[string]struct {
		to          config
		refused     bool
		least, most time.Duration // that a waiter then takes
	}{
		"the same":     {quota("openai", limits{RPM: 1}), false, time.Minute, 61 * time.Second},
		"raised":       {quota("openai", limits{RPM: 60}), false, 0, time.Second},
		"removed":      {config{}, false, 0, 0},
		"renamed":      {renamed, false, 0, 0},
		"observe only": {observing, false, 0, 0},
		"a mistake":    {quota("openai", limits{RPM: -60}), true, time.Minute, 61 * time.Second},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, quota("openai", limits{RPM: 1}), success)
			r.ok(chat(t.Context()))
			waiter := r.start(chat(t.Context()))
			check(t, "refused", r.Reconfigure(c.to) != nil, c.refused)
			between(t, "wait", wantOK(t, <-waiter).took, c.least, c.most)
		})
	}
}

func TestANewQuotaBindsCallsThatAlreadyWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := play(throttled("Retry-After", "5"), success)
		r := newRig(t, config{}, base)
		var results []<-chan result
		for range 10 {
			results = append(results, r.start(chat(t.Context())))
		}
		wantErr(t, r.Reconfigure(quota("openai", limits{RPM: 1})), nil)
		var longest time.Duration
		for _, done := range results {
			longest = max(longest, wantOK(t, <-done).took)
		}
		between(t, "the longest wait", longest, 9*time.Minute, 10*time.Minute)
	})
}

func TestAWithdrawnFallbackIsNotUsedByAWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, withFallback("openai", limits{Concurrency: 1}), play(endless, success))
		defer r.open(post(t.Context(), chatURL, streamBody)).Close()
		waiter := r.start(chat(within(t, time.Minute)))
		wantErr(t, r.Reconfigure(quota("openai", limits{Concurrency: 1})), nil)
		wantErr(t, (<-waiter).err, llmthrottle.ErrBusy)
	})
}

func TestObserveOnlyReportsAndChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := withFallback("openai", limits{RPM: 1})
		cfg.ObserveOnly = true
		base := play(success, success, reply(http.StatusTooManyRequests, billingBody), throttled("Retry-After", "30"))
		r := newRig(t, cfg, base)
		var got result
		for range 5 {
			got = r.do(chat(within(t, time.Second), clients["stainless"].header...))
			wantErr(t, got.err, nil)
			check(t, "wait", got.took, 0)
		}
		check(t, "headers", got.header, headers("Content-Type", "application/json", "Retry-After", "30"))
		check(t, "requests", base.count(), 5)
		queued := r.seen(observe.Queued)
		check(t, "calls that would have waited", len(queued), 4)
		between(t, "the first wait", queued[0].Wait, time.Minute, 61*time.Second)
	})
}

func TestShutdownDrains(t *testing.T) {
	for name, c := range map[string]struct {
		allowed, took time.Duration
		err, waiter   error
	}{
		"in time":     {time.Hour, time.Minute, nil, nil},
		"out of time": {time.Second, time.Second, context.DeadlineExceeded, llmthrottle.ErrClosed},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, quota("openai", limits{RPM: 1}), success)
			r.ok(chat(t.Context()))
			waiter, done, start := r.start(chat(t.Context())), make(chan error), time.Now()
			go func() { done <- r.Shutdown(within(t, c.allowed)) }()
			synctest.Wait()
			wantErr(t, r.do(chat(t.Context())).err, llmthrottle.ErrClosed)
			wantErr(t, <-done, c.err)
			check(t, "time taken", time.Since(start).Round(time.Second), c.took)
			wantErr(t, (<-waiter).err, c.waiter)
		})
	}
}

func TestCloseEndsBackoffButNotARunningStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, config{}, play(endless, reply(http.StatusServiceUnavailable, "", "Retry-After", "60")))
		stream := r.open(post(t.Context(), chatURL, streamBody))
		defer stream.Close()
		sleeper := r.start(chat(t.Context()))
		wantErr(t, r.Close(), nil)
		got := <-sleeper
		wantErr(t, got.err, llmthrottle.ErrClosed)
		check(t, "wait", got.took, 0)
		wantErr(t, r.Reconfigure(config{}), llmthrottle.ErrClosed)
		event, _ := readOnce(stream)
		check(t, "event", event, chatDelta)
	})
}

func TestReconfigureBoundsTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := quota("openai", limits{RPM: 1})
		r := newRig(t, cfg, play(success))
		r.ok(chat(t.Context()))
		first, second := r.start(chat(t.Context())), r.start(chat(t.Context()))
		cfg.Queue.MaxWaiters = 1
		check(t, "error", r.Reconfigure(cfg), nil)
		wantErr(t, r.do(chat(t.Context())).err, llmthrottle.ErrBusy)
		wantOK(t, <-first)
		wantOK(t, <-second)
	})
}
