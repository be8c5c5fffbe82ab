package planner_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/planner"
	"github.com/llmthrottle/llmthrottle/providers"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// admit gives the burst of p's one workload to a real limiter that has learned the
// workload and then stood idle. It returns the second at which each call started.
func admit(t *testing.T, p planner.Plan) (starts []float64) {
	t.Helper()
	w, fake := p.Workloads[0], new(clock.Fake)
	set, _ := providers.NewSet()
	catalog, err := set.Catalog(p.Quotas)
	if err != nil {
		t.Fatal(err)
	}
	quota := catalog.Entries()[0].Limits
	for i := range quota.Limits {
		quota.Limits[i].Reported = false // no provider answers here
	}
	l, _ := limiter.New(limiter.Config{Clock: fake})
	defer l.Close()
	if err := l.Set("m", quota); err != nil {
		t.Fatal(err)
	}

	usage := reserve.Usage{Input: int64(w.Call.InputTokens), Output: int64(w.Call.OutputTokens)}
	request := limiter.Request{Key: "m", Class: w.Class, Estimate: reserve.Estimate{Input: usage.Input, MaxOutput: int64(w.Call.MaxOutputTokens)}}
	for _, calls := range []int{200, int(w.Burst)} {
		fake.Advance(3 * time.Minute)
		begin := fake.Now()
		starts = nil
		for range calls {
			l.Submit(request, func(r limiter.Reservation, err error) {
				if err != nil {
					t.Fatal(err)
				}
				starts = append(starts, fake.Now().Sub(begin).Seconds())
				fake.AfterFunc(w.Call.ServiceTime, func() { r.Settle(usage) })
			})
		}
		for len(starts) < calls {
			if !fake.Step() {
				t.Fatalf("only %d of %d calls started", len(starts), calls)
			}
		}
	}
	return starts
}

func TestArithmeticAgreesWithTheLimiter(t *testing.T) {
	for _, quota := range []string{
		"provider: generic, limits: {rpm: 300}",
		"provider: generic, limits: {rps: 5}",
		"provider: generic, limits: {tpm: 400k}",
		"provider: generic, limits: {concurrency: 25}",
		"provider: generic, shape: window, limits: {tpm: 400k}",
		"provider: openai, limits: {rpm: 5000, tpm: 1M}",
		"provider: azure, limits: {rpm: 6000, tpm: 1M}",
		"provider: azure, limits: {rpm: 300, tpm: 10M}",
		"provider: azure, ptus: 200, tpm_per_unit: 2500",
		"provider: anthropic, limits: {rpm: 4000, input_tpm: 2M, output_tpm: 80k}",
		"provider: bedrock, base_model: claude-sonnet-4-5, limits: {tpm: 800k}",
		"provider: gemini, limits: {rpm: 1000, input_tpm: 300k}",
		"provider: vertex, base_model: gemini-2.5-flash, gsus: 10",
	} {
		for _, class := range []string{"standard", "batch"} {
			t.Run(quota+"/"+class, func(t *testing.T) {
				p := single(t, quota+", safety_factor: 0.8", call+", max_output_tokens: 1500, service_time: 4s, burst: 12000, class: "+class)
				q, starts := evaluate(t, p).Quotas[0], admit(t, p)
				agree := func(what string, planned, seen float64) {
					if math.Abs(planned-seen) > 0.03*seen {
						t.Errorf("%s: planned %.1f, but the limiter gave %.1f", what, planned, seen)
					}
				}
				atOnce := 0
				for starts[atOnce] == 0 {
					atOnce++
				}
				last := len(starts) - 1
				agree("calls at once", q.Flows[0].Burst.AtOnce, float64(atOnce))
				agree("the last call's wait", float64(q.Flows[0].Burst.Last), starts[last])
				p.Workloads[0].RequestsPerMinute = 1
				if q = evaluate(t, p).Quotas[0]; !says(q.Warnings, "dedicated has room for 30.7 such calls") {
					agree("the rate", q.SustainableRPM, float64(last-1000)/(starts[last]-starts[1000])*60)
				}
			})
		}
	}
}

func TestDefaultQueueBoundsAreTheLimiters(t *testing.T) {
	for _, tokens := range []int64{100, 100_000} {
		l, _ := limiter.New(limiter.Config{Clock: new(clock.Fake)})
		if err := l.Set("m", limiter.Quota{Limits: []limiter.Limit{{Name: "concurrency", Unit: limiter.InFlight, Amount: 1}}}); err != nil {
			t.Fatal(err)
		}
		refusedAt := 0
		for full := false; !full; refusedAt++ {
			l.Submit(limiter.Request{Key: "m", Bytes: 4 * tokens}, func(_ limiter.Reservation, err error) { full = err != nil })
		}
		l.Close()
		for burst, want := range map[int]bool{refusedAt - 1: true, refusedAt: false} {
			workload := fmt.Sprintf("burst: %d, input_tokens: %d, service_time: 1s", burst, tokens)
			if q := judge(t, "provider: generic, limits: {concurrency: 1}", workload); q.Fits != want {
				t.Errorf("%s: fits is %v: %q", workload, q.Fits, q.Problems)
			}
		}
	}
}
