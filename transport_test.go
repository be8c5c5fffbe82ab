package llmthrottle_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/observe"
	"github.com/llmthrottle/llmthrottle/providers"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

func TestABurstLosesNothingWithNoConfig(t *testing.T) {
	for _, kind := range providertest.Kinds() {
		bubble(t, string(kind), func(t *testing.T) {
			p := providertest.New(providertest.Config{
				Kind: kind, Limits: providertest.Limits{RPM: 120},
				Latency: providertest.Latency{Transit: 20 * time.Millisecond, FirstToken: 300 * time.Millisecond, TokensPerSecond: 50},
			})
			r := newRig(t, config{}, p)
			var wg sync.WaitGroup
			for i := range 300 {
				wg.Go(func() { r.ok(p.NewRequest(t.Context(), call{PromptBytes: 2000, MaxOutput: 100, Stream: i%2 == 0})) })
			}
			wg.Wait()
			check(t, "completed", p.Stats().Completed, 300)
			check(t, "succeeded", r.Snapshot().Total.Succeeded, 300)
		})
	}
}

func TestTheRequestIsTheCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := play(reply(http.StatusServiceUnavailable, ""), success)
		r := newRig(t, config{}, base)
		ctx := llmthrottle.WithTenant(t.Context(), "acme")
		req := chat(ctx, "Idempotency-Key", "once")
		req.Body, req.GetBody = io.NopCloser(iotest.OneByteReader(strings.NewReader(chatBody))), func() (io.ReadCloser, error) {
			t.Error("GetBody was called")
			return http.NoBody, nil
		}
		header := req.Header.Clone()

		check(t, "reply", r.ok(req).body, chatReply)
		check(t, "attempts", base.count(), 2)
		for _, sent := range base.sent {
			check(t, "body", sent.body, chatBody)
			check(t, "header", sent.Header, header)
			check(t, "URL", sent.URL.String(), chatURL)
			check(t, "same context", sent.Context() == ctx, true)
		}
	})
}

func TestCompressedBodiesPassUnchangedAndAreRead(t *testing.T) {
	zip := func(s string) string {
		var b bytes.Buffer
		w := gzip.NewWriter(&b)
		_, _ = io.WriteString(w, s)
		w.Close()
		return b.String()
	}
	base := play(reply(http.StatusOK, zip(chatReply), "Content-Encoding", "gzip"))
	r := newRig(t, config{}, base)
	got := r.ok(post(t.Context(), chatURL, zip(chatBody), "Content-Encoding", "gzip"))
	check(t, "bodies", []string{base.sent[0].body, got.body}, []string{zip(chatBody), zip(chatReply)})
	check(t, "model", r.last().Served, "m")
	check(t, "usage", r.last().Usage, llmthrottle.Usage{Input: 8, Output: 2})
}

func TestRequestsThatRunNoModelPassThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, quota("anthropic", limits{RPM: 1}), success)
		for range 1000 {
			r.ok(post(t.Context(), messagesURL+"/count_tokens", chatBody))
		}
		check(t, "wait of a model call", r.ok(post(t.Context(), messagesURL, chatBody)).took, 0)
		s := r.Snapshot()
		check(t, "passed through and calls", []int64{s.PassedThrough, s.Total.Calls}, []int64{1000, 1})
	})
}

func TestAnotherServiceWithTheSamePathPassesThrough(t *testing.T) {
	const sms = `{"to":"15550100","text":"Your code is 1"}`
	for _, url := range []string{"https://sms.test/v1/messages", "https://survey.test/responses"} {
		base := play(failWith(io.ErrUnexpectedEOF))
		r := newRig(t, config{}, base)
		wantErr(t, r.do(post(t.Context(), url, sms)).err, io.ErrUnexpectedEOF)
		check(t, "body", base.sent[0].body, sms)
		check(t, "requests and passed through", []int64{int64(base.count()), r.Snapshot().PassedThrough}, []int64{1, 1})
	}
}

func TestAStalledUploadEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		req := chat(within(t, time.Second))
		req.Body, _ = io.Pipe()
		got := newRig(t, config{}, success).do(req)
		wantErr(t, got.err, context.DeadlineExceeded)
		check(t, "wait", got.took, time.Second)
	})
}

func TestABadRequestBodyIsNeverSent(t *testing.T) {
	broken := errors.New("disk fault")
	for name, c := range map[string]struct {
		body   io.Reader
		length int64
		want   string
	}{
		"unreadable": {iotest.ErrReader(broken), 10, "disk fault"},
		"short":      {strings.NewReader(chatBody), 5000, "ContentLength of 5000"},
		"too long":   {strings.NewReader(chatBody), 1<<30 + 1, "too large"},
	} {
		t.Run(name, func(t *testing.T) {
			base, req, body := play(success), chat(t.Context()), &tracked{Reader: c.body}
			req.Body, req.ContentLength = body, c.length
			if err := newRig(t, config{}, base).do(req).err; err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got error %v, want one with %q", err, c.want)
			}
			check(t, "requests and closes", []int{base.count(), int(body.closes.Load())}, []int{0, 1})
		})
	}
}

func TestAnUnknownClassIsNamed(t *testing.T) {
	r := newRig(t, config{Classes: []llmthrottle.ClassPolicy{{Class: "eval", Order: 25}}}, success)
	r.ok(chat(llmthrottle.WithClass(t.Context(), "eval")))
	if err := r.do(chat(llmthrottle.WithClass(t.Context(), "evil"))).err; err == nil || !strings.Contains(err.Error(), `no class "evil"`) {
		t.Errorf("got error %v", err)
	}
	check(t, "label", r.last().Labels.Class, observe.Other)
}

func TestASignedRequestIsNeverEditedOrHeldUntilItExpires(t *testing.T) {
	const url = "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/converse"
	signed := func(t *testing.T, at time.Time) *http.Request {
		return post(t.Context(), url, chatBody, "Authorization", "AWS4-HMAC-SHA256 Credential=dummy", "X-Amz-Date", at.UTC().Format("20060102T150405Z"))
	}
	for name, c := range map[string]struct{ age, last time.Duration }{
		"fresh":                   {0, 4 * time.Minute},
		"already old":             {3 * time.Minute, time.Minute},
		"signed by a fast clock":  {-time.Hour, 4 * time.Minute},
		"signed by another clock": {24 * time.Hour, 4 * time.Minute},
	} {
		bubble(t, name, func(t *testing.T) {
			base, start := play(success), time.Now()
			r := newRig(t, withFallback("bedrock", limits{RPM: 6}), base)
			var results []<-chan result
			for range 60 {
				results = append(results, r.start(signed(t, start.Add(-c.age))))
			}
			wantErr(t, (<-results[59]).err, llmthrottle.ErrBusy)
			time.Sleep(time.Hour)
			between(t, "the last send", base.sent[base.count()-1].at.Sub(start), c.last-time.Minute, c.last)
			for _, sent := range base.sent {
				check(t, "request", sent.URL.String()+sent.body, url+chatBody)
			}
		})
	}
	bubble(t, "retries", func(t *testing.T) {
		base := play(reply(http.StatusServiceUnavailable, "", "Retry-After", "100"))
		got := newRig(t, config{}, base).do(signed(t, time.Now().Add(-time.Minute)))
		check(t, "status and attempts", []int{got.status, base.count()}, []int{503, 2})
	})
}

func TestTheEstimatorDecidesTheHold(t *testing.T) {
	r := newRig(t, quota("generic", limits{TPM: 10_000}), success, llmthrottle.WithEstimator(func(c providers.Call, body []byte) llmthrottle.Estimate {
		return llmthrottle.Estimate{Input: int64(len(body)), MaxOutput: c.Estimate.MaxOutput}
	}))
	r.ok(post(t.Context(), "https://llm.test/v1/chat/completions", chatBody))
	check(t, "held and charged", []int64{r.last().Held, r.last().Charged}, []int64{int64(len(chatBody)) + 100, 10})
}

func TestTheFakeClockDrivesQueuesAndBackoff(t *testing.T) {
	c := new(clock.Fake)
	base := play(success, reply(http.StatusServiceUnavailable, ""), success)
	r := newRig(t, quota("openai", limits{RPM: 1}), base, llmthrottle.WithClock(c))
	r.ok(chat(t.Context()))
	done := make(chan result)
	go func() { done <- r.do(chat(t.Context())) }()
	for _, d := range []time.Duration{time.Minute, time.Second, time.Minute} {
		c.BlockUntil(1)
		c.Advance(d)
	}
	wantOK(t, <-done)
	between(t, "time queued", r.last().Queued, 119*time.Second, 121*time.Second)
}

func TestClientSendsOverTheNetwork(t *testing.T) {
	server := httptest.NewServer(providertest.New(providertest.Config{}))
	defer server.Close()
	r := newRig(t, config{}, nil)
	client := r.Client()
	defer client.CloseIdleConnections()
	wantOK(t, fetch(transportFunc(client.Do), post(t.Context(), server.URL+"/v1/chat/completions", chatBody)))
	check(t, "output", r.last().Usage.Output, 16)
}

func TestPromptsAndCredentialsAppearNowhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const secret = "hush"
		var text bytes.Buffer
		echo := `{"error":{"message":"hush is not allowed","code":"insufficient_quota"}}`
		base := play(failWith(errors.New("proxy rejects hush")), reply(http.StatusTooManyRequests, echo))
		r := newRig(t, config{}, base, llmthrottle.WithLogger(slog.New(slog.NewTextHandler(&text, &slog.HandlerOptions{Level: slog.LevelDebug}))))
		got := r.do(post(t.Context(), chatURL+"?key=hush", strings.Replace(chatBody, "Hello", secret, 1),
			"Authorization", "Bearer sk-hush", "X-Stainless-Retry-Count", "0"))
		text.WriteString(got.err.Error() + toJSON(t, r.Snapshot()) + toJSON(t, r.last()))
		if s := text.String(); strings.Contains(s, secret) || !strings.Contains(s, "llmthrottle: retried") {
			t.Error(s)
		}
	})
}
