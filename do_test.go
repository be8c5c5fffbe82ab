package llmthrottle_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/observe"
	"github.com/llmthrottle/llmthrottle/providers"
	"github.com/llmthrottle/llmthrottle/retry"
)

var sized = llmthrottle.Call{Model: "m", Estimate: llmthrottle.Estimate{Input: 100, MaxOutput: 400}}

func TestDoJudgesTheFunctionsError(t *testing.T) {
	errOwn := errors.New("own")
	for name, c := range map[string]struct {
		first    func(*llmthrottle.Attempt) error
		want     error
		attempts int
		charged  int64 // by the first
		outcome  observe.Outcome
	}{
		"usage":    {func(a *llmthrottle.Attempt) error { a.Usage = llmthrottle.Usage{Input: 100, Output: 7}; return nil }, nil, 1, 107, observe.OutcomeSucceeded},
		"no usage": {func(*llmthrottle.Attempt) error { return nil }, nil, 1, 500, observe.OutcomeSucceeded},
		"unmarked": {func(*llmthrottle.Attempt) error { return errOwn }, errOwn, 1, 500, observe.OutcomeFailed},
		"a file's": {func(*llmthrottle.Attempt) error { return &fs.PathError{Op: "open", Err: syscall.ENOENT} }, fs.ErrNotExist, 1, 500, observe.OutcomeFailed},
		"broken":   {func(*llmthrottle.Attempt) error { return io.ErrUnexpectedEOF }, llmthrottle.ErrOutcomeUnknown, 1, 500, observe.OutcomeUnknown},
		"marked":   {func(*llmthrottle.Attempt) error { return retry.Mark(errOwn, retry.Verdict{Kind: retry.Throttle}) }, nil, 2, 0, observe.OutcomeSucceeded},
		"503":      {func(a *llmthrottle.Attempt) error { a.Status = 503; return errOwn }, nil, 2, 0, observe.OutcomeSucceeded},
		"billing": {func(a *llmthrottle.Attempt) error {
			a.Status, a.Body = 429, []byte(billingBody)
			return errOwn
		}, llmthrottle.ErrExhausted, 1, 0, observe.OutcomeFailed},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, quota("generic", limits{TPM: 10_000}), nil)
			got, err := llmthrottle.Do(t.Context(), r.Throttle, sized, func(_ context.Context, a *llmthrottle.Attempt) (int, error) {
				if a.Number == 1 {
					return 1, c.first(a)
				}
				return a.Number, nil
			})
			wantErr(t, err, c.want)
			check(t, "result", got, c.attempts)
			check(t, "outcome", r.last().Outcome, c.outcome)
			check(t, "charged", append(r.seen(observe.Retried), r.seen(observe.Settled)...)[0].Charged, c.charged)
		})
	}
}

func TestDoFindsItsQuotaByModelOrName(t *testing.T) {
	cfg := config{Quotas: []llmthrottle.Quota{{Name: "main", Provider: "anthropic", Model: "m", Limits: limits{RPM: 100}}}}
	for _, c := range []llmthrottle.Call{{Model: "main"}, {Provider: "anthropic", Model: "main"}, {Provider: "Anthropic", Model: "m"}} {
		r := newRig(t, cfg, nil)
		model, _ := llmthrottle.Do(t.Context(), r.Throttle, c, func(_ context.Context, a *llmthrottle.Attempt) (string, error) { return a.Model, nil })
		check(t, c.Provider+" "+c.Model, []string{r.last().Key, model}, []string{"main", "m"})
	}
}

func TestDoLearnsFromHeadersAndPredicts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th, c := newThrottle(t, config{}), llmthrottle.Call{Provider: "openai", Model: "m"}
		_, _ = llmthrottle.Do(t.Context(), th, c, func(_ context.Context, a *llmthrottle.Attempt) (int, error) {
			a.Header = headers("X-Ratelimit-Limit-Requests", "2", "X-Ratelimit-Remaining-Requests", "0", "X-Ratelimit-Reset-Requests", "60s")
			return 0, nil
		})
		p, err := th.Predict(t.Context(), c)
		wantErr(t, err, nil)
		check(t, "limit", p.Limit, "rpm")
		between(t, "wait", p.Wait, time.Second, time.Minute)
	})
}

func TestDoFallsBackOnlyIfItStatesItsNeeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th := newThrottle(t, withFallback("generic", limits{RPM: 1}))
		model := func(_ context.Context, a *llmthrottle.Attempt) (string, error) { return a.Model, nil }
		_, _ = llmthrottle.Do(t.Context(), th, sized, model)
		_, err := llmthrottle.Do(within(t, time.Second), th, sized, model)
		wantErr(t, err, llmthrottle.ErrBusy)

		c := sized
		c.Needs = &llmthrottle.Abilities{Tools: true}
		got, _ := llmthrottle.Do(within(t, time.Second), th, c, model)
		check(t, "model", got, "big")
	})
}

func TestAPanicLeaksNothing(t *testing.T) {
	const url = "https://llm.test/v1/chat/completions"
	var armed bool
	trip := func() {
		if armed {
			panic("boom")
		}
	}
	request := func(r *rig) { r.do(post(r.t.Context(), url, chatBody)) }
	for name, c := range map[string]struct {
		base   transportFunc
		option llmthrottle.Option
		jitter func() float64
		run    func(*rig)
	}{
		"function": {run: func(r *rig) {
			_, _ = llmthrottle.Do(r.t.Context(), r.Throttle, sized, func(context.Context, *llmthrottle.Attempt) (int, error) { trip(); return 0, nil })
		}},
		"base":      {base: func(req *http.Request) (*http.Response, error) { trip(); return success(req) }, run: request},
		"jitter":    {base: reply(503, ""), jitter: func() float64 { trip(); return 0 }, run: request},
		"estimator": {base: success, option: llmthrottle.WithEstimator(func(c providers.Call, _ []byte) llmthrottle.Estimate { trip(); return c.Estimate }), run: request},
	} {
		bubble(t, name, func(t *testing.T) {
			cfg := quota("generic", limits{Concurrency: 1})
			cfg.Retry.Jitter = c.jitter
			if c.option == nil {
				c.option = llmthrottle.WithHook(nil)
			}
			r := newRig(t, cfg, c.base, c.option)
			armed = true
			check(t, "panic", panicOf(func() { c.run(r) }), "boom")
			armed = false
			wantErr(t, take(within(t, time.Second), r.Throttle, 1), nil)
		})
	}
	bubble(t, "hook and observer", func(t *testing.T) {
		boom := func(observe.Event) { panic("boom") }
		r := newRig(t, quota("openai", limits{RPM: 1}), play(throttled(), events(chatDelta, chatEnd)), llmthrottle.WithHook(boom))
		r.ok(post(llmthrottle.WithObserver(t.Context(), boom), chatURL, streamBody))
		check(t, "panics", r.Snapshot().HookPanics, 2*int64(len(r.events)))
	})
}

func TestACallWithinDoIsChargedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, quota("openai", limits{Concurrency: 1, RPD: 10}), play(success))
		_, err := llmthrottle.Do(t.Context(), r.Throttle, llmthrottle.Call{Model: "m"}, func(ctx context.Context, _ *llmthrottle.Attempt) (int, error) {
			return 0, r.do(chat(ctx)).err
		})
		check(t, "error", err, nil)
		for _, p := range r.Snapshot().Keys[0].Pools {
			check(t, p.Name+" used", int(p.Limit-p.Remaining+0.5), map[string]int{"rpd": 1}[p.Name])
		}
	})
}

func TestDoGivesWayOnlyToItsOwnModel(t *testing.T) {
	for model, want := range map[string]int{"m": 1, "both": 1, "big": 2} {
		synctest.Test(t, func(t *testing.T) {
			both := llmthrottle.Quota{Name: "both", Provider: "openai", Models: []string{"big", "m"}, Limits: limits{RPD: 10}}
			r := newRig(t, config{Quotas: []llmthrottle.Quota{both}}, play(success))
			_, err := llmthrottle.Do(t.Context(), r.Throttle, llmthrottle.Call{Model: model}, func(ctx context.Context, _ *llmthrottle.Attempt) (int, error) {
				return 0, r.do(chat(ctx)).err
			})
			check(t, "error", err, nil)
			p := r.Snapshot().Keys[0].Pools[0]
			check(t, "requests charged for "+model, int(p.Limit-p.Remaining+0.5), want)
		})
	}
}

func TestAnAttemptThatHasGivenWayStillPausesItsKey(t *testing.T) {
	for _, message := range []string{"too fast", "Rate limit exceeded: free-models-per-day"} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, quota("openai", limits{RPM: 100}), play(success))
			ctx := llmthrottle.WithClass(t.Context(), llmthrottle.Batch)
			_, err := llmthrottle.Do(ctx, r.Throttle, llmthrottle.Call{Model: "m"}, func(ctx context.Context, a *llmthrottle.Attempt) (int, error) {
				if a.Number > 1 {
					return 0, nil
				}
				r.ok(chat(ctx))
				a.Status, a.Body = http.StatusTooManyRequests, []byte(message)
				return 0, errors.New(message)
			})
			check(t, "error", err, nil)
			check(t, "pauses after "+message, len(r.seen(observe.Paused)), 1)
		})
	}
}
