package providers_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle/providers"
)

// describe puts a failure in a few words: its kind, wait, unit, flags and limits.
func describe(f *providers.Failure) string {
	words := []string{f.Verdict.Kind.String()}
	add := func(when bool, word any) {
		if when {
			words = append(words, fmt.Sprint(word))
		}
	}
	add(f.Verdict.After != 0, f.Verdict.After)
	add(f.Throttle.Unit != 0, f.Throttle.Unit)
	add(f.Throttle.SlowDown, "slow")
	add(f.Throttle.Daily, "daily")
	add(len(f.Readings) > 0, describeReadings(f.Readings))
	return strings.Join(words, " ")
}

func coded(code, message string) string {
	return fmt.Sprintf(`{"error":{"message":%q,"code":%q}}`, message, code)
}

func typed(kind, message string) string {
	return fmt.Sprintf(`{"type":"error","error":{"type":%q,"message":%q}}`, kind, message)
}

func violation(id, value, message string) string {
	return fmt.Sprintf(`{"error":{"code":429,"status":"RESOURCE_EXHAUSTED","message":%q,"details":[
		{"violations":[{"quotaId":"Unrelated"},{"quotaId":%q,"quotaValue":%q}]},{"retryDelay":"20s"}]}}`, message, id, value)
}

const overQuota = "You exceeded your current quota, please check your plan and billing details."

type refusal struct {
	url    string
	status int
	body   string
	header []string
	want   string
}

func lines(l ...string) []string { return l }

var refusals = map[string][]refusal{
	"throttles": {
		{chatURL, 429, coded("rate_limit_exceeded", "Rate limit reached for m on tokens per min (TPM): Limit 9000, Used 8000, Requested 1030. Please try again in 200ms."), nil, "throttle 200ms tokens tpm 1000/9000"},
		{chatURL, 429, coded("rate_limit_exceeded", "Rate limit reached (for limit m-long-context) on tokens per min (TPM): Limit 9000, Used 8000, Requested 1030."), nil, "throttle tokens"},
		{groqURL, 429, coded("rate_limit_exceeded", "On tokens per minute (TPM): Limit 500, Used 620, Requested ~40. Please try again in 1m2.5s."), nil, "throttle 1m2.5s tokens tpm 0/500"},
		{messagesURL, 429, typed("rate_limit_error", "This would exceed your organization's rate limit of 40,000 input tokens per minute."), lines("Retry-After: 9"), "throttle 9s tokens input_tpm ?/40000"},
		{messagesURL, 429, typed("rate_limit_error", "This would exceed the rate limit for your organization (1-2) of 8,000 output tokens per minute."), nil, "throttle tokens output_tpm ?/8000"},
		{azureURL, 429, coded("429", "Requests have exceeded call rate limit. Please retry after 6 seconds."), nil, "throttle 6s requests"},
		{azureURL, 429, coded("RateLimitReached", ""), lines("Retry-After: 1", "Retry-After-Ms: 0", "X-Ratelimit-Type: Tokens"), "throttle 1s tokens"},
		{azureURL, 429, "", lines("x-rate-limit-reset-tokens: 41"), "throttle 41s"},
		{apimURL, 429, `{"statusCode":429,"message":"Token limit is exceeded. Try again in 12 seconds."}`, nil, "throttle 12s tokens"},
		{converseURL, 429, `{"message":"Too many tokens, please wait before trying again."}`, lines("X-Amzn-ErrorType: ThrottlingException:http://internal"), "throttle tokens"},
		{converseURL, 429, `{"message":"Too many requests, please wait before trying again."}`, nil, "throttle requests"},
		{vertexProURL, 429, `{"error":{"code":429,"message":"Resource exhausted.","status":"RESOURCE_EXHAUSTED"}}`, nil, "throttle"},
		{vertexProURL, 429, coded("", "Too many requests. Exceeded the Provisioned Throughput."), nil, "throttle tokens"},
		{alibabaURL, 429, coded("limit_requests", ""), nil, "throttle requests"},
		{dashScopeURL, 429, `{"code":"Throttling.Concurrency"}`, nil, "throttle in_flight"},
		{mistralURL, 429, `{"object":"error","type":"rate_limited","code":"1300"}`, nil, "throttle"},
		{routerURL, 402, `{"error":{"code":402,"metadata":{"limit_source":"openrouter_in_flight_budget"}}}`, lines("Retry-After: 2"), "throttle 2s in_flight"},
		{routerURL, 429, fmt.Sprintf(`{"error":{"code":429,"metadata":{"headers":{"X-RateLimit-Reset":"%d"}}}}`, now.UnixMilli()+7000), nil, "throttle 7s"},
	},
	"sudden growth": {
		{chatURL, 429, coded("slow_down", ""), nil, "throttle slow"},
		{chatURL, 503, coded("slow_down", ""), nil, "throttle slow"},
		{messagesURL, 429, typed("rate_limit_error", "Above the maximum usage increase rate."), nil, "throttle slow"},
		{dashScopeURL, 429, `{"code":"Throttling.BurstRate"}`, nil, "throttle slow"},
		{gatewayURL, 429, coded("limit_burst_rate", ""), nil, "throttle slow"},
	},
	"billing": {
		{chatURL, 429, coded("insufficient_quota", overQuota), nil, "exhausted"},
		{chatURL, 429, coded("credit_balance_exhausted", ""), lines("Retry-After: 1"), "exhausted 1s"},
		{chatURL, 429, coded("access_terminated", ""), nil, "exhausted"},
		{messagesURL, 400, typed("invalid_request_error", "Your credit balance is too low."), nil, "exhausted"},
		{messagesURL, 400, typed("invalid_request_error", "You have reached your specified API usage limits."), nil, "exhausted"},
		{messagesURL, 429, `{"error":{"type":"rate_limit_error","details":{"error_code":"enforced_spend_limit_reached"}}}`, nil, "exhausted"},
		{messagesURL, 429, `{"error":{"type":"rate_limit_error","details":{"error_code":"contract_spend_limit_reached"}}}`, nil, "exhausted"},
		{messagesURL, 429, `{"error":{"type":"rate_limit_error","details":{"error_code":"ramp_limit_exceeded"}}}`, nil, "throttle slow"},
		{messagesURL, 429, `{"error":{"type":"rate_limit_error","details":{"error_code":"schema_compilation_rate_limit_exceeded"}}}`, lines("Retry-After: 9"), "transient 9s"},
		{apimURL, 403, `{"statusCode":403,"message":"Token quota is exceeded. Try again in 2 hours, 3 minutes and 4 seconds."}`, nil, "exhausted 2h3m4s"},
		{alibabaURL, 429, coded("insufficient_quota", "Free allocated quota exceeded."), nil, "exhausted"},
		{alibabaURL, 400, coded("Arrearage", ""), nil, "exhausted"},
		{routerURL, 402, `{"error":{"code":402,"metadata":{"limit_source":"openrouter_credits"}}}`, nil, "exhausted"},
		{gatewayURL, 400, typed("BadRequestError", `AnthropicException - {"error":{"message":"Your credit balance is too low."}}`), nil, "exhausted"},
		{gatewayURL, 400, typed("BadRequestError", "1 validation error: {'input': {'content': 'Insufficient balance, it says'}}"), nil, "final"},
		{gatewayURL, 422, typed("BadRequestError", "Invalid value: 'why do I get too many tokens per day?'"), nil, "final"},
		{gatewayURL, 403, `{"error":"Your team has used all available credits."}`, nil, "exhausted"},
	},
	"throttles that read like billing": {
		{alibabaURL, 429, coded("insufficient_quota", overQuota), nil, "throttle tokens"},
		{gatewayURL, 429, coded("insufficient_quota", overQuota+" See /error-code#token-limit"), nil, "throttle tokens"},
		{azureURL, 429, coded("insufficient_quota", overQuota), nil, "throttle"},
		{geminiURL, 429, violation("GenerateContentInputTokensPerModelPerMinute", "250000", overQuota), nil, "throttle 21s tokens input_tpm ?/250000"},
		{geminiURL, 429, violation("GenerateRequestsPerMinutePerProjectPerModel", "15", overQuota+"\nPlease retry in 20.25s."), nil, "throttle 20.25s requests rpm ?/15"},
		{gatewayURL, 429, `{"code":"token_quota_exceeded","message":"Quota and billing"}`, nil, "throttle tokens"},
	},
	"daily": { // it is 04:00 in California
		{geminiURL, 429, violation("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "20", overQuota), nil, "exhausted 20h0m0s requests daily rpd ?/20"},
		{geminiURL, 429, violation("GenerateRequestsPerMinutePerProjectPerModel", "", "Quota exceeded for metric: m, limit: 0"), nil, "exhausted"},
		{geminiURL, 429, coded("quota_exceeded", ""), nil, "exhausted 20h0m0s daily"},
		{converseURL, 429, `{"message":"Too many tokens per day, please wait before trying again."}`, nil, "exhausted daily"},
		{routerURL, 429, coded("", "Rate limit exceeded: free-models-per-day"), nil, "exhausted 12h0m0s daily"},
		{chatURL, 429, coded("rate_limit_exceeded", "On requests per day (RPD): Limit 200, Used 200, Requested 1. Please try again in 7m12s."), nil, "exhausted 7m12s requests daily rpd 0/200"},
		{chatURL, 429, coded("rate_limit_exceeded", "On requests per day (RPD): Limit 10000, Used 10000, Requested 1. Please try again in 8.64s."), nil, "throttle 8.64s requests rpd 0/10000"},
	},
	"never fits": {
		{chatURL, 429, coded("rate_limit_exceeded", "Request too large for m on tokens per min (TPM): Limit 9000, Requested 9001."), nil, "too_large tpm ?/9000"},
		{groqURL, 413, coded("rate_limit_exceeded", ""), lines("Retry-After: 1"), "too_large"},
		{groqURL, 429, coded("rate_limit_exceeded", "On tokens per minute (TPM): Limit 500, Used 0, Requested 900."), nil, "too_large tpm 500/500"},
		{azureURL, 429, coded("429", "Please retry after 86400 seconds."), lines("Retry-After: 86400"), "too_large"},
		{messagesURL, 429, typed("rate_limit_error", "Over the input tokens per minute."), lines("X-Should-Retry: false", "Date: Mon, 01 Jan 2024 00:00:00 GMT",
			"anthropic-ratelimit-input-tokens-limit: 900", "anthropic-ratelimit-input-tokens-remaining: 900"), "too_large"},
	},
	"capacity and faults": {
		{messagesURL, 529, typed("overloaded_error", ""), nil, "overload"},
		{chatURL, 429, coded("", "Resource Unavailable"), nil, "overload"},
		{azureURL, 429, coded("429", "The system is experiencing high demand."), nil, "overload"},
		{converseURL, 429, "{}", lines("X-Amzn-ErrorType: ModelNotReadyException"), "overload"},
		{dashScopeURL, 429, `{"code":"Throttling.ServiceOverloaded"}`, nil, "overload"},
		{groqURL, 498, "", nil, "overload"},
		{chatURL, 502, "<html>Bad gateway</html>", nil, "transient"},
		{chatURL, 500, "", lines("X-Should-Retry: false"), "final"},
		{chatURL, 400, "", lines("X-Should-Retry: true"), "transient"},
		{gatewayURL, 404, typed("api_error", "No such model"), nil, "final"},
		{chatURL, 400, coded("context_length_exceeded", "Mind the rate limit; try again in 3s"), nil, "final"},
	},
	"envelopes": {
		{geminiURL, 429, "[" + violation("RequestsPerMinute", "5", "") + "]", nil, "throttle 21s requests rpm ?/5"},
		{gatewayURL, 429, `{"error":"Slow. Try again in 3s"}`, nil, "throttle 3s"},
		{gatewayURL, 429, "Try again in 3s", nil, "throttle 3s"},
		{gatewayURL, 429, `{"error":{"code":"insuff`, nil, "throttle"},
		{gatewayURL, 429, "\uFEFF" + coded("insufficient_quota", ""), nil, "exhausted"},
		{gatewayURL, 429, "event: error\n" + sse(coded("insufficient_quota", "")), nil, "exhausted"},
		{gatewayURL, 429, gzipped(coded("insufficient_quota", "")), lines("Content-Encoding: gzip"), "exhausted"},
		{gatewayURL, 429, strings.Repeat("[", 1<<20), nil, "throttle"},
	},
	"long hints": {
		{chatURL, 429, "", lines("Retry-After: 180000"), "throttle 50h0m0s"},
		{chatURL, 429, "Try again in 99999999999999 days", nil, "throttle 8784h0m0s"},
		{chatURL, 429, "Try again in 9999999999999999999h", lines("X-RateLimit-Reset: 999999999999999"), "throttle 8784h0m0s"},
	},
}

func TestClassify(t *testing.T) {
	c := newCatalog(t)
	for name, group := range refusals {
		t.Run(name, func(t *testing.T) {
			for _, tt := range group {
				m := match(t, c, tt.url, "{}")
				f := m.entry.Classify(&m.Call, tt.status, header(tt.header...), []byte(tt.body), now)
				check(t, fmt.Sprintf("%d %.200q", tt.status, tt.body), describe(&f), tt.want)
				check(t, "pauses the key", f.Throttled(), strings.HasPrefix(tt.want, "throttle") || strings.Contains(tt.want, "daily"))
			}
		})
	}
}

// Azure and Gemini refuse a call that is above their limit in the usual words.
func TestRefusalOfAnOversizedPrompt(t *testing.T) {
	c := newCatalog(t)
	for _, tt := range []struct {
		url    string
		tokens int
		want   string
	}{{azureURL, 1200, "throttle"}, {azureURL, 2000, "too_large"}, {chatURL, 2000, "throttle"}} {
		m := match(t, c, tt.url, `{"content":"`+strings.Repeat("word", tt.tokens)+`"}`)
		f := m.entry.Classify(&m.Call, 429, header("x-ratelimit-limit-tokens: 1000", "x-ratelimit-remaining-tokens: 0"), nil, now)
		check(t, tt.url, describe(&f), tt.want)
	}
}

func TestMidnightFollowsDaylightSaving(t *testing.T) {
	m, at := match(t, newCatalog(t), geminiURL, "{}"), time.Date(2027, time.March, 14, 8, 0, 0, 0, time.UTC)
	check(t, "wait", m.entry.Classify(nil, 429, nil, []byte(coded("quota_exceeded", "")), at).Verdict.After, 23*time.Hour)
}

func TestCodeIsNeverFreeText(t *testing.T) {
	m := match(t, newCatalog(t), chatURL, "{}")
	for code, want := range map[string]string{"invalid_api_key": "invalid_api_key", "bad key sk-123": "401", "": "401"} {
		check(t, code, m.entry.Classify(nil, 401, nil, []byte(coded(code, "secret")), now).Code, want)
	}
}
