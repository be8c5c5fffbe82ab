package llmthrottle_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/observe"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
	"github.com/llmthrottle/llmthrottle/retry"
)

// withFallback returns a config in which "m" falls back to "small", and that to "big".
func withFallback(provider string, l limits) config {
	return config{Quotas: []llmthrottle.Quota{
		{Provider: provider, Model: "m", Limits: l, Fallback: []string{"small"}},
		{Provider: provider, Model: "small", Limits: l, Fallback: []string{"big"}, Abilities: llmthrottle.Abilities{ContextLength: 1000}},
		{Provider: provider, Model: "big", Limits: l, Abilities: llmthrottle.Abilities{ContextLength: 100_000, Tools: true}},
	}}
}

func TestACallFallsBackOnlyWhenItMustAndMay(t *testing.T) {
	soon := func(t *testing.T) context.Context { return within(t, 10*time.Second) }
	withTools := strings.Replace(chatBody, "{", `{"tools":[{"type":"function","function":{"name":"f"}}],`, 1)
	for name, c := range map[string]struct {
		ctx    func(*testing.T) context.Context
		body   string
		served string // or "" for a refusal
	}{
		"in a hurry":   {soon, chatBody, "small"},
		"able to wait": {(*testing.T).Context, chatBody, "m"},
		"forbidden":    {func(t *testing.T) context.Context { return llmthrottle.WithoutFallback(soon(t)) }, chatBody, ""},
		"long":         {soon, strings.Replace(chatBody, "Hello", strings.Repeat("word ", 2000), 1), "big"},
		"tools":        {soon, withTools, "big"},
		"schema":       {soon, strings.Replace(chatBody, "{", `{"response_format":{"type":"json_schema"},`, 1), ""},
	} {
		bubble(t, name, func(t *testing.T) {
			base := play(success)
			r := newRig(t, withFallback("openai", limits{RPM: 1}), base)
			r.ok(chat(t.Context()))
			got := r.do(post(c.ctx(t), chatURL, c.body))
			if c.served == "" {
				wantErr(t, got.err, llmthrottle.ErrBusy)
				check(t, "requests", base.count(), 1)
				return
			}
			check(t, "request", base.sent[1].body, strings.Replace(c.body, `"m"`, `"`+c.served+`"`, 1))
			check(t, "record", []string{r.last().Requested, r.last().Served, r.last().Key}, []string{"m", c.served, "openai/" + c.served})
			moved := c.served != "m"
			check(t, "header", got.header.Get(llmthrottle.FallbackHeader) == c.served, moved)
			check(t, "event", len(r.seen(observe.FellBack)) == 1, moved)
			check(t, "metric", r.Snapshot().Total.FallbacksServed == 1, moved)
		})
	}
}

func TestFallbackIsChargedToTheModelThatServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const url = "https://demo.openai.azure.com/openai/deployments/m/chat/completions"
		base := play(success)
		r := newRig(t, withFallback("azure", limits{RPM: 1}), base)
		for _, want := range []string{"m", "small", "big"} {
			r.ok(post(within(t, time.Second), url, chatBody))
			check(t, "URL", base.sent[base.count()-1].URL.String(), strings.Replace(url, "/m/", "/"+want+"/", 1))
		}
		wantErr(t, r.do(post(within(t, time.Second), url, chatBody)).err, llmthrottle.ErrBusy)
	})
}

func TestFallbackFollowsUsedUpRetriesButNotAStreamOrABadRequest(t *testing.T) {
	for name, c := range map[string]struct {
		answer transportFunc
		served string
	}{
		"overloaded":  {reply(529, ""), "big"},
		"bad request": {reply(400, ""), "m"},
		"stream":      {events(overloadedEvent), "m"},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, withFallback("anthropic", limits{RPM: 1000}), c.answer)
			r.do(post(t.Context(), messagesURL, streamBody))
			check(t, "served", r.last().Served, c.served)
		})
	}
}

func TestAFallbackThatIsTooSmallDoesNotHideAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := withFallback("generic", limits{TPM: 50})
		cfg.Quotas[0].Limits.TPM = 1e6
		r := newRig(t, cfg, reply(503, ""))
		r.do(chat(t.Context()))
		if err := r.seen(observe.Settled)[0].Err; errors.Is(err, llmthrottle.ErrTooLarge) || !errors.Is(err, retry.ErrAttempts) {
			t.Errorf("got %v, want the attempts to have run out", err)
		}
	})
}

func TestWithNoFallbackNoRequestNamesAnotherModel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := withFallback("anthropic", limits{RPM: 300})
		for i := range cfg.Quotas {
			cfg.Quotas[i].Fallback = nil
		}
		p := providertest.New(providertest.Config{Kind: providertest.Anthropic, Limits: providertest.Limits{RPM: 200}})
		r, random := newRig(t, cfg, p), rand.New(rand.NewPCG(1, 1))
		var wg sync.WaitGroup
		for range 2000 {
			p.Inject(randomFault(random))
			req := p.NewRequest(within(t, time.Duration(random.IntN(60))*time.Second), call{Model: "m", PromptBytes: 100, MaxOutput: 50, Stream: random.IntN(2) == 0})
			wg.Go(func() { r.do(req) })
			time.Sleep(2 * time.Second)
		}
		wg.Wait()
		synctest.Wait()
		stats := p.Stats()
		check(t, "models", stats.Models, map[string]int{"m": stats.Requests})
		between(t, "failed requests", stats.Failed+stats.Throttled, 50, 10_000)
	})
}
