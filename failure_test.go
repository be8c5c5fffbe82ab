package llmthrottle_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/observe"
	"github.com/llmthrottle/llmthrottle/retry"
)

const (
	throttleBody = `{"error":{"code":"rate_limit_exceeded","message":"Slow down."}}`
	billingBody  = `{"error":{"code":"insufficient_quota","message":"No credit."}}`
	tooLargeBody = `{"error":{"code":"rate_limit_exceeded","message":"Request too large for m: Limit 500, Requested 900."}}`
)

func throttled(header ...string) transportFunc {
	return reply(http.StatusTooManyRequests, throttleBody, header...)
}

// A client is the retry loop of a family of SDKs.
type client struct {
	header []string
	// retries reports whether it would send the call again.
	retries func(result) bool
}

func retryable(status int) bool {
	return status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}

func retriesByStatus(r result) bool {
	e, ok := errors.AsType[interface {
		error
		RetryableError() bool
	}](r.err)
	return retryable(r.status) || r.err != nil && (!ok || e.RetryableError())
}

var clients = map[string]client{
	"stainless": {[]string{"X-Stainless-Retry-Count", "0", "X-Stainless-Lang", "go"}, func(r result) bool {
		return r.status == 0 || retryable(r.status) && r.header.Get("X-Should-Retry") != "false"
	}},
	"aws":          {[]string{"User-Agent", "aws-sdk-go-v2/1.48.0", "Amz-Sdk-Request", "attempt=1; max=3"}, retriesByStatus},
	"interactions": {[]string{"X-Goog-Api-Client", "google-genai-sdk/1.79.1 gl-go/go1.26"}, retriesByStatus},
	"genai":        {[]string{"X-Goog-Api-Client", "google-genai-sdk/1.79.1 gl-go/go1.26"}, func(result) bool { return false }},
	"proxied":      {[]string{"X-Stainless-Retry-Count", "0", "X-Stainless-Lang", "python"}, func(result) bool { return false }},
	"plain":        {nil, func(result) bool { return false }},
}

func TestNoSDKRetriesOnTopOfTheThrottle(t *testing.T) {
	const sdks, all = "stainless aws interactions genai", "stainless aws interactions genai proxied plain"
	for name, c := range map[string]struct {
		answer   transportFunc
		requests int
		err      error
		errFor   string // the other clients get the provider's response
		body     string
	}{
		"throttle":   {throttled("X-Should-Retry", "true"), 6, retry.ErrAttempts, "aws interactions", throttleBody},
		"overload":   {reply(529, "busy"), 6, retry.ErrAttempts, "aws interactions", "busy"},
		"exhausted":  {reply(429, billingBody, "Retry-After", "1"), 1, llmthrottle.ErrExhausted, sdks, billingBody},
		"too_large":  {reply(429, tooLargeBody), 1, llmthrottle.ErrTooLarge, sdks, tooLargeBody},
		"final":      {reply(400, "no"), 1, nil, "", "no"},
		"connection": {failWith(io.ErrUnexpectedEOF), 6, io.ErrUnexpectedEOF, all, ""},
	} {
		for sdk, client := range clients {
			bubble(t, name+"/"+sdk, func(t *testing.T) {
				base := play(c.answer)
				req := chat(t.Context(), client.header...)
				if sdk == "interactions" {
					req.URL.Path = "/v1beta/interactions"
				}
				got := newRig(t, config{}, base).do(req)
				check(t, "requests", base.count(), c.requests)
				check(t, "the SDK would retry", client.retries(got), false)
				if strings.Contains(c.errFor, sdk) {
					wantErr(t, got.err, c.err)
					if answer, ok := errors.AsType[*llmthrottle.ProviderError](got.err); ok || c.body != "" {
						check(t, "body in the error", string(answer.Body), c.body)
					}
					return
				}
				wantErr(t, got.err, nil)
				check(t, "body and verdict", []string{got.body, got.header.Get(llmthrottle.VerdictHeader)}, []string{c.body, name})
			})
		}
	}
}

func TestALocalRefusalIsFinalAndTyped(t *testing.T) {
	for sdk, client := range clients {
		bubble(t, sdk, func(t *testing.T) {
			base := play(success)
			r := newRig(t, quota("openai", limits{RPM: 1}), base)
			r.ok(chat(t.Context()))
			got := r.do(chat(within(t, 20*time.Second), client.header...))
			refusal, _ := errors.AsType[*llmthrottle.Refusal](got.err)
			wantErr(t, got.err, llmthrottle.ErrBusy)
			check(t, "key and limit", []string{refusal.Key, refusal.Limit}, []string{"openai/m", "rpm"})
			between(t, "retry after", refusal.RetryAfter, time.Minute, 61*time.Second)
			check(t, "the SDK would retry", client.retries(got), false)
			check(t, "wait", got.took, 0)
			check(t, "requests", base.count(), 1)
		})
	}
}

func TestErrorBodiesOfAnyShapeAreRetriedAndDeliveredIntact(t *testing.T) {
	for name, body := range map[string]string{
		"array":    `[{"error":{"code":429}}]`,
		"string":   `{"error":"slow down"}`,
		"indented": "{\n  \"error\": {\n    \"code\": \"429\"\n  }\n}\n",
		"page":     "<html>" + strings.Repeat("busy ", 100_000) + "</html>",
		"empty":    "",
	} {
		bubble(t, name, func(t *testing.T) {
			var bodies []*tracked
			r := newRig(t, config{}, transportFunc(func(req *http.Request) (*http.Response, error) {
				bodies = append(bodies, &tracked{Reader: strings.NewReader(body)})
				return replyFrom(http.StatusTooManyRequests, bodies[len(bodies)-1])(req)
			}))
			check(t, "body", r.do(chat(t.Context())).body, body)
			check(t, "attempts", len(bodies), 6)
			for _, b := range bodies {
				check(t, "closes", b.closes.Load(), 1)
			}
		})
	}
}

func TestAHintIsAMinimumAndAHugeOneGoesBackAtOnce(t *testing.T) {
	bubble(t, "within the budget", func(t *testing.T) {
		r := newRig(t, config{}, play(throttled("Retry-After", "90"), success))
		between(t, "wait", r.ok(chat(t.Context())).took, 90*time.Second, 100*time.Second)
	})
	bubble(t, "beyond the deadline", func(t *testing.T) {
		got := newRig(t, config{}, throttled("Retry-After", "90")).do(chat(within(t, time.Minute)))
		check(t, "status and wait", []int{got.status, int(got.took)}, []int{429, 0})
	})
	bubble(t, "days", func(t *testing.T) {
		r := newRig(t, config{}, play(throttled("Retry-After", "200000"), success))
		got := r.do(chat(t.Context()))
		check(t, "wait", got.took, 0)
		check(t, "hint", got.header.Get("Retry-After"), "200000")
		between(t, "wait of the next call", r.ok(chat(t.Context())).took, time.Minute, 2*time.Minute)
	})
}

func TestBackoffNeverOverflows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := play(reply(http.StatusBadGateway, ""))
		newRig(t, config{Retry: llmthrottle.RetryPolicy{Attempts: 100, MaxElapsed: 24 * time.Hour}}, base).do(chat(t.Context()))
		check(t, "attempts", base.count(), 100)
		for i := 1; i < base.count(); i++ {
			between(t, "gap", base.sent[i].at.Sub(base.sent[i-1].at), 300*time.Millisecond, 30*time.Second)
		}
	})
}

func TestAnOutageDoesNotMultiplyTheLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := play(reply(http.StatusInternalServerError, ""))
		r := newRig(t, quota("openai", limits{RPM: 100_000}), base)
		var wg sync.WaitGroup
		for range 1000 {
			wg.Go(func() { check(t, "status", r.do(chat(t.Context())).status, 500) })
		}
		wg.Wait()
		between(t, "requests", base.count(), 1100, 1200)
	})
}

func TestAnErrorAboutOneCallPausesNobody(t *testing.T) {
	for name, body := range map[string]string{"billing": billingBody, "too large": tooLargeBody} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, config{}, play(reply(http.StatusTooManyRequests, body, "Retry-After", "30"), success))
			r.do(chat(t.Context()))
			check(t, "wait of the next call", r.ok(chat(t.Context())).took, 0)
		})
	}
}

func TestBillingWordsFromAlibabaAreAThrottle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, config{}, play(reply(http.StatusTooManyRequests, billingBody), success))
		r.ok(post(t.Context(), "https://dashscope.aliyuncs.com/compatible-mode/v1/chat/completions", chatBody))
	})
}

func TestOnlyBatchWaitsOutADailyQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const url = "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent"
		spent := reply(http.StatusTooManyRequests, `{"error":{"code":429,"status":"RESOURCE_EXHAUSTED","details":[
			{"@type":"type.googleapis.com/google.rpc.QuotaFailure","violations":[{"quotaId":"GenerateRequestsPerDayPerProjectPerModel","quotaValue":"50"}]},
			{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"20s"}]}}`)
		midnight := time.Now().Add(8 * time.Hour) // in the Pacific, since a bubble starts at midnight UTC
		r := newRig(t, config{}, transportFunc(func(req *http.Request) (*http.Response, error) {
			if time.Now().Before(midnight) {
				return spent(req)
			}
			return success(req)
		}))
		batch := r.start(post(llmthrottle.WithClass(t.Context(), llmthrottle.Batch), url, "{}"))
		got := r.do(post(t.Context(), url, "{}"))
		wantErr(t, got.err, llmthrottle.ErrExhausted)
		check(t, "wait", got.took, 0)
		between(t, "wait of batch", wantOK(t, <-batch).took, 8*time.Hour, 8*time.Hour+5*time.Minute)
	})
}

func TestAnErrorInsideAPlainReplyIsRetried(t *testing.T) {
	const inside = `{"error":{"code":429,"message":"Upstream is limited"}}`
	bubble(t, "then served", func(t *testing.T) {
		r := newRig(t, config{}, play(reply(http.StatusOK, inside), success))
		check(t, "reply", r.ok(chat(t.Context())).body, chatReply)
		check(t, "pauses", len(r.seen(observe.Paused)), 1)
	})
	bubble(t, "to the end", func(t *testing.T) {
		r := newRig(t, config{}, reply(http.StatusOK, inside))
		check(t, "reply", r.ok(chat(t.Context())).body, inside)
		check(t, "outcome", r.last().Outcome, observe.OutcomeFailed)
	})
}

func TestABrokenConnectionIsRepeatedOnlyWhenThatIsSafe(t *testing.T) {
	const stateful = `{"model":"m","input":"Hello","max_output_tokens":100,"previous_response_id":"r1"}`
	cut := func(req *http.Request) (*http.Response, error) {
		return replyFrom(http.StatusOK, io.NopCloser(io.MultiReader(strings.NewReader(chatReply[:40]), iotest.ErrReader(syscall.ECONNRESET))))(req)
	}
	for name, c := range map[string]struct {
		first    transportFunc
		body     string
		safe     bool
		want     error
		requests int
		charged  bool
	}{
		"stateless":                           {first: failWith(syscall.ECONNRESET), body: chatBody, requests: 2, charged: true},
		"stateful":                            {first: failWith(syscall.ECONNRESET), body: stateful, want: llmthrottle.ErrOutcomeUnknown, requests: 1, charged: true},
		"marked safe":                         {first: failWith(syscall.ECONNRESET), body: stateful, safe: true, requests: 2, charged: true},
		"stateless, cut":                      {first: cut, body: chatBody, requests: 2, charged: true},
		"stateful, cut":                       {first: cut, body: stateful, want: llmthrottle.ErrOutcomeUnknown, requests: 1, charged: true},
		"stateful, no dial":                   {first: failWith(&net.OpError{Op: "dial", Err: syscall.ENETUNREACH}), body: stateful, requests: 2},
		"stateful, no token":                  {first: failWith(errors.New(`oauth2: "invalid_grant"`)), body: stateful, requests: 2},
		"stateful, no token beneath a client": {first: failWith(&url.Error{Op: "Post", Err: errors.New("impersonate: status code 403")}), body: stateful, requests: 2},
		"bad certificate":                     {first: failWith(&tls.CertificateVerificationError{Err: io.ErrNoProgress}), body: chatBody, want: io.ErrNoProgress, requests: 1},
	} {
		bubble(t, name, func(t *testing.T) {
			base, ctx := play(c.first, success), t.Context()
			if c.safe {
				ctx = llmthrottle.SafeToRepeat(ctx)
			}
			r := newRig(t, quota("openai", limits{TPM: 10_000}), base)
			wantErr(t, r.do(post(ctx, "https://api.openai.com/v1/responses", c.body)).err, c.want)
			check(t, "requests", base.count(), c.requests)
			first := append(r.seen(observe.Retried), r.seen(observe.Settled)...)[0]
			check(t, "the first attempt kept its hold", first.Charged >= first.Held, c.charged)
		})
	}
}

func TestAnSDKIsToldNotToRepeatAStatefulCallWhoseReplyBreaks(t *testing.T) {
	for body, want := range map[string]string{chatBody: "", `{"model":"m","store":true}`: "false"} {
		synctest.Test(t, func(t *testing.T) {
			got := newRig(t, config{}, play(events(chatDelta, chatEnd))).do(post(t.Context(), chatURL, body))
			check(t, "X-Should-Retry", got.header.Get("X-Should-Retry"), want)
		})
	}
}

func TestAGatewayTimeoutIsRepeatedOnlyWhenThatIsSafe(t *testing.T) {
	for body, want := range map[string]int{chatBody: 2, `{"model":"m","conversation":"c"}`: 1} {
		for _, answer := range []string{"", `{"error":{"status":"UNAVAILABLE"}}`, `{"error":{"code":"InternalError"}}`} {
			synctest.Test(t, func(t *testing.T) {
				base := play(reply(http.StatusGatewayTimeout, answer), success)
				r := newRig(t, config{}, base)
				r.do(post(t.Context(), "https://dashscope.aliyuncs.com/compatible-mode/v1/responses", body))
				check(t, "requests after "+answer, base.count(), want)
				check(t, "outcome is unknown", r.last().Outcome == observe.OutcomeUnknown, want == 1)
			})
		}
	}
	synctest.Test(t, func(t *testing.T) {
		base := play(reply(http.StatusGatewayTimeout, "", "X-Should-Retry", "false"))
		r := newRig(t, quota("openai", limits{TPM: 10_000}), base)
		r.do(chat(t.Context()))
		check(t, "requests, when told not to retry", base.count(), 1)
		check(t, "charge", r.last().Charged, r.last().Held)
	})
	for safe, want := range map[bool]int{true: 2, false: 1} {
		synctest.Test(t, func(t *testing.T) {
			ctx := t.Context()
			if safe {
				ctx = llmthrottle.SafeToRepeat(ctx)
			}
			attempts, err := llmthrottle.Do(ctx, newRig(t, config{}, play()).Throttle, llmthrottle.Call{Provider: "openai", Model: "m"},
				func(_ context.Context, a *llmthrottle.Attempt) (int, error) {
					if a.Number > 1 {
						return a.Number, nil
					}
					a.Status = http.StatusGatewayTimeout
					return a.Number, errors.New("timed out")
				})
			check(t, "attempts", attempts, want)
			check(t, "outcome is unknown", errors.Is(err, llmthrottle.ErrOutcomeUnknown), want == 1)
		})
	}
}

func TestBatchWaitsOutADailyLimitThatReadsLikeAThrottle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const body = `{"error":{"code":"rate_limit_exceeded","message":"On tokens per day (TPD): Limit 100000, Used 99500, Requested 1500. Please try again in 14m24s."}}`
		r := newRig(t, config{}, play(reply(http.StatusTooManyRequests, body), success))
		batch := r.start(chat(llmthrottle.WithClass(t.Context(), llmthrottle.Batch)))
		wantErr(t, r.do(chat(t.Context())).err, llmthrottle.ErrExhausted)
		wantOK(t, <-batch)
	})
}

func TestBackoffHoldsNoSlotAndEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, quota("openai", limits{Concurrency: 1}), play(reply(http.StatusServiceUnavailable, "", "Retry-After", "60"), success))
		ctx, cancel := context.WithCancel(t.Context())
		sleeper := r.start(chat(ctx))
		check(t, "wait of another call", r.ok(chat(t.Context())).took, 0)
		cancel()
		wantErr(t, (<-sleeper).err, context.Canceled)
		check(t, "outcome", r.last().Outcome, observe.OutcomeCancelled)
	})
}

func TestAnErrorResponseHoldsNoSlotWhileItIsUnclosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, quota("openai", limits{Concurrency: 1}), play(reply(http.StatusBadRequest, "no"), success))
		r.open(chat(t.Context()))
		check(t, "wait of the next call", r.ok(chat(t.Context())).took, 0)
	})
}

func TestStackedThrottlesDoNotMultiplyRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := play(failWith(io.EOF))
		inner := newRig(t, config{}, base)
		wantErr(t, newRig(t, config{}, inner.transport).do(chat(t.Context())).err, retry.ErrAttempts)
		check(t, "requests", base.count(), 6)
	})
}

func TestOneWaveOfRefusalsSpendsTheRetryBudgetOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opens := time.Now().Add(time.Second)
		r := newRig(t, quota("openai", limits{RPM: 10_000}), transportFunc(func(req *http.Request) (*http.Response, error) {
			if time.Sleep(100 * time.Millisecond); time.Now().Before(opens) {
				return reply(http.StatusTooManyRequests, "", "Retry-After", "1")(req)
			}
			return success(req)
		}))
		var calls []<-chan result
		for range 500 {
			calls = append(calls, r.start(chat(t.Context())))
		}
		for _, c := range calls {
			wantOK(t, <-c)
		}
	})
}
