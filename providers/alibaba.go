package providers

import (
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/reserve"
	"github.com/llmthrottle/llmthrottle/retry"
)

// Model Studio may enforce a sixtieth of each limit every second, and refuses
// sudden growth. Its max_tokens does not bound thinking, so no cap is held.
func alibaba() Provider {
	return Provider{
		Name:     "alibaba",
		Hosts:    []string{"dashscope*.aliyuncs.com", "*.dashscope.aliyuncs.com", "*.maas.aliyuncs.com"},
		Enforces: []string{"rpm", "tpm"},
		Requests: Pool{Shape: limiter.Window, Burst: time.Second},
		Tokens:   Pool{Burst: time.Second, Rule: reserve.Rule{Holds: reserve.HoldPrompt}},
		WarmUp:   5 * time.Second,
		Headers:  []Header{},
		Errors: []Sign{
			{Text: "free allocated quota exceeded", Kind: retry.Exhausted},
			{Text: "hour allocated quota exceeded", Kind: retry.Exhausted},
			{Text: "week allocated quota exceeded", Kind: retry.Exhausted},
			{Text: "month allocated quota exceeded", Kind: retry.Exhausted},
			{Code: "CommodityNotPurchased", Kind: retry.Exhausted},
			{Code: "PrepaidBillOverdue", Kind: retry.Exhausted},
			{Code: "PostpaidBillOverdue", Kind: retry.Exhausted},
			{Code: "Arrearage", Kind: retry.Exhausted},
			{Code: "AllocationQuota.FreeTierOnly", Kind: retry.Exhausted},

			{Code: "insufficient_quota", Kind: retry.Throttle, Unit: limiter.Tokens},
			{Code: "Throttling.AllocationQuota", Kind: retry.Throttle, Unit: limiter.Tokens},
			{Code: "Throttling.RateQuota", Kind: retry.Throttle, Unit: limiter.Requests},
			{Code: "LimitRequests", Kind: retry.Throttle, Unit: limiter.Requests},
			{Code: "limit_requests", Kind: retry.Throttle, Unit: limiter.Requests},
			{Code: "Throttling.Concurrency", Kind: retry.Throttle, Unit: limiter.InFlight},
			{Code: "Throttling", Kind: retry.Throttle},

			{Code: "Throttling.ServiceOverloaded", Kind: retry.Overload},
			{Code: "Throttling.ResourceExhausted", Kind: retry.Overload},
			{Code: "ModelServingError", Kind: retry.Overload},
			{Code: "ModelUnavailable", Kind: retry.Overload},
			{Code: "InternalError", Kind: retry.Transient},
		},
		Media: Media{Image: 2560, Patch: 32, MaxImage: 2560},
	}
}
