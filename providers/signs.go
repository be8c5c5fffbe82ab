package providers

import (
	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/retry"
)

// commonErrors are the signs that mean the same everywhere, in the order to try them.
func commonErrors() []Sign {
	signs := []Sign{
		// Alibaba words its token limit as OpenAI does a spent budget, also through gateways.
		{Text: "error-code#token-limit", Kind: retry.Throttle, Unit: limiter.Tokens},
		{Code: "openrouter_in_flight_budget", Kind: retry.Throttle, Unit: limiter.InFlight},
		{Text: "free-models-per-day", Kind: retry.Exhausted, Daily: true},
		{Text: "too many tokens per day", Kind: retry.Exhausted, Daily: true},
		{Text: "request too large", Kind: retry.TooLarge},
		{Status: 413, Kind: retry.TooLarge},
		{Text: "maximum usage increase rate", Kind: retry.Throttle, SlowDown: true},
		{Status: 403, Text: "token quota is exceeded", Kind: retry.Exhausted}, // API Management
		{Status: 403, Text: "budget limit exceeded", Kind: retry.Exhausted},
		{Status: 402, Kind: retry.Exhausted},
	}
	codes := func(s Sign, codes ...string) {
		for _, s.Code = range codes {
			signs = append(signs, s)
		}
	}
	texts := func(s Sign, texts ...string) {
		for _, s.Text = range texts {
			signs = append(signs, s)
		}
	}
	codes(Sign{Kind: retry.Exhausted},
		"insufficient_quota", "credit_balance_exhausted", "billing_hard_limit_reached", "billing_not_active",
		"access_terminated", "organization_spend_limit_exceeded", "project_spend_limit_exceeded",
		"organization_usage_limit_exceeded", "enforced_spend_limit_reached", "contract_spend_limit_reached",
		"api_key_spend_limit_exceeded", "billing_error", "budget_exceeded",
		"payment_required", "ServiceQuotaExceededException")
	texts(Sign{Kind: retry.Exhausted},
		"credit balance is too low", "you have reached your specified", "you have reached your api usage limits",
		"used all available credits", "exceeded its monthly spending cap", "prepayment credits are depleted",
		"insufficient balance", "payment instrument")
	codes(Sign{Kind: retry.Throttle, SlowDown: true}, "slow_down", "ramp_limit_exceeded", "limit_burst_rate", "Throttling.BurstRate")
	codes(Sign{Kind: retry.Overload},
		"overloaded_error", "server_is_overloaded", "service_unavailable_error", "no_capacity", "capacity_exceeded",
		"resource_unavailable", "UNAVAILABLE", "ServiceUnavailableException", "ModelNotReadyException")
	for _, status := range []int{429, 200} {
		texts(Sign{Status: status, Kind: retry.Overload},
			"resource unavailable", "experiencing high demand", "temporarily unable to process", "during peak load",
			"service tier capacity exceeded")
	}
	codes(Sign{Kind: retry.Transient}, "schema_compilation_rate_limit_exceeded") // calls with no new schema can go on
	codes(Sign{Kind: retry.Throttle},
		"rate_limit_exceeded", "rate_limit_error", "too_many_requests", "RateLimitReached", "rate_limited",
		"RESOURCE_EXHAUSTED", "ThrottlingException", "throttling_error", "Throttling.AllocationQuota", "Throttling.RateQuota")
	codes(Sign{Kind: retry.Transient}, "ModelStreamErrorException")
	for kind, statuses := range [...][]int{
		retry.Throttle:  {429},
		retry.Overload:  {498, 503, 529},
		retry.Transient: {408, 409, 500, 502, 504, 520, 521, 522, 523, 524},
	} {
		for _, status := range statuses {
			signs = append(signs, Sign{Status: status, Kind: retry.Kind(kind)})
		}
	}
	// Inside a stream there may be no status, and no code either.
	codes(Sign{Status: 200, Kind: retry.Transient},
		"server_error", "api_error", "timeout_error", "INTERNAL", "internal_server_error", "InternalServerError",
		"InternalServerException", "ModelTimeoutException")
	texts(Sign{Status: 200, Kind: retry.Throttle}, "rate limit", "too many requests")
	texts(Sign{Status: 200, Kind: retry.Overload}, "overloaded")
	return wary(signs)
}
