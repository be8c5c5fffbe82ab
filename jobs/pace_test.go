package jobs_test

import (
	"context"
	"errors"
	"flag"
	"io"
	"net"
	"net/http"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/jobs"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
	"github.com/llmthrottle/llmthrottle/retry"
)

func TestFillsTheQuota(t *testing.T) {
	for _, c := range []struct {
		name             string
		rpm              int
		latency, prepare time.Duration
		timeout          time.Duration
		calls            int
		learned          bool
		kind             providertest.Kind
	}{
		{name: "small quota", rpm: 20, latency: time.Second, calls: 1},
		{name: "slow calls", rpm: 600, latency: time.Minute, calls: 1},
		{name: "quick calls", rpm: 600, latency: 10 * time.Millisecond, calls: 1},
		{name: "limits from headers", rpm: 600, latency: 5 * time.Second, calls: 1, learned: true},
		{name: "a window, of which batch gets 80%", rpm: 600, latency: 5 * time.Second, calls: 1, kind: providertest.Gemini},
		{name: "slow preparation", rpm: 600, latency: time.Second, prepare: 10 * time.Second, calls: 1},
		{name: "slow preparation for a large quota", rpm: 1800, latency: time.Second, prepare: 10 * time.Second, calls: 1},
		{name: "three calls a job", rpm: 600, latency: 5 * time.Second, calls: 3},
		{name: "a timeout shorter than the queue", rpm: 20, latency: time.Second, timeout: 10 * time.Second, calls: 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				kind, share := providertest.Anthropic, 1.0
				if c.kind != "" {
					kind, share = c.kind, 0.8
				}
				p := providertest.New(providertest.Config{
					Kind: kind, Limits: providertest.Limits{RPM: c.rpm}, Latency: providertest.Latency{FirstToken: c.latency},
				})
				limits := llmthrottle.Limits{RPM: float64(c.rpm)}
				if c.learned {
					limits.RPM = 0
				}
				call := ask(throttle(t, string(kind), limits), p)
				r := runner{Next: count(1e9), Finish: discard, Work: func(ctx context.Context, j job) (n int, err error) {
					if time.Sleep(c.prepare); c.timeout > 0 {
						var cancel func()
						ctx, cancel = context.WithTimeout(ctx, c.timeout)
						defer cancel()
					}
					for i := 0; i < c.calls && err == nil; i++ {
						n, err = call(ctx, j)
					}
					return n, err
				}}
				ctx, cancel := context.WithCancel(t.Context())
				stopped := make(chan error)
				go func() { stopped <- r.Run(ctx) }()
				time.Sleep(3 * time.Minute)
				before, settling := p.Stats(), r.Totals()
				time.Sleep(5 * time.Minute)
				after, totals := p.Stats(), r.Totals()
				cancel()
				if err := <-stopped; !errors.Is(err, context.Canceled) {
					t.Error(err)
				}

				used := float64(after.Requests-before.Requests) / float64(5*c.rpm)
				t.Logf("%.1f%% of the quota, %d refused, %+v", 100*used, after.Throttled, totals)
				if used < 0.98*share || after.Throttled > 0 || totals.Failed > settling.Failed || c.timeout == 0 && totals.Failed > 0 {
					t.Error("want 98% of the quota, with no refusal or failure")
				}
				if preparing := c.prepare.Minutes() * float64(c.rpm); c.calls == 1 && float64(totals.Waiting) > 3*preparing+16 {
					t.Errorf("%d jobs wait, which is more than the quota needs", totals.Waiting)
				}
			})
		})
	}
}

func TestFewJobsAreHeld(t *testing.T) {
	for _, c := range []struct {
		name                  string
		prepare, next, finish time.Duration
		most                  int64
	}{
		{name: "a burst", prepare: 2 * time.Millisecond, most: 120},
		{name: "a burst of jobs that are slower to prepare", prepare: 100 * time.Millisecond, most: 700},
		{name: "a source that trickles at first", prepare: 2 * time.Millisecond, next: time.Second, most: 120},
		{name: "a slow Finish", prepare: 2 * time.Millisecond, finish: 100 * time.Millisecond, most: 120},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				call, next, start := do(throttle(t, "generic", llmthrottle.Limits{RPD: 5000}), echo), count(1e6), time.Now()
				var r runner
				var peak int64
				r.Next = func(ctx context.Context) (job, error) {
					if time.Since(start) < 30*time.Minute {
						time.Sleep(c.next)
					}
					peak = max(peak, active(r.Totals()))
					return next(ctx)
				}
				r.Work = func(ctx context.Context, j job) (int, error) {
					time.Sleep(c.prepare)
					return call(ctx, j)
				}
				r.Finish = func(result) error { time.Sleep(c.finish); return nil }
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				err := r.Run(ctx)
				if t.Logf("at most %d jobs at once; Run = %v with %+v", peak, err, r.Totals()); peak > c.most || r.Totals().Done < 4000 {
					t.Errorf("want the quota spent, with at most %d at once", c.most)
				}
			})
		})
	}
}

var many = flag.Int("jobs", 50_000, "how many jobs TestMemoryIsBounded runs")

func TestMemoryIsBounded(t *testing.T) {
	n := *many
	synctest.Test(t, func(t *testing.T) {
		var heaps []uint64
		var finished, sum int
		var peak int64
		r := runner{Next: count(n), Work: do(throttle(t, "generic", llmthrottle.Limits{Concurrency: 100}), func(_ context.Context, j job) (int, error) {
			time.Sleep(time.Second)
			return j.Input, nil
		})}
		r.Finish = func(res result) error {
			sum, peak = sum+res.Output, max(peak, active(r.Totals()))
			if finished++; finished%(n/10) == 0 {
				var m runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&m)
				heaps = append(heaps, m.HeapAlloc>>10)
			}
			return nil
		}
		if err := r.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		t.Logf("at most %d jobs at once; KiB of heap at each tenth: %d", peak, heaps)
		if got := r.Totals(); got != (jobs.Totals{Pulled: int64(n), Done: int64(n)}) || sum != n*(n-1)/2 {
			t.Errorf("totals %+v, and the outputs sum to %d", got, sum)
		}
		if peak > 250 || heaps[8] > heaps[0]+1024 {
			t.Error("memory grew with the number of jobs")
		}
	})
}

func TestMaxActive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		r := runner{MaxActive: 5, Next: count(50), Finish: discard}
		r.Work = do(throttle(t, "generic", llmthrottle.Limits{Concurrency: 1000}), func(ctx context.Context, _ job) (int, error) {
			return 0, clock.Sleep(ctx, clock.System{}, time.Second)
		})
		if err := r.Run(t.Context()); err != nil || time.Since(start) != 10*time.Second {
			t.Errorf("Run = %v after %v; want ten rounds of five", err, time.Since(start))
		}
	})
}

func TestWaitsOutADailyLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		r := runner{Next: count(250), Work: do(throttle(t, "generic", llmthrottle.Limits{RPD: 100}), echo), Finish: discard}
		if err := r.Run(t.Context()); err != nil || r.Totals().Done != 250 || time.Since(start) < 24*time.Hour {
			t.Errorf("Run = %v after %v with %+v", err, time.Since(start), r.Totals())
		}
	})
}

func TestATimeoutFailsNoJobAtAnUnknownDailyLimit(t *testing.T) {
	for _, kind := range []providertest.Kind{providertest.OpenAI, providertest.Gemini, providertest.Bedrock, providertest.Groq} {
		t.Run(string(kind), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := providertest.New(providertest.Config{
					Kind: kind, Limits: providertest.Limits{RPD: 100}, Latency: providertest.Latency{FirstToken: time.Second},
				})
				r := runner{Next: count(250), Work: within(5*time.Minute, ask(throttle(t, "", llmthrottle.Limits{}), p)), Finish: discard}
				ctx, cancel := context.WithTimeout(t.Context(), 100*time.Hour)
				defer cancel()
				if err := r.Run(ctx); err != nil || r.Totals().Done != 250 {
					t.Errorf("Run = %v with %+v", err, r.Totals())
				}
			})
		})
	}
}

func TestOnlyAJobThatHasNotRunIsRunAgain(t *testing.T) {
	limited := providertest.Fault{Status: http.StatusTooManyRequests, RetryAfter: 30 * time.Second}
	for _, c := range []struct {
		name     string
		faults   []providertest.Fault
		state    jobs.State
		attempts int
	}{
		{"after a 429", []providertest.Fault{limited}, jobs.Done, 2},
		{"not after a 500", []providertest.Fault{{Cause: providertest.ServerError}, limited}, jobs.Failed, 2},
		{"not for ever", slices.Repeat([]providertest.Fault{limited}, 20), jobs.Failed, 10},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := providertest.New(providertest.Config{})
				p.Inject(c.faults...)
				var got result
				r := runner{Next: count(1), Work: within(10*time.Second, ask(throttle(t, "openai", llmthrottle.Limits{RPM: 600}), p))}
				r.Finish = func(res result) error { got = res; return nil }
				if err := r.Run(t.Context()); err != nil || got.State != c.state || got.Attempts != c.attempts {
					t.Errorf("Run = %v with %+v", err, got)
				}
			})
		})
	}
}

func TestAnOutageFailsFewJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from := time.Now().Add(time.Minute)
		until := from.Add(10 * time.Minute)
		r := runner{Next: count(5000), Finish: discard}
		r.Work = do(throttle(t, "generic", llmthrottle.Limits{RPS: 10}), func(context.Context, job) (int, error) {
			if now := time.Now(); now.After(from) && now.Before(until) {
				return 0, retry.Mark(errors.New("down"), retry.Verdict{Kind: retry.Transient})
			}
			return 0, nil
		})
		if err := r.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		t.Logf("%+v, %v after the outage", r.Totals(), time.Since(until))
		if r.Totals().Failed > 100 || time.Since(until) > 11*time.Minute {
			t.Error("want few failures, and the full rate again afterwards")
		}
	})
}

func TestALastingFaultFailsFewJobs(t *testing.T) {
	via := func(kind providertest.Kind, base roundTripper) func(*llmthrottle.Throttle) work {
		return func(th *llmthrottle.Throttle) work {
			return askVia(th, providertest.New(providertest.Config{Kind: kind}), base)
		}
	}
	for _, c := range []struct {
		name, provider string
		work           func(*llmthrottle.Throttle) work
		most           int64
	}{
		{"a wrong key is a 401", "openai", via(providertest.OpenAI, answering(401, nil, "{}")), 100},
		{"a wrong key is a 403", "bedrock", via(providertest.Bedrock, answering(403, nil, "{}")), 100},
		{"a wrong key is a 400", "gemini", via(providertest.Gemini, answering(400, nil, "{}")), 100},
		{"a wrong address", "openai", via(providertest.OpenAI, func(*http.Request) (*http.Response, error) {
			return nil, &net.DNSError{IsNotFound: true}
		}), 100},
		{"no credentials", "generic", func(th *llmthrottle.Throttle) work {
			return do(th, func(context.Context, job) (int, error) { return 0, errors.New("logged out") })
		}, 150},
		// Nothing tells these from slow calls until the first has timed out.
		{"no answer", "openai", via(providertest.OpenAI, func(req *http.Request) (*http.Response, error) {
			<-req.Context().Done()
			return nil, req.Context().Err()
		}), 700},
		{"an answer that never ends", "openai", via(providertest.OpenAI, func(req *http.Request) (*http.Response, error) {
			body, w := io.Pipe()
			context.AfterFunc(req.Context(), func() { w.CloseWithError(req.Context().Err()) })
			return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
		}), 700},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				th := throttle(t, c.provider, llmthrottle.Limits{RPM: 600})
				r := runner{Next: count(5000), Work: within(10*time.Second, c.work(th)), Finish: discard}
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
				defer cancel()
				err := r.Run(ctx)
				if t.Logf("Run = %v with %+v", err, r.Totals()); err == nil || r.Totals().Pulled > c.most {
					t.Errorf("want at most %d jobs pulled", c.most)
				}
			})
		})
	}
}

func TestScatteredBadRequestsDoNotSlowTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		r := runner{Next: count(4000), Finish: discard}
		r.Work = do(throttle(t, "generic", llmthrottle.Limits{Concurrency: 100}), func(_ context.Context, j job) (int, error) {
			if j.Input%4 > 0 {
				return 0, errors.New("bad request")
			}
			time.Sleep(time.Second)
			return 0, nil
		})
		if err := r.Run(t.Context()); err != nil || r.Totals().Failed != 3000 || time.Since(start) > 14*time.Second {
			t.Errorf("Run = %v after %v with %+v; the good requests take 13s, 80 at a time", err, time.Since(start), r.Totals())
		}
	})
}

func TestOneJobsBadRequestsDoNotSlowTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		call := do(throttle(t, "generic", llmthrottle.Limits{RPM: 6000}), func(_ context.Context, j job) (int, error) {
			if j.Input == 0 {
				return 0, errors.New("bad request")
			}
			return 0, nil
		})
		r := runner{MaxActive: 1, Next: count(3), Finish: discard, Work: func(ctx context.Context, j job) (n int, err error) {
			if j.Input == 1 {
				return 0, errors.New("bad input")
			}
			for range 50 {
				n, err = call(ctx, j)
			}
			return n, err
		}}
		if err := r.Run(t.Context()); err != nil || time.Since(start) > time.Second {
			t.Errorf("Run = %v after %v with %+v", err, time.Since(start), r.Totals())
		}
	})
}

func TestJobsThatMakeNoCallAreNotSpacedOut(t *testing.T) {
	for name, first := range map[string]work{
		"after failures": func(context.Context, job) (int, error) { return 0, errors.New("bad request") },
		"before any answer": func(context.Context, job) (int, error) {
			time.Sleep(time.Minute)
			return 0, nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				call, start := do(throttle(t, "generic", llmthrottle.Limits{RPM: 6000}), first), time.Now()
				next, last := count(5000), time.Duration(0)
				r := runner{Finish: discard, Work: func(ctx context.Context, j job) (int, error) {
					if j.Input < 33 {
						return call(ctx, j)
					}
					return 0, nil
				}}
				r.Next = func(ctx context.Context) (job, error) { last = time.Since(start); return next(ctx) }
				if err := r.Run(t.Context()); err != nil || last > 35*time.Second {
					t.Errorf("Run = %v with %+v, and the last pull after %v", err, r.Totals(), last)
				}
			})
		})
	}
}

func TestStreamsLeftEarlyDoNotSlowTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		p := providertest.New(providertest.Config{Latency: providertest.Latency{FirstToken: time.Second}})
		client := &http.Client{Transport: throttle(t, "openai", llmthrottle.Limits{Concurrency: 10}).Transport(p)}
		r := runner{Next: count(500), Finish: discard, Work: func(ctx context.Context, _ job) (int, error) {
			resp, err := client.Do(p.NewRequest(ctx, providertest.Call{Model: "m", MaxOutput: 16, Stream: true}))
			if err != nil {
				return 0, err
			}
			return 0, resp.Body.Close()
		}}
		if err := r.Run(t.Context()); err != nil || r.Totals().Done != 500 || time.Since(start) > 63*time.Second {
			t.Errorf("Run = %v after %v with %+v", err, time.Since(start), r.Totals())
		}
	})
}

func TestSlowFinishHoldsBackTheSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		r := runner{Next: count(20_000), Work: do(throttle(t, "generic", llmthrottle.Limits{Concurrency: 10}), echo)}
		r.Finish = func(result) error { <-release; return nil }
		go r.Run(t.Context()) //nolint:errcheck // the totals tell
		synctest.Wait()
		if got := r.Totals(); got.Pulled > 50 {
			t.Errorf("%+v while nothing can be stored", got)
		}
		close(release)
		synctest.Wait()
		if got := r.Totals(); got.Done != 20_000 {
			t.Errorf("%+v afterwards", got)
		}
	})
}

// BenchmarkRunner compares a job with the same call on a goroutine of its own.
func BenchmarkRunner(b *testing.B) {
	limits := llmthrottle.Limits{Concurrency: 1e6}
	b.Run("job", func(b *testing.B) {
		b.ReportAllocs()
		r := runner{Next: count(b.N), Work: do(throttle(b, "generic", limits), echo), Finish: discard}
		if err := r.Run(b.Context()); err != nil {
			b.Fatal(err)
		}
	})
	b.Run("goroutine", func(b *testing.B) {
		b.ReportAllocs()
		call, slots := do(throttle(b, "generic", limits), echo), make(chan struct{}, 16)
		for range b.N {
			slots <- struct{}{}
			go func() {
				if _, err := call(b.Context(), job{}); err != nil {
					b.Error(err)
				}
				<-slots
			}()
		}
		for range cap(slots) {
			slots <- struct{}{}
		}
	})
}
