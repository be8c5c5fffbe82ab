package providertest_test

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	. "github.com/llmthrottle/llmthrottle/providers/providertest" //nolint:revive // the tests read as the package's own
)

func TestWhatACallCosts(t *testing.T) {
	// The prompt is 8,000 tokens, half of them cached by an earlier call.
	call := Call{PromptBytes: 32_000, PrefixBytes: 16_000, MaxOutput: 10_000, Output: 1000}
	for _, c := range []struct {
		cfg   Config
		limit string
		want  float64
	}{
		{Config{Kind: OpenAI}, "tpm", 8002},
		{Config{Kind: OpenAI, Charge: ChargeLarger}, "tpm", 10_000},
		{Config{Kind: OpenAI, Charge: ChargeSum}, "tpm", 18_002},
		{Config{Kind: OpenAI, BytesPerToken: 2}, "tpm", 8002},
		{Config{Kind: Anthropic}, "input_tpm", 4000},
		{Config{Kind: Anthropic, BytesPerToken: 2}, "input_tpm", 8000},
		{Config{Kind: Anthropic}, "output_tpm", 1000},
		{Config{Kind: Azure}, "tpm", 18_002},
		{Config{Kind: AzurePTU}, "tpm", 8000},
		{Config{Kind: Bedrock}, "tpm", 9000},
		{Config{Kind: Bedrock, OutputWeight: 15}, "tpd", 19_000},
		{Config{Kind: BedrockMantle}, "input_tpm", 5000},
		{Config{Kind: Gemini}, "input_tpm", 8000},
		{Config{Kind: Vertex}, "tpm", 9000},
		{Config{Kind: VertexProvisioned}, "tpm", 12_400},
		{Config{Kind: VertexClaude}, "input_tpm", 4000},
		{Config{Kind: Alibaba}, "tpm", 9000},
		{Config{Kind: Groq}, "tpm", 14_001},
		{Config{Kind: Mistral}, "tpm", 5000},
		{Config{Kind: Generic}, "tpm", 9000},
		{Config{Kind: DeepSeek}, "rpm", 1},
	} {
		c.cfg.Limits = Limits{RPM: 600, TPM: 1e7, TPD: 1e9, InputTPM: 1e7, OutputTPM: 1e7}
		equal(t, fmt.Sprintf("%s, charge %d: %s spent", c.cfg.Kind, c.cfg.Charge, c.limit), newRig(t, c.cfg).costAgain(call, c.limit), c.want)
	}
}

func TestWhatACallCostsOnSomeModels(t *testing.T) {
	// Each prompt has 10,000 tokens cached by an earlier call, and each reply is 1,000.
	for _, c := range []struct {
		kind   Kind
		model  string
		prompt int
		limit  string
		want   float64
	}{
		{Anthropic, "claude-3-5-haiku-20241022", 30_000, "input_tpm", 30_000},
		{Anthropic, "claude-3-5-haiku-20241022", 30_000, "tpm", 31_000},
		{Anthropic, "claude-haiku-4-5", 30_000, "input_tpm", 20_000},
		{VertexProvisioned, "gemini-2.5-pro", 200_000, "tpm", 199_000},
		{VertexProvisioned, "gemini-2.5-pro", 300_000, "tpm", 594_000},
		{VertexProvisioned, "gemini-2.5-flash", 300_000, "tpm", 299_000},
	} {
		r := newRig(t, Config{Kind: c.kind, Limits: Limits{TPM: 1e7, InputTPM: 1e7}})
		call := Call{Model: c.model, PromptBytes: 4 * c.prompt, PrefixBytes: 40_000, Output: 1000}
		equal(t, fmt.Sprintf("%s, prompt of %d: %s spent", c.model, c.prompt, c.limit), r.costAgain(call, c.limit), c.want)
	}
}

func TestAzureChargesTheCapOfEachCandidate(t *testing.T) {
	r := newRig(t, Config{Kind: Azure, Limits: Limits{TPM: 100_000}})
	body := strings.NewReader(`{"prompt":"hi","max_tokens":1000,"best_of":5}`)
	r.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/openai/deployments/d/completions", body))
	equal(t, "spent", r.Stats().Limits["tpm"].Spent, 5002)
}

func TestWhichRefusalsSpendARequest(t *testing.T) {
	perMinute, perDay := Limits{RPM: 1}, Limits{RPD: 1}
	for _, c := range []struct {
		kind   Kind
		limits Limits
		status int
		spends bool
	}{
		{OpenAI, perMinute, 429, true},
		{OpenAI, perDay, 429, false},
		{Azure, perMinute, 429, true},
		{Gemini, perMinute, 400, true},
		{Gemini, perDay, 500, true},
		{Gemini, perMinute, 429, false},
		{Anthropic, perMinute, 429, false},
	} {
		r := newRig(t, Config{Kind: c.kind, Limits: c.limits})
		r.Inject(Fault{Status: c.status})
		r.expect(c.status, Call{})
		equal(t, fmt.Sprintf("%+v: the next call is refused", c), r.burst(1, Call{}) == 0, c.spends)
	}
}

func TestOpenAIHintIsTheTimeUntilTheCallFits(t *testing.T) {
	r := newRig(t, Config{Limits: Limits{TPM: 30_000, RPM: 100}})
	h := r.expect(200, tokens(18_926)).Header()
	equal(t, "remaining", h.Get("x-ratelimit-remaining-tokens"), "11072")
	equal(t, "reset", h.Get("x-ratelimit-reset-tokens"), "37.856s")
	refused := r.expect(429, tokens(11_157))
	if body := string(refused.Body()); !strings.Contains(body, "Limit 30000, Used 18928, Requested 11159. Please try again in 174ms") {
		t.Errorf("body = %s", body)
	}
	equal(t, "requests left, the refusal having spent one", refused.Header().Get("x-ratelimit-remaining-requests"), "98")
	r.Advance(173 * time.Millisecond)
	r.expect(429, tokens(11_157))
	r.Advance(time.Millisecond)
	r.expect(200, tokens(11_157))
	if body := string(r.expect(429, tokens(30_000)).Body()); !strings.Contains(body, "Request too large") {
		t.Errorf("body = %s", body)
	}
}

func TestAnthropicAllowsAnOverdraftAndMetersOutput(t *testing.T) {
	r := newRig(t, Config{Kind: Anthropic, Limits: Limits{InputTPM: 30_000}})
	r.expect(200, tokens(57_000))
	equal(t, "retry-after", r.expect(429, tokens(998)).Header().Get("Retry-After"), "56")

	r = newRig(t, Config{Kind: Anthropic, Limits: Limits{OutputTPM: 6000}, Latency: Latency{TokensPerSecond: 200}})
	long := Call{MaxOutput: 64_000, Output: 20_000, Stream: true}
	equal(t, "remaining at the start", r.expect(200, long).Header().Get("anthropic-ratelimit-output-tokens-remaining"), "6000")
	r.Advance(20*time.Second + 400*time.Millisecond)
	probe := r.expect(200, long)
	probe.cancel()
	equal(t, "remaining, to the nearest thousand", probe.Header().Get("anthropic-ratelimit-output-tokens-remaining"), "4000")
	r.Advance(40 * time.Second)
	r.expect(429, long)
}

func TestBedrockHoldsTheCapAndRefundsIt(t *testing.T) {
	r := newRig(t, Config{Kind: Bedrock, Limits: Limits{TPM: 72_000}, Latency: Latency{FirstToken: time.Millisecond}})
	call := Call{PromptBytes: 16_000, MaxOutput: 32_000, Output: 1000}
	equal(t, "admitted at 36,000 each", r.burst(5, call), 2)
	r.Advance(time.Millisecond)
	equal(t, "admitted once those cost 9,000 each", r.burst(5, call), 1)
}

func TestShapes(t *testing.T) {
	// Sixty calls are made at 0:30. The table has how many more get in at 0:59, 1:15 and 1:31.
	for shape, want := range map[Shape][3]int{
		Bucket:         {29, 16, 16},
		ClockWindow:    {0, 60, 0},
		SlidingWindow:  {0, 0, 60},
		WeightedWindow: {0, 15, 16},
	} {
		r := newRig(t, Config{Kind: DeepSeek, Limits: Limits{RPM: 60}, Shape: shape})
		r.Advance(30 * time.Second)
		equal(t, "first burst", r.burst(100, Call{}), 60)
		var got [3]int
		for i, wait := range []time.Duration{29, 16, 16} {
			r.Advance(wait * time.Second)
			got[i] = r.burst(100, Call{})
		}
		equal(t, fmt.Sprint("shape ", shape), got, want)
	}
}

func TestEveryShapeGivesAnHonestHint(t *testing.T) {
	for shape := Bucket; shape <= WeightedWindow; shape++ {
		r := newRig(t, Config{Kind: AzurePTU, Charge: ChargePrompt, Limits: Limits{TPM: 10_000}, Shape: shape, Seed: 3})
		for range 20 {
			r.Advance(700 * time.Millisecond)
			r.burst(10, tokens(3000))
			wait, err := time.ParseDuration(r.expect(429, tokens(3000)).Header().Get("retry-after-ms") + "ms")
			if err != nil {
				t.Fatal(err)
			}
			r.Advance(wait - 2*time.Millisecond)
			r.expect(429, tokens(3000))
			r.Advance(2 * time.Millisecond)
			r.expect(200, tokens(3000))
		}
	}
}

func TestAWindowRefundsOnlyWhatItWasCharged(t *testing.T) {
	for _, shape := range []Shape{ClockWindow, SlidingWindow} {
		r := newRig(t, Config{Kind: Generic, Limits: Limits{TPM: 10_000}, Shape: shape, Latency: Latency{FirstToken: 70 * time.Second}})
		call := Call{PromptBytes: 4, MaxOutput: 8999, Output: 1}
		r.send(call)
		r.Advance(65 * time.Second)
		equal(t, "admitted in the next window", r.burst(2, call), 1)
		r.Advance(10 * time.Second)
		equal(t, "admitted after the first call's refund", r.burst(2, call), 0)
	}
}

func TestShortWindows(t *testing.T) {
	for _, c := range []struct {
		cfg  Config
		want int
	}{
		{Config{Kind: Azure}, 100},
		{Config{Kind: Azure, RequestWindow: time.Second}, 10},
		{Config{Kind: Alibaba}, 10},
		{Config{Kind: OpenAI}, 600},
	} {
		c.cfg.Limits.RPM = 600
		equal(t, string(c.cfg.Kind)+" burst", newRig(t, c.cfg).burst(1000, Call{}), c.want)
	}
}

func TestGeminiResetsOnTheMinuteAndAtMidnightPacific(t *testing.T) {
	r := newRig(t, Config{Kind: Gemini, Limits: Limits{RPM: 1, RPD: 2}})
	r.Advance(23600 * time.Millisecond)
	r.expect(200, Call{})
	contains(t, r.expect(429, Call{}).Body(), "retry in 36.4s", `"retryDelay":"36s"`, `"quotaValue":"1"`, "PerMinute")
	r.Advance(36400 * time.Millisecond)
	r.expect(200, Call{})
	r.Advance(8*time.Hour - time.Minute - time.Second)
	contains(t, r.expect(429, Call{}).Body(), "PerDay")
	r.Advance(time.Second)
	r.expect(200, Call{})
}

func contains(t *testing.T, body []byte, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(body), part) {
			t.Errorf("no %q in %s", part, body)
		}
	}
}

func TestSpillover(t *testing.T) {
	r := newRig(t, Config{Kind: AzurePTU, Limits: Limits{TPM: 1000}})
	r.expect(200, tokens(5000)) // refused only when already full
	r.expect(429, tokens(1))
	spilled := r.expect(200, Call{Model: "ptu", Header: http.Header{"X-Ms-Spillover-Deployment": {"paygo"}}})
	equal(t, "spilled from", spilled.Header().Get("x-ms-spillover-from-deployment"), "ptu")
	equal(t, "served by", spilled.Header().Get("x-ms-deployment-name"), "paygo")
	equal(t, "spent", r.Stats().Limits["tpm"].Spent, 5004)

	r = newRig(t, Config{Kind: VertexProvisioned, Limits: Limits{TPM: 39_000}})
	equal(t, "first spilled", r.expect(200, tokens(15_000)).Spilled, false)
	equal(t, "second spilled", r.expect(200, tokens(15_000)).Spilled, true)
	dedicated := tokens(15_000)
	dedicated.Header = http.Header{"X-Vertex-Ai-Llm-Request-Type": {"dedicated"}}
	contains(t, r.expect(429, dedicated).Body(), "Exceeded the Provisioned Throughput")
}

func TestMantleCutsGenerationShort(t *testing.T) {
	r := newRig(t, Config{Kind: BedrockMantle, Limits: Limits{OutputTPM: 600}, Latency: Latency{TokensPerSecond: 110}})
	e := r.send(Call{Output: 5000})
	r.Advance(time.Minute)
	if !e.CutShort || e.Status != 200 || e.Result.Usage.Output < 660 || e.Result.Usage.Output > 671 {
		t.Errorf("status %d, %+v; want a 200 cut short after 6 s, at 660 tokens", e.Status, e.Result)
	}
}

func TestConcurrency(t *testing.T) {
	slow := Latency{FirstToken: time.Second}
	r := newRig(t, Config{Kind: DeepSeek, Limits: Limits{Concurrency: 2}, Latency: slow})
	equal(t, "admitted", r.burst(5, Call{}), 2)

	r = newRig(t, Config{Kind: Ollama, Limits: Limits{Concurrency: 1, Queue: 2}, Latency: slow})
	start := r.Now()
	r.send(Call{})
	second, third := r.send(Call{}), r.send(Call{})
	r.expect(503, Call{})
	second.cancel()
	r.Advance(time.Minute)
	equal(t, "the third call's time", third.ended.Sub(start), 2*time.Second)
	equal(t, "in flight", r.Stats().InFlight, 0)
	equal(t, "concurrency", r.Stats().Limits["concurrency"], LimitStats{Spent: 2, Allowed: 60})
}

func TestBurstProtectionAllowsAWarmUp(t *testing.T) {
	cfg := Config{Kind: Alibaba, Limits: Limits{RPM: 6000}, BurstProtection: true}
	r := newRig(t, cfg)
	if n := r.burst(100, Call{}); n < 30 || n > 40 {
		t.Errorf("%d of a cold burst of 100 got in, want 30 to 40", n)
	}
	contains(t, r.expect(429, Call{}).Body(), "limit_burst_rate")

	r = newRig(t, cfg)
	for perSecond := 20.0; perSecond < 100; perSecond += 3 / perSecond {
		r.expect(200, Call{})
		r.Advance(time.Duration(float64(time.Second) / perSecond))
	}
}

func TestOtherProgramAndCapacityChanges(t *testing.T) {
	r := newRig(t, Config{Kind: DeepSeek, Limits: Limits{RPM: 600}, OtherShare: 0.25})
	minute := func(want int) {
		t.Helper()
		admitted, before := 0, r.Stats().Limits["rpm"].Allowed
		for range 60 {
			r.Advance(time.Second)
			admitted += r.burst(20, Call{})
		}
		if allowed := r.Stats().Limits["rpm"].Allowed - before; math.Abs(float64(admitted-want)) > 2 || math.Abs(allowed-float64(want)) > 0.01 {
			t.Errorf("admitted %d of %v allowed, want %d", admitted, allowed, want)
		}
	}
	r.burst(600, Call{})
	minute(450)
	r.SetOtherShare(0)
	r.SetLimits(Limits{RPM: 240})
	minute(240)
}

func TestPromptCache(t *testing.T) {
	r := newRig(t, Config{Kind: Anthropic, Latency: Latency{FirstToken: time.Second}})
	call := Call{PromptBytes: 10_000, PrefixBytes: 8000, PrefixID: 1, Output: 1}
	usage := func(c Call, wait time.Duration) Usage {
		e := r.send(c)
		r.Advance(wait)
		return e.Result.Usage
	}
	write, read := Usage{Input: 500, CacheWrite: 2000, Output: 1}, Usage{Input: 500, CacheRead: 2000, Output: 1}
	r.send(call)
	equal(t, "a call sent with the first", usage(call, time.Second), write)
	equal(t, "a later call", usage(call, 6*time.Minute), read)
	equal(t, "a call after expiry", usage(call, time.Second), write)
	call.PrefixID = 2
	equal(t, "another prefix", usage(call, time.Second), write)
}

func TestJitterReordersCallsTheSameWayForOneSeed(t *testing.T) {
	order := func(seed uint64) (ends string) {
		r := newRig(t, Config{Seed: seed, Latency: Latency{Jitter: time.Second}})
		for _, name := range "abcdefghij" {
			r.Send(Call{}, func(Response) {}, func(Result) { ends += string(name) })
		}
		r.Advance(2 * time.Second)
		return ends
	}
	if a := order(1); len(a) != 10 || a == "abcdefghij" || a != order(1) || a == order(2) {
		t.Errorf("orders: %s, %s and, for another seed, %s", a, order(1), order(2))
	}
}

func TestValidateNamesTheField(t *testing.T) {
	for want, cfg := range map[string]Config{
		`"opnai"`:         {Kind: "opnai"},
		"OtherShare":      {OtherShare: 2},
		"BytesPerToken":   {BytesPerToken: math.NaN()},
		"Latency.Transit": {Latency: Latency{Transit: -1}},
		"TPM:-1":          {Limits: Limits{TPM: -1}},
	} {
		if err := cfg.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that names %s", err, want)
		}
	}
}

func BenchmarkSend(b *testing.B) {
	r := newRig(nil, Config{Kind: Anthropic, Limits: Limits{RPM: 1e6, InputTPM: 1e9, OutputTPM: 1e9},
		Latency: Latency{Transit: 10 * time.Millisecond, FirstToken: time.Second, TokensPerSecond: 50}})
	for b.Loop() {
		r.Send(Call{PromptBytes: 4000, Output: 200}, func(Response) {}, func(Result) {})
		r.Advance(50 * time.Millisecond)
	}
}
