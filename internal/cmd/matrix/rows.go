package main

import (
	"net/http"
	"time"

	"github.com/llmthrottle/llmthrottle/providers"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

// A row is a simulated provider and the limits that it enforces.
type row struct {
	name   string
	kind   providertest.Kind
	charge providertest.Charge
	limits []string // the first binds
	// quota is the entry that a user would write, but for its limits.
	quota   providers.Quota
	header  http.Header   // of each request
	headers bool          // responses state the limits
	coarse  bool          // it uses windows, per-second limits or metered output
	depth   time.Duration // how much of a minute's tokens can go at once, if not all
}

func entry(provider, model string) providers.Quota {
	return providers.Quota{Provider: provider, Model: model}
}

func rows() []row {
	var (
		tokens = []string{"tpm", "rpm"}
		input  = []string{"input_tpm", "output_tpm", "rpm"}
		output = []string{"output_tpm", "input_tpm", "rpm"}
		slots  = []string{"concurrency"}

		gpt, claude = entry("openai", "gpt-4.1"), entry("anthropic", "claude-sonnet-5")
		mantle      = entry("bedrock-mantle", "anthropic.claude-sonnet-5")
	)
	return []row{
		{name: "openai", kind: providertest.OpenAI, limits: tokens, quota: gpt, headers: true},
		{name: "openai-larger", kind: providertest.OpenAI, charge: providertest.ChargeLarger, limits: tokens, quota: gpt, headers: true},
		{name: "openai-sum", kind: providertest.OpenAI, charge: providertest.ChargeSum, limits: tokens, quota: gpt, headers: true},
		{name: "openai-rpm", kind: providertest.OpenAI, limits: []string{"rpm", "tpm"}, quota: gpt, headers: true},
		{name: "anthropic", kind: providertest.Anthropic, limits: input, quota: claude, headers: true},
		{name: "anthropic-output", kind: providertest.Anthropic, limits: output, quota: claude, headers: true, coarse: true},
		{name: "azure", kind: providertest.Azure, limits: tokens, quota: entry("azure", "gpt-4.1"), headers: true, coarse: true},
		{name: "azure-ptu", kind: providertest.AzurePTU, limits: tokens[:1], quota: providers.Quota{Provider: "azure", Model: "gpt-4.1", PTUs: 100}},
		{name: "bedrock", kind: providertest.Bedrock, limits: tokens, quota: entry("bedrock", "us.anthropic.claude-sonnet-4-6")},
		{name: "bedrock-mantle", kind: providertest.BedrockMantle, limits: input[:2], quota: mantle},
		{name: "gemini", kind: providertest.Gemini, limits: []string{"input_tpm", "rpm"}, quota: entry("gemini", "gemini-2.5-flash"), coarse: true},
		{
			// The shared pool has no published limit, so whoever states one must state its shape too.
			name: "vertex", kind: providertest.Vertex, limits: tokens[:1], depth: 10 * time.Second,
			quota: providers.Quota{Provider: "vertex", Model: "gemini-2.5-pro", Shape: "bucket", Burst: 10 * time.Second},
		},
		{
			name: "vertex-provisioned", kind: providertest.VertexProvisioned, limits: tokens[:1], coarse: true, depth: 30 * time.Second,
			quota:  providers.Quota{Provider: "vertex", Model: "gemini-2.5-pro", GSUs: 20},
			header: http.Header{"X-Vertex-Ai-Llm-Request-Type": {"dedicated"}},
		},
		{name: "vertex-claude", kind: providertest.VertexClaude, limits: input, quota: entry("vertex", "claude-sonnet-5")},
		{name: "alibaba", kind: providertest.Alibaba, limits: tokens, quota: entry("alibaba", "qwen-plus"), coarse: true, depth: time.Second},
		{name: "groq", kind: providertest.Groq, limits: tokens, quota: entry("groq", "llama-3.3-70b-versatile"), headers: true},
		{name: "mistral", kind: providertest.Mistral, limits: tokens, quota: entry("mistral", "mistral-small-latest"), headers: true, coarse: true},
		{name: "openrouter", kind: providertest.OpenRouter, limits: []string{"rpm"}, quota: entry("openrouter", "meta-llama/llama-3.3-70b-instruct"), coarse: true},
		{name: "deepseek", kind: providertest.DeepSeek, limits: slots, quota: entry("deepseek", "deepseek-v4-pro")},
		{name: "vllm", kind: providertest.VLLM, limits: slots, quota: entry("vllm", "llama")},
		{name: "ollama", kind: providertest.Ollama, limits: slots, quota: providers.Quota{Provider: "ollama", Model: "llama", Host: "ollama.test"}},
		{name: "generic", kind: providertest.Generic, limits: tokens, quota: entry("generic", "model"), headers: true},
	}
}

// configured returns the row's entry for the given limits.
func (r *row) configured(l providertest.Limits) providers.Quota {
	q := r.quota
	if units := q.GSUs + q.PTUs; units > 0 {
		q.TPMPerUnit = float64(l.TPM) / units
		return q
	}
	q.Limits = providers.Limits{
		RPM: float64(l.RPM), TPM: float64(l.TPM), InputTPM: float64(l.InputTPM), OutputTPM: float64(l.OutputTPM),
		Concurrency: float64(l.Concurrency),
	}
	return q
}

// A situation is what the client is told, and what happens to the quota.
type situation struct {
	name, title string
	configured  bool
	needs       bool // only providers that send headers have it
	noHeaders   bool
	weather

	goodput, coarseGoodput, throttled float64 // the targets
}

// weather is the part of a situation that the baselines also feel.
type weather struct {
	otherShare float64
	dip        bool
}

const (
	failedTarget     = 0.001
	dipShare         = 0.4
	dipFrom, dipUpTo = 5 * time.Minute, 8 * time.Minute
)

var situations = []situation{
	{name: "configured", title: "Limits configured", configured: true, goodput: 0.98, coarseGoodput: 0.95, throttled: 0.002},
	{name: "headers", title: "No configuration, provider sends headers", needs: true, goodput: 0.98, coarseGoodput: 0.95, throttled: 0.005},
	{name: "shared", title: "Limits configured, another program takes half", configured: true, otherShare: 0.5, goodput: 0.97, coarseGoodput: 0.97, throttled: 0.005},
	{name: "blind", title: "No configuration and no headers", noHeaders: true, goodput: 0.93, coarseGoodput: 0.93, throttled: 0.02},
	{name: "dip", title: "No configuration and no headers, capacity drops to 40% and returns", noHeaders: true, dip: true, goodput: 0.93, coarseGoodput: 0.93, throttled: 0.02},
}
