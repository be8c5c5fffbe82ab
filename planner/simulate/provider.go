package simulate

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/planner"
	"github.com/llmthrottle/llmthrottle/providers"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// standIn returns the simulated provider that enforces e's limits in full.
func standIn(e *providers.Entry) providertest.Config {
	cfg := providertest.Config{Kind: kindOf(e), OutputTokens: 1}
	to := &cfg.Limits
	fields := map[string]*int{
		"rpm": &to.RPM, "rps": &to.RPS, "rpd": &to.RPD, "tpm": &to.TPM, "tps": &to.TPS, "tpd": &to.TPD,
		"input_tpm": &to.InputTPM, "output_tpm": &to.OutputTPM, "concurrency": &to.Concurrency,
	}
	enforce := func(field *int, amount float64) {
		n := int(math.Ceil(min(amount, math.MaxInt/2)))
		*field = min(n, cmp.Or(*field, n))
	}
	for _, l := range e.Limits.Limits {
		if field := fields[l.Name]; field != nil {
			enforce(field, l.Amount)
		}
	}
	if e.Quota.Soft && e.Quota.Limits.TPM > 0 { // no more than the floor can be counted on
		enforce(&to.TPM, e.Quota.Limits.TPM)
	}

	rule := e.Limits.Rule
	cfg.Window = e.Quota.Burst
	cfg.Shape = map[string]providertest.Shape{"bucket": providertest.Bucket, "window": providertest.FixedWindow, "calendar": providertest.ClockWindow}[e.Quota.Shape]
	switch d := e.Dedicated; {
	case d != nil:
		enforce(&to.TPM, d.Amount/d.Per.Minutes())
		rule, cfg.Spillover = d.Rule, e.Quota.Overflow == "spill"
		if d.Shape != limiter.Bucket {
			cfg.Window = d.Per
		}
	case cfg.Kind == providertest.Vertex:
		cfg.Window = cmp.Or(cfg.Window, time.Minute)
	case cfg.Kind == providertest.OpenAI && e.Quota.Accounting == "default":
		cfg.Charge = providertest.ChargeReserve // its rule is not known, so take the quota's word
	case cfg.Kind == providertest.OpenAI:
		cfg.Charge = providertest.ChargeSum // the dearest that it is known for, as in a plan
	case cfg.Kind == providertest.Generic: // follow the profile
		if rule.Settles == reserve.SettleNever {
			cfg.Charge = providertest.ChargeSum
		} else if rule.Holds != reserve.HoldCap {
			cfg.Charge = providertest.ChargeUsage
		}
		if e.Provider.Tokens.Shape != limiter.Bucket {
			cfg.Shape = cmp.Or(cfg.Shape, providertest.SlidingWindow)
		}
	}
	cfg.OutputWeight = rule.Weights.Output
	return cfg
}

func kindOf(e *providers.Entry) providertest.Kind {
	q := &e.Quota
	provisioned := e.Dedicated != nil || strings.Contains(strings.ToLower(q.DeploymentType), "provisioned")
	switch kind := providertest.Kind(e.Provider.Name); {
	case kind == providertest.Azure && provisioned:
		return providertest.AzurePTU
	case kind == providertest.Vertex && provisioned:
		return providertest.VertexProvisioned
	case kind == providertest.Vertex && strings.Contains(cmp.Or(q.BaseModel, e.Model()), "claude"):
		return providertest.VertexClaude
	case slices.Contains(providertest.Kinds(), kind):
		return kind
	}
	return providertest.Generic
}

// requestHeader returns the headers with which a program asks for e's capacity.
func requestHeader(e *providers.Entry) http.Header {
	if e.Quota.Overflow == "spill" {
		return nil
	}
	return http.Header{"X-Vertex-Ai-Llm-Request-Type": {"dedicated"}}
}

// requestModel returns the model that calls name, on the kinds whose charges depend on it.
func requestModel(e *providers.Entry) string {
	if kind := kindOf(e); kind != providertest.Anthropic && kind != providertest.VertexProvisioned {
		return ""
	}
	return cmp.Or(e.Quota.BaseModel, e.Model())
}

// latency returns the provider's speed: the scenario's, or one at which the mean
// call of the flows takes its service time.
func (s *Scenario) latency(flows []planner.Flow, w *planner.Workload) providertest.Latency {
	l := providertest.Latency{
		FirstToken:      cmp.Or(s.FirstToken, w.Call.FirstToken, time.Second/2),
		TokensPerSecond: cmp.Or(s.OutputTokensPerSecond, w.Call.OutputTokensPerSecond, 80),
	}
	var calls, service, output float64
	for _, f := range flows {
		if n := cmp.Or(f.RPM, 1); f.ServiceTime > 0 {
			calls, service, output = calls+n, service+n*float64(f.ServiceTime), output+n*max(1, f.OutputTokens/f.Calls)
		}
	}
	if calls > 0 && s.FirstToken == 0 && s.OutputTokensPerSecond == 0 {
		first := min(l.FirstToken.Seconds(), service/calls/2)
		l.FirstToken, l.TokensPerSecond = time.Duration(first*float64(time.Second)), output/(service-calls*first)
	}
	return l
}
