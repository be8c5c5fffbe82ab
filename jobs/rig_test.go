package jobs_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/jobs"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

type (
	job    = jobs.Job[int]
	result = jobs.Result[int, int]
	runner = jobs.Runner[int, int]
	work   = func(context.Context, job) (int, error)
)

// count returns a source of the numbers below n.
func count(n int) func(context.Context) (job, error) {
	i := -1
	return func(context.Context) (job, error) {
		if i++; i >= n {
			return job{}, io.EOF
		}
		return job{ID: strconv.Itoa(i), Input: i}, nil
	}
}

func discard(result) error { return nil }

// throttle returns one whose model, "m", has the given limits.
func throttle(tb testing.TB, provider string, limits llmthrottle.Limits) *llmthrottle.Throttle {
	tb.Helper()
	var cfg llmthrottle.Config
	if limits != (llmthrottle.Limits{}) {
		cfg.Quotas = []llmthrottle.Quota{{Provider: provider, Model: "m", Limits: limits}}
	}
	t, err := llmthrottle.New(cfg, llmthrottle.WithSeed(1))
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { t.Close() })
	return t
}

// ask returns work that makes one call to p, and keeps only the status of a failure.
func ask(t *llmthrottle.Throttle, p *providertest.Provider) work { return askVia(t, p, p) }

// askVia is ask with p's requests sent to base instead.
func askVia(t *llmthrottle.Throttle, p *providertest.Provider, base http.RoundTripper) work {
	client := &http.Client{Transport: t.Transport(base)}
	return func(ctx context.Context, j job) (int, error) {
		resp, err := client.Do(p.NewRequest(ctx, providertest.Call{Model: "m", PromptBytes: 400, MaxOutput: 16}))
		if err != nil {
			return 0, err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return 0, fmt.Errorf("status %d", resp.StatusCode)
		}
		_, err = io.Copy(io.Discard, resp.Body)
		return j.Input, err
	}
}

// do returns work that runs f as one call.
func do(t *llmthrottle.Throttle, f work) work {
	return func(ctx context.Context, j job) (int, error) {
		return llmthrottle.Do(ctx, t, llmthrottle.Call{Model: "m"}, func(ctx context.Context, _ *llmthrottle.Attempt) (int, error) {
			return f(ctx, j)
		})
	}
}

// within returns f with a timeout, unless that is zero.
func within(timeout time.Duration, f work) work {
	if timeout == 0 {
		return f
	}
	return func(ctx context.Context, j job) (int, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return f(ctx, j)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// answering returns a provider that gives every request the same answer, in 50 ms.
func answering(status int, header http.Header, body string) roundTripper {
	return func(*http.Request) (*http.Response, error) {
		time.Sleep(50 * time.Millisecond)
		return &http.Response{StatusCode: status, Header: header.Clone(), Body: io.NopCloser(strings.NewReader(body))}, nil
	}
}

func echo(_ context.Context, j job) (int, error) { return j.Input, nil }

func active(t jobs.Totals) int64 { return t.Waiting + t.Submitted + t.Accepted }

func addsUp(t jobs.Totals) bool {
	return min(t.Waiting, t.Submitted, t.Accepted) >= 0 && t.Pulled == active(t)+t.Done+t.Failed+t.Cancelled+t.Unknown
}
