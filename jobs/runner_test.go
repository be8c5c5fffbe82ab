package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/jobs"
	"github.com/llmthrottle/llmthrottle/observe"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

func TestStatesAndTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := providertest.New(providertest.Config{Latency: providertest.Latency{Transit: time.Second}})
		p.Inject(providertest.Fault{Cause: providertest.ServerError})
		th := throttle(t, "openai", llmthrottle.Limits{RPM: 60})
		var states []jobs.State
		var last jobs.Status
		var got result
		r := runner{
			Next: count(1), Work: ask(th, p),
			Finish:   func(r result) error { got = r; return nil },
			OnChange: func(s jobs.Status) { states, last = append(states, s.State), s },
		}
		start := time.Now()
		if err := r.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		if want := []jobs.State{jobs.Waiting, jobs.Submitted, jobs.Waiting, jobs.Submitted, jobs.Accepted, jobs.Done}; !slices.Equal(states, want) {
			t.Errorf("states %v, want %v", states, want)
		}
		want := jobs.Status{ID: "0", State: jobs.Done, Attempts: 2, Pulled: start, Submitted: start, Accepted: time.Now(), Ended: time.Now()}
		if diff := cmp.Diff(want, got.Status) + cmp.Diff(want, last); diff != "" {
			t.Error(diff)
		}
		if class := th.Snapshot().Series[0].Labels.Class; class != llmthrottle.Batch {
			t.Errorf("the class is %q", class)
		}
	})
}

// Runs are cut off at random, and each starts again from what the source still holds.
func TestNothingIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 3000
		random := rand.New(rand.NewPCG(1, 2))
		var mu sync.Mutex
		stored := map[int]jobs.State{}
		want := func(i int) jobs.State { return []jobs.State{jobs.Failed, jobs.Unknown, jobs.Done}[min(i%50, 2)] }
		th := throttle(t, "generic", llmthrottle.Limits{Concurrency: 40})
		var r runner
		r.Work = do(th, func(ctx context.Context, j job) (int, error) {
			if err := clock.Sleep(ctx, clock.System{}, time.Duration(j.Input%7)*time.Second); err != nil {
				return 0, err
			}
			return 0, map[jobs.State]error{jobs.Failed: errors.New("bad"), jobs.Unknown: io.ErrUnexpectedEOF}[want(j.Input)]
		})
		r.OnChange = func(jobs.Status) {
			if totals := r.Totals(); !addsUp(totals) {
				t.Errorf("totals %+v", totals)
			}
		}
		for runs := 0; len(stored) < n; runs++ {
			all, crash := count(n), time.Now().Add(time.Duration(random.IntN(20_000))*time.Millisecond)
			r.Next = func(ctx context.Context) (job, error) {
				mu.Lock()
				defer mu.Unlock()
				for {
					if j, err := all(ctx); err != nil || stored[j.Input] == "" {
						return j, err
					}
				}
			}
			r.Finish = func(res result) error {
				mu.Lock()
				defer mu.Unlock()
				if runs%2 == 0 && time.Until(crash) < time.Second {
					return errors.New("the disk is gone")
				}
				if stored[res.Input] != "" || res.State != want(res.Input) || res.ID != strconv.Itoa(res.Input) {
					t.Errorf("result %+v, after %q", res, stored[res.Input])
				}
				stored[res.Input] = res.State
				return nil
			}
			ctx, cancel := context.WithDeadline(t.Context(), crash)
			if err := r.Run(ctx); err == nil && len(stored) < n {
				t.Fatalf("Run succeeded with %d results", len(stored))
			}
			cancel()
		}
		got := r.Totals()
		if want := (jobs.Totals{Pulled: n + got.Cancelled, Done: n / 50 * 48, Failed: n / 50, Unknown: n / 50, Cancelled: got.Cancelled}); got != want || got.Cancelled == 0 {
			t.Errorf("totals %+v, want %+v", got, want)
		}
	})
}

// A run that has to stop keeps the answers that it has paid for, and fails no job.
func TestStop(t *testing.T) {
	broken := errors.New("broken")
	for _, c := range []struct {
		name  string
		want  error
		cause func(r *runner, th *llmthrottle.Throttle, p *providertest.Provider)
	}{
		{"no credit", llmthrottle.ErrExhausted, func(_ *runner, _ *llmthrottle.Throttle, p *providertest.Provider) {
			time.AfterFunc(time.Minute, func() { p.Inject(providertest.Fault{Cause: providertest.OutOfCredit}) })
		}},
		{"throttle closed", llmthrottle.ErrClosed, func(_ *runner, th *llmthrottle.Throttle, _ *providertest.Provider) {
			time.AfterFunc(time.Minute, func() { th.Close() })
		}},
		{"source cut short", io.EOF, func(r *runner, _ *llmthrottle.Throttle, _ *providertest.Provider) {
			next := count(100)
			r.Next = func(ctx context.Context) (job, error) {
				j, err := next(ctx)
				if err != nil {
					err = fmt.Errorf("reading: %w", err)
				}
				return j, err
			}
		}},
		{"source waiting", broken, func(r *runner, _ *llmthrottle.Throttle, _ *providertest.Provider) {
			next := count(100)
			r.Next = func(ctx context.Context) (job, error) {
				if j, err := next(ctx); err == nil {
					return j, nil
				}
				<-ctx.Done()
				return job{}, ctx.Err()
			}
			r.Finish = func(res result) error { return map[int]error{70: broken}[res.Input] }
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := providertest.New(providertest.Config{Latency: providertest.Latency{FirstToken: 10 * time.Second}})
				th := throttle(t, "openai", llmthrottle.Limits{RPM: 60})
				r := runner{Next: count(1e6), Work: ask(th, p), Finish: discard}
				c.cause(&r, th, p)
				if err := r.Run(t.Context()); !errors.Is(err, c.want) {
					t.Errorf("Run = %v, want %v", err, c.want)
				}
				got, stats := r.Totals(), p.Stats()
				if got.Pulled != got.Done+got.Cancelled || got.Cancelled == 0 || got.Pulled > 200 || stats.Cancelled > 0 || int(got.Done) < stats.Completed-1 {
					t.Errorf("totals %+v; the provider saw %+v", got, stats)
				}
			})
		})
	}
}

func TestAStopDoesNotWaitOutADailyLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, broken := time.Now(), errors.New("broken")
		p := providertest.New(providertest.Config{
			Kind: providertest.Gemini, Limits: providertest.Limits{RPD: 3}, Latency: providertest.Latency{Transit: time.Second},
		})
		r := runner{Next: count(10), Work: ask(throttle(t, "gemini", llmthrottle.Limits{RPM: 600}), p)}
		r.Finish = func(result) error { return broken }
		if err := r.Run(t.Context()); !errors.Is(err, broken) || time.Since(start) > time.Minute || p.Stats().Throttled == 0 {
			t.Errorf("Run = %v after %v with %+v", err, time.Since(start), r.Totals())
		}
	})
}

func TestADeadlineOnlyCancels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th := throttle(t, "generic", llmthrottle.Limits{RPM: 5})
		r := runner{Next: count(1e6), Work: do(th, echo), Finish: discard}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := r.Run(ctx); !errors.Is(err, context.DeadlineExceeded) || r.Totals().Failed > 0 || th.Snapshot().Total.Refused > 0 {
			t.Errorf("Run = %v with %+v", err, r.Totals())
		}
	})
}

func TestCallsThatOverlapOrOutliveTheirJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call := do(throttle(t, "generic", llmthrottle.Limits{Concurrency: 3}), func(context.Context, job) (int, error) {
			time.Sleep(time.Second)
			return 0, nil
		})
		var calls sync.WaitGroup
		r := runner{Next: count(100), Finish: discard, Work: func(ctx context.Context, j job) (int, error) {
			for range 4 {
				calls.Go(func() { call(context.WithoutCancel(ctx), j) }) //nolint:errcheck // it cannot fail
			}
			return call(ctx, j)
		}}
		var tenants sync.Map
		ctx := llmthrottle.WithObserver(llmthrottle.WithTenant(t.Context(), "acme"), func(e observe.Event) { tenants.Store(e.Tenant, true) })
		err := r.Run(ctx)
		calls.Wait()
		if _, kept := tenants.Load("acme"); err != nil || !kept || r.Totals() != (jobs.Totals{Pulled: 100, Done: 100}) {
			t.Errorf("Run = %v with %+v; the context's tags were kept: %v", err, r.Totals(), kept)
		}
	})
}

func TestMistakes(t *testing.T) {
	for _, r := range []*runner{{}, {Next: count(1), Work: echo}, {Next: count(1), Work: echo, Finish: discard, MaxActive: -1}} {
		if r.Run(t.Context()) == nil || r.Totals().Pulled > 0 {
			t.Errorf("%+v ran", r)
		}
	}
}
