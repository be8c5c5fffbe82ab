package providers_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/providers"
	"github.com/llmthrottle/llmthrottle/reserve"
)

type (
	quota  = providers.Quota
	limits = providers.Limits
)

func entryOf(t *testing.T, quotas ...quota) *providers.Entry {
	t.Helper()
	return newCatalog(t, quotas...).Entries()[0]
}

func TestBedrockPublishedFigures(t *testing.T) {
	rule := entryOf(t, quota{Provider: "bedrock", Model: "us.anthropic.claude-sonnet-4-6", Limits: limits{TPM: 1e6}}).Limits.Limits[0].Rule
	used := reserve.Usage{Input: 3000, CacheWrite: 1000, CacheRead: 4000, Output: 1000}
	for limit, hold := range map[int64]int64{32_000: 36_000, 1250: 5250} {
		e := reserve.Estimate{Input: 8000, CacheRead: 4000, MaxOutput: limit}
		check(t, "hold", rule.Hold(e), hold)
		check(t, "charge", rule.Charge(&e, hold, &used), 9000)
	}
}

func TestGSUPublishedFigures(t *testing.T) {
	pool := entryOf(t, quota{Provider: "vertex", Model: "gemini-2.5-pro", GSUs: 1}).Dedicated
	check(t, "tokens a minute", pool.Amount/pool.Per.Minutes(), 39_000)
	check(t, "1,000 output tokens", pool.Rule.Cost(reserve.Usage{Output: 1000}), 8000)
	check(t, "a long prompt", pool.Rule.Cost(reserve.Usage{Input: 200_001, Output: 1000}), 400_002+12_000)

	flash := entryOf(t, quota{Provider: "vertex", Model: "gemini-2.5-flash", GSUs: 1, Burst: 2 * time.Minute}).Dedicated
	check(t, "tokens in two minutes", flash.Amount, 322_800)
	check(t, "audio", flash.Rule.Cost(reserve.Usage{Input: 100, Audio: 100}), 400)

	claude := entryOf(t, quota{Provider: "vertex", Model: "claude-opus-4-8@default", GSUs: 1}).Dedicated
	check(t, "Claude's cache", claude.Rule.Cost(reserve.Usage{CacheRead: 1000, CacheWrite: 200, CacheWriteLong: 100}), 100+125+200)
}

func TestBurndown(t *testing.T) {
	const profile = "arn:aws:bedrock:us-east-1:1:application-inference-profile/abc"
	c := newCatalog(t,
		quota{Provider: "bedrock", Model: profile + "1", BaseModel: "amazon.nova-pro-v1:0"},
		quota{Provider: "bedrock", Model: "anthropic.claude-fable-5", Weights: providers.Weights{Output: 2}})
	for model, want := range map[string]int64{
		"global.anthropic.claude-opus-4-8": 15, "anthropic.claude-sonnet-5": 10, "openai.gpt-5.6-sol": 10,
		"us.anthropic.claude-opus-4-7": 5, "anthropic.claude-sonnet-4-20250514-v1:0": 5, "anthropic.claude-3-haiku-20240307-v1:0": 5,
		"amazon.nova-pro-v1:0": 1, "openai.gpt-oss-120b-1:0": 1,
		profile: 10, profile + "1": 1, "anthropic.claude-fable-5": 2,
	} {
		_, e := c.Find("bedrock", model)
		check(t, model, e.Limits.Rule.Cost(reserve.Usage{Output: 1}), want)
	}
	for pattern, want := range map[string]int64{"*": 10, "us.*": 10, "us.anthropic.claude-opus-4-8*": 15, "us.amazon.*": 1} {
		check(t, pattern, entryOf(t, quota{Provider: "bedrock", Model: pattern}).Limits.Rule.Cost(reserve.Usage{Output: 1}), want)
	}
}

// What each provider holds for one call, and what stays charged.
func TestAccounting(t *testing.T) {
	estimate := reserve.Estimate{Input: 1000, CacheRead: 600, MaxOutput: 5000}
	used := reserve.Usage{Input: 400, CacheRead: 600, Output: 100}
	tpm, input, output := limits{TPM: 1e6}, limits{InputTPM: 1e6}, limits{OutputTPM: 1e6}
	for _, tt := range []struct {
		quota        quota
		hold, charge int64
	}{
		{quota{Provider: "generic", Limits: tpm}, 6000, 1100},
		{quota{Provider: "generic", Limits: input}, 1000, 1000},
		{quota{Provider: "generic", Limits: output}, 5000, 100},
		{quota{Provider: "openai", Limits: tpm}, 6000, 6000},
		{quota{Provider: "openai", Limits: tpm, Accounting: "default"}, 6000, 1100},
		{quota{Provider: "azure", Limits: tpm}, 6000, 6000},
		{quota{Provider: "azure", PTUs: 10, TPMPerUnit: 3000}, 400 + 4*5000, 400 + 4*100},
		{quota{Provider: "azure", Limits: tpm, DeploymentType: "GlobalProvisionedManaged", BaseModel: "gpt-5.2"}, 400 + 8*5000, 400 + 8*100},
		{quota{Provider: "apim", Limits: tpm}, 1000 + 1024, 1100},
		{quota{Provider: "anthropic", Limits: input}, 400, 400},
		{quota{Provider: "anthropic", Limits: input, BaseModel: "claude-3-5-haiku"}, 1000, 1000},
		{quota{Provider: "anthropic", Limits: output}, 1024, 100},
		{quota{Provider: "bedrock", Limits: tpm, BaseModel: "claude-sonnet-5", DeploymentType: "provisioned"}, 5400, 400 + 10*100},
		{quota{Provider: "bedrock-mantle", Limits: input, BaseModel: "claude-sonnet-5"}, 5400, 500},
		{quota{Provider: "bedrock-mantle", Limits: output}, 1024, 100},
		{quota{Provider: "gemini", Limits: tpm}, 1000, 1000},
		{quota{Provider: "gemini", Limits: input, Weights: providers.Weights{FreeCacheReads: true}}, 400, 400},
		{quota{Provider: "vertex", Limits: input, BaseModel: "claude-sonnet-5"}, 400, 400},
		{quota{Provider: "alibaba", Limits: tpm}, 1000, 1100},
		{quota{Provider: "groq", Limits: tpm}, 6000, 6000},
		{quota{Provider: "mistral", Limits: tpm}, 400 + 1024, 500},
		{quota{Provider: "generic", Limits: tpm, Weights: providers.Weights{LongAbove: 999, LongInput: 2, LongOutput: 3}}, 2000 + 15_000, 2300},
	} {
		tt.quota.Model = "m"
		rule := entryOf(t, tt.quota).Limits.Limits[0].Rule
		hold := rule.Hold(estimate)
		check(t, fmt.Sprintf("%s %+v", tt.quota.Provider, tt.quota.Limits), [2]int64{hold, rule.Charge(&estimate, hold, &used)}, [2]int64{tt.hold, tt.charge})
	}
}

func describeLimits(all []limiter.Limit) string {
	var out []string
	for _, l := range all {
		s := fmt.Sprint(strings.TrimPrefix(l.Scope+":"+l.Name, ":"), "=", l.Amount, " ", [...]string{"bucket", "window", "calendar"}[l.Shape])
		for _, extra := range []struct {
			is   bool
			text string
		}{
			{l.Burst > 0, fmt.Sprint(" of ", l.Burst)}, {l.Margin > 0, fmt.Sprint(" less ", l.Margin)},
			{l.Guard > 0, fmt.Sprint(" ", l.Per, "+", l.Guard)}, {l.Zone != nil, " " + l.Zone.String()}, {l.Private, " private"},
		} {
			if extra.is {
				s += extra.text
			}
		}
		out = append(out, s)
	}
	return strings.Join(out, ", ")
}

func TestPools(t *testing.T) {
	gateway := quota{Scope: "gw", Provider: "apim", Limits: limits{TPM: 500}}
	region := quota{Scope: "eu", Limits: limits{TPM: 900}}
	for want, q := range map[string]quota{
		"rpm=600 bucket less 0.05, tpm=9000 bucket less 0.15":                                  {Provider: "openai", Limits: limits{RPM: 600, TPM: 9000}},
		"rpm=3 bucket 1m0s+250ms, rpd=200 bucket":                                              {Provider: "openai", Limits: limits{RPM: 3, RPD: 200}},
		"tpm=9000 window 1m0s+250ms":                                                           {Provider: "openai", Limits: limits{TPM: 9000}, Shape: "window"},
		"tpm=9000 bucket of 1500 less 0.15":                                                    {Provider: "openai", Limits: limits{TPM: 9000}, Burst: 10 * time.Second},
		"rpm=120 window 1m0s+250ms, rpm/1s=2 window 1s+20ms, tpm=6000 bucket of 100 less 0.15": {Provider: "alibaba", Limits: limits{RPM: 120, TPM: 6000}},
		"rpm=600 window 1m0s+250ms, rpm/10s=100 window 10s+200ms, rpm/1s=10 window 1s+20ms":    {Provider: "azure", Limits: limits{RPM: 600}},
		"rpm=30 window 1m0s+250ms, rpm/10s=5 window 10s+200ms, rpm/1s=1 window 2s+40ms":        {Provider: "azure", Limits: limits{RPM: 30}},
		"eu:tpm=900 window 1m0s+250ms, gw:tpm=500 window 1m0s+250ms private":                   {Provider: "azure", Scopes: []string{"eu", "gw"}},
		"rpm=15 window 1m0s+250ms, rpd=500 calendar 24h0m0s+250ms America/Los_Angeles":         {Provider: "gemini", Limits: limits{RPM: 15, RPD: 500}},
		"dedicated=5000 window 5s+100ms":                                                       {Provider: "vertex", GSUs: 10, TPMPerUnit: 6000},
		"":                                                                                     {Provider: "vertex", GSUs: 10, TPMPerUnit: 6000, Overflow: "spill"},
		"concurrency=4 bucket":                                                                 {Provider: "deepseek", Limits: limits{Concurrency: 4}},
	} {
		q.Model = "m"
		check(t, q.Provider, describeLimits(entryOf(t, q, gateway, region).Limits.Limits), want)
	}
}

func TestSoftLimitIsAFloor(t *testing.T) {
	got := entryOf(t, quota{Provider: "alibaba", Model: "m", Limits: limits{TPM: 1000}, Soft: true, SafetyFactor: 0.8}).Limits
	if got.Floor != 800 || len(got.Limits) > 0 || got.WarmUp == 0 {
		t.Errorf("%+v", got)
	}
}

func TestPrices(t *testing.T) {
	prices := providers.Prices{Input: 2, Output: 10, CacheRead: 0.5}
	check(t, "cost", prices.Cost(reserve.Usage{Input: 1e6, CacheRead: 2e6, CacheWrite: 1e6, Output: 1e5}), 2+1+2+1)
}
