package simulate_test

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/llmthrottle/llmthrottle/planner"
	"github.com/llmthrottle/llmthrottle/planner/simulate"
	"github.com/llmthrottle/llmthrottle/providers"
	"github.com/llmthrottle/llmthrottle/queue"
)

// scenario has one workload of calls of 3,000 and 700 tokens on q.
func scenario(q providers.Quota, rpm float64, stages ...simulate.Stage) simulate.Scenario {
	if q.Model == "" {
		q.Model = "m"
	}
	return simulate.Scenario{Stages: stages, Plan: planner.Plan{
		Quotas:    []providers.Quota{q},
		Workloads: []planner.Workload{{RequestsPerMinute: rpm, Call: planner.Call{Model: q.Model, InputTokens: 3000, OutputTokens: 700}}},
	}}
}

func generic(l providers.Limits) providers.Quota {
	return providers.Quota{Provider: "generic", Limits: l}
}

func run(t testing.TB, s simulate.Scenario) *simulate.Report {
	t.Helper()
	r, err := simulate.Run(s)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func near(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if !(math.Abs(got-want) <= share*want) {
		t.Errorf("%s is %.2f, want %.2f within %v%%", what, got, want, 100*share)
	}
}

func TestSteadyLoadAgreesWithThePlan(t *testing.T) {
	type limits = providers.Limits
	tpm := limits{TPM: 1e6}
	for name, q := range map[string]providers.Quota{
		"requests":    generic(limits{RPM: 300, TPM: 3e6}),
		"tokens":      generic(limits{RPM: 1000, TPM: 1e6}),
		"openai":      {Provider: "openai", Limits: tpm},
		"settled":     {Provider: "openai", Accounting: "default", Limits: tpm},
		"azure":       {Provider: "azure", Limits: limits{RPM: 6000, TPM: 1e6}},
		"ptus":        {Provider: "azure", PTUs: 100, TPMPerUnit: 10_000},
		"input":       {Provider: "anthropic", Limits: limits{InputTPM: 800_000, OutputTPM: 400_000}},
		"output":      {Provider: "anthropic", Limits: limits{InputTPM: 2e6, OutputTPM: 160_000}},
		"bedrock":     {Provider: "bedrock", Model: "us.anthropic.claude-sonnet-5", Limits: limits{TPM: 2e6}},
		"mantle":      {Provider: "bedrock-mantle", Limits: limits{InputTPM: 1e6, OutputTPM: 400_000}},
		"gemini":      {Provider: "gemini", Limits: limits{InputTPM: 1e6}},
		"vertex":      {Provider: "vertex", Model: "gemini-2.5-pro", Limits: tpm},
		"gsus":        {Provider: "vertex", Model: "gemini-2.5-pro", GSUs: 45, Burst: 30 * time.Second},
		"alibaba":     {Provider: "alibaba", Limits: tpm},
		"groq":        {Provider: "groq", Limits: tpm},
		"mistral":     {Provider: "mistral", Limits: tpm},
		"cerebras":    {Provider: "cerebras", Limits: tpm},
		"concurrency": {Provider: "vllm", Limits: limits{Concurrency: 50}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario(q, 350, simulate.Stage{Duration: 20 * time.Minute, Load: 1})
			w := &s.Plan.Workloads[0]
			s.Plan.SafetyFactor, w.Call.MaxOutputTokens, w.Call.ServiceTime = 0.8, 1000, 10*time.Second
			plan, err := planner.Evaluate(s.Plan)
			if err != nil {
				t.Fatal(err)
			}
			r := run(t, s)
			near(t, "the steady rate", r.Throttled.SteadyRPM, plan.SustainableRPM, 0.03)
			if r.Binding != plan.Binding || r.Throttled.SuccessRate != 1 {
				t.Errorf("%s binds and %v succeed, want %s and all", r.Binding, r.Throttled.SuccessRate, plan.Binding)
			}
		})
	}
}

func TestRetryMultiplier(t *testing.T) {
	s := scenario(generic(providers.Limits{RPM: 1000, TPM: 3e6}), 600)
	s.Plan.SafetyFactor, s.Plan.Workloads[0].RetryMultiplier = 0.8, 1.12
	r := run(t, s).Throttled
	near(t, "the steady rate", r.SteadyRPM, 579.15, 0.01)
	near(t, "attempts a call", float64(r.Attempts)/float64(r.Calls), 1.12, 0.01)
}

func TestHaiku35PaysForCacheReads(t *testing.T) {
	q := providers.Quota{Provider: "anthropic", BaseModel: "claude-3-5-haiku-20241022", Limits: providers.Limits{InputTPM: 300_000}}
	s := scenario(q, 300, simulate.Stage{Duration: 6 * time.Minute, Load: 1})
	s.Plan.Workloads[0].Call.CachedTokens = 2000
	near(t, "the steady rate", run(t, s).Throttled.SteadyRPM, 100, 0.03)
}

func TestStepsKeepTheirOwnCaps(t *testing.T) {
	step := func(model string, maxOutput float64) planner.Step {
		return planner.Step{Call: planner.Call{Model: model, InputTokens: 2000, OutputTokens: 20, MaxOutputTokens: maxOutput}}
	}
	s := scenario(providers.Quota{Provider: "azure", Limits: providers.Limits{TPM: 1e6}}, 0, simulate.Stage{Duration: time.Minute, Load: 1})
	s.Plan.Quotas = append(s.Plan.Quotas, providers.Quota{Provider: "azure", Model: "writer"})
	s.Plan.Workloads[0] = planner.Workload{JourneysPerMinute: 10, Turns: 1, Steps: []planner.Step{step("m", 50), step("m", 150), step("writer", 16_000)}}
	r, demand := run(t, s), 0.0
	for _, d := range r.Demand {
		demand += d * float64(r.Step) / 60
	}
	near(t, "the tokens demanded", demand, 10*(2050+2150), 1e-9)
}

func TestATraceTakesAfterItsWorkload(t *testing.T) {
	s := scenario(generic(providers.Limits{RPM: 1000}), 60)
	s.Plan.Quotas = append(s.Plan.Quotas, providers.Quota{Provider: "generic", Model: "traced", Limits: providers.Limits{RPM: 5000}})
	s.Trace = slices.Repeat([]simulate.Call{{Input: 100, Output: 10}}, 1000)
	s.Plan.Workloads = append(s.Plan.Workloads, planner.Workload{RetryMultiplier: 2, Call: planner.Call{Model: "traced", ServiceTime: 30 * time.Second}})
	r := run(t, s)
	if r.Quota != "generic/traced" {
		t.Errorf("%s is simulated", r.Quota)
	}
	near(t, "attempts", float64(r.Throttled.Attempts), 2000, 0.05)
	near(t, "the time of a call", r.Throttled.Total.Mean, 60, 0.05)
}

func TestRepliesThatAreCutShortFail(t *testing.T) {
	s := scenario(providers.Quota{Provider: "bedrock-mantle", Limits: providers.Limits{OutputTPM: 30_000}}, 100, simulate.Stage{Duration: 5 * time.Minute, Load: 1})
	r := run(t, s)
	if got := r.Unthrottled; got.CutShort < 250 || got.Failed != got.CutShort {
		t.Errorf("unthrottled: %+v", got.Tally)
	}
	if got := r.Throttled; got.Failed != got.CutShort || got.Succeeded < 2*r.Unthrottled.Succeeded {
		t.Errorf("throttled: %+v", got.Tally)
	}
}

func TestFractionsOfCallsAddUp(t *testing.T) {
	s := scenario(generic(providers.Limits{RPM: 100}), 1, slices.Repeat([]simulate.Stage{{Duration: 20 * time.Second, Load: 1, Burst: 1}}, 6)...)
	s.Plan.Workloads = slices.Repeat(s.Plan.Workloads, 3)
	if got := run(t, s).Traffic.Calls; got != 3*2+6 {
		t.Errorf("got %d calls, want 2 of each workload and 6 in bursts", got)
	}
}

func TestStages(t *testing.T) {
	// The burst leaves 1,200 calls beyond the refill. The bucket has 570 to spare,
	// and the rest drain at 300 a minute.
	r := run(t, scenario(generic(providers.Limits{RPM: 600}), 300,
		simulate.Stage{Name: "sustained", Duration: 2 * time.Minute, Load: 1},
		simulate.Stage{Duration: time.Minute, RequestsPerMinute: 1800},
		simulate.Stage{Name: "recovery", Duration: 6 * time.Minute, Load: 1},
	))
	with, without := r.Throttled, r.Unthrottled
	near(t, "the deepest queue", float64(with.PeakWaiting), 630, 0.05)
	near(t, "the longest wait", with.Queue.Max, 63, 0.05)
	near(t, "recovery", float64(with.Recovery), 126, 0.1)
	for i, want := range []simulate.Tally{{Name: "sustained", Calls: 600}, {Name: "stage 2", Calls: 1800}, {Name: "recovery", Calls: 1800}} {
		if got := with.Stages[i]; got.Name != want.Name || got.Calls != want.Calls || got.Succeeded != want.Calls {
			t.Errorf("got %+v, want all of %+v", got, want)
		}
	}
	if with.Status429 != 0 || with.InputTokens != 4200*3000 || with.OutputTokens != 4200*700 || with.Stages[0].Waited != 0 {
		t.Errorf("throttled: %+v", with.Tally)
	}
	near(t, "calls lost without throttling", float64(without.Failed), 600, 0.1)
	if without.Status429 != without.Attempts-without.Succeeded {
		t.Errorf("unthrottled: %+v", without.Tally)
	}
	var demand, served float64
	for i, p := range with.Timeline {
		demand, served = demand+r.Demand[i]*float64(r.Step)/60, served+p.Served*float64(r.Step)/60
	}
	near(t, "the area under demand", demand, 4200, 1e-9)
	near(t, "the area under served", served, 4200, 1e-9)
}

func TestCacheReadsInATraceAreChargedAsInAPlan(t *testing.T) {
	// Every call has 1,000 new tokens, and a prefix like no other's.
	for provider, want := range map[string]float64{"anthropic": 1000, "gemini": 1000 + 100*600} {
		s := scenario(providers.Quota{Provider: provider, Limits: providers.Limits{InputTPM: 100_000}}, 0)
		for i := range 60 {
			cached := 1000 * min(10+i, 60)
			s.Trace = append(s.Trace, simulate.Call{At: time.Duration(i) * time.Second, Input: 1000 + cached, Cached: cached, Output: 10})
		}
		if r := run(t, s); (r.Unthrottled.Status429 == 0) != (want == 1000) {
			t.Errorf("%s: %+v", provider, r.Unthrottled.Tally)
		}
		simulate.Summarize(s.Trace).Fill(&s.Plan.Workloads[0])
		plan, err := planner.Evaluate(s.Plan)
		if err != nil {
			t.Fatal(err)
		}
		near(t, provider+"'s planned charge", plan.Quotas[0].Limits[0].PerAttempt, want, 0)
	}
}

func TestRefusals(t *testing.T) {
	small := simulate.Call{Input: 10, Output: 1}
	for cause, c := range map[string]struct {
		limits providers.Limits
		second simulate.Call
	}{
		"busy":      {providers.Limits{RPM: 1}, simulate.Call{Input: 10, Output: 1, Class: "Interactive"}},
		"too_large": {providers.Limits{TPM: 1000}, simulate.Call{Input: 10, Output: 5000}},
		"exhausted": {providers.Limits{RPD: 1}, small},
	} {
		s := scenario(generic(c.limits), 0)
		s.Trace = []simulate.Call{small, c.second}
		if r := run(t, s).Throttled; r.Succeeded != 1 || r.Admitted != 1 || r.Refused != 1 || r.Refusals[cause] != 1 {
			t.Errorf("%s: %+v", cause, r.Tally)
		}
	}
}

func TestBatchWaitsForADailyLimit(t *testing.T) {
	s := scenario(providers.Quota{Provider: "gemini", Limits: providers.Limits{RPD: 10}}, 0)
	s.Plan.Workloads[0].Class, s.Plan.Workloads[0].Burst = queue.Batch, 30
	r := run(t, s)
	if got := r.Throttled; got.Succeeded != 30 || got.Queue.Max < 86_400 || len(got.Timeline) > 150 || r.Unthrottled.Succeeded != 10 {
		t.Errorf("got %+v, and %d without throttling", got.Tally, r.Unthrottled.Succeeded)
	}
}

func TestARareWorkloadStillMakesACall(t *testing.T) {
	if r := run(t, scenario(generic(providers.Limits{RPM: 60}), 0.001)); r.Throttled.Succeeded != 1 {
		t.Errorf("got %+v", r.Throttled.Tally)
	}
}

func TestSeed(t *testing.T) {
	s := scenario(providers.Quota{Provider: "azure", Limits: providers.Limits{RPM: 600, TPM: 1e5}}, 60, simulate.Stage{Duration: 5 * time.Minute, Load: 1, Burst: 100})
	first := run(t, s)
	if diff := cmp.Diff(first, run(t, s)); diff != "" {
		t.Errorf("the same seed gave another report:\n%s", diff)
	}
	if s.Seed++; cmp.Equal(first.Throttled, run(t, s).Throttled) {
		t.Error("another seed gave the same report")
	}
}

func TestErrorsNameTheField(t *testing.T) {
	type S = simulate.Scenario
	for _, c := range []struct {
		want  string
		spoil func(*S)
	}{
		{"quotas: is missing", func(s *S) { s.Plan.Quotas, s.Stages, s.Trace = nil, nil, make([]simulate.Call, 1) }},
		{"quotas[0].limits.rpm:", func(s *S) { s.Plan.Quotas[0].Limits.RPM = math.NaN() }},
		{"workloads: is missing", func(s *S) { s.Plan.Workloads = nil }},
		{"workloads[0].input_tokens:", func(s *S) { s.Plan.Workloads[0].Call.InputTokens = -1 }},
		{"workloads: make over", func(s *S) { s.Stages[0].Load, s.Plan.Workloads[0].RetryMultiplier = 100, 1000 }},
		{"workloads[0].retry_multiplier:", func(s *S) {
			s.Stages, s.Trace, s.Plan.Workloads[0].RetryMultiplier = nil, make([]simulate.Call, 1), 0.5
		}},
		{"simulation.model:", func(s *S) { s.Model = "other" }},
		{"simulation.timeout:", func(s *S) { s.Timeout = -1 }},
		{"simulation.first_token:", func(s *S) { s.FirstToken = math.MaxInt64 }},
		{"simulation.max_output_tokens:", func(s *S) { s.MaxOutputTokens = -1 }},
		{"simulation.output_tokens_per_second:", func(s *S) { s.OutputTokensPerSecond = math.Inf(1) }},
		{"simulation.stages[0].duration:", func(s *S) { s.Stages[0].Duration = 0 }},
		{"simulation.stages[0].duration:", func(s *S) { s.Stages[0].Duration = math.MaxInt64 }},
		{"simulation.stages[0].load:", func(s *S) { s.Stages[0].Load = math.NaN() }},
		{"simulation.stages[0].load:", func(s *S) { s.Stages[0].RequestsPerMinute = 5 }},
		{"simulation.stages[0].burst:", func(s *S) { s.Stages[0].Burst = -1 }},
		{"simulation.stages[0]: brings the load", func(s *S) { s.Stages[0].Load = 1e6 }},
		{"simulation.stages: make no calls", func(s *S) { s.Stages[0].Load = 0 }},
		{"simulation.stages: cannot be used with a trace", func(s *S) { s.Trace = make([]simulate.Call, 1) }},
		{"simulation.trace[0]:", func(s *S) { s.Stages, s.Trace = nil, []simulate.Call{{Input: -1}} }},
		{`simulation.trace: line 7: class "bach"`, func(s *S) { s.Stages, s.Trace = nil, []simulate.Call{{Class: "bach", Line: 7}} }},
	} {
		s := scenario(generic(providers.Limits{RPM: 60}), 60, simulate.Stage{Duration: time.Minute, Load: 1})
		c.spoil(&s)
		if _, err := simulate.Run(s); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

// BenchmarkHourOfTraffic reads an hour of production calls, and runs them with and
// without throttling on a quota that most have to wait for.
func BenchmarkHourOfTraffic(b *testing.B) {
	dir := os.Getenv("LLMTHROTTLE_DATA")
	if dir == "" {
		b.Skip("LLMTHROTTLE_DATA is not set")
	}
	data, err := os.ReadFile(filepath.Join(dir, "traces", "AzureLLMInferenceTrace_conv.csv"))
	if err != nil {
		b.Fatal(err)
	}
	s := scenario(providers.Quota{Provider: "openai", Limits: providers.Limits{RPM: 1000, TPM: 400_000}}, 0)
	for b.Loop() {
		if s.Trace, err = simulate.ReadTrace(bytes.NewReader(data), 0); err != nil {
			b.Fatal(err)
		}
		run(b, s)
	}
}
