package providertest

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"slices"
	"time"
	_ "time/tzdata" // Gemini's day ends at midnight Pacific on any machine
)

// A Kind is a platform to simulate. The kind decides the accounting, headers
// and errors; the path of each request decides the format of the reply.
type Kind string

// The kinds. The zero Kind is OpenAI.
const (
	OpenAI            Kind = "openai"
	Anthropic         Kind = "anthropic"
	Azure             Kind = "azure"
	AzurePTU          Kind = "azure-ptu"
	Bedrock           Kind = "bedrock"
	BedrockMantle     Kind = "bedrock-mantle"
	Gemini            Kind = "gemini"
	Vertex            Kind = "vertex" // the shared pool: Limits is the room in it
	VertexProvisioned Kind = "vertex-provisioned"
	VertexClaude      Kind = "vertex-claude"
	Alibaba           Kind = "alibaba"
	Groq              Kind = "groq"
	Mistral           Kind = "mistral"
	OpenRouter        Kind = "openrouter"
	DeepSeek          Kind = "deepseek"
	VLLM              Kind = "vllm"
	Ollama            Kind = "ollama"
	Generic           Kind = "generic"
)

// Kinds returns every Kind, sorted.
func Kinds() []Kind { return slices.Sorted(maps.Keys(vendors)) }

// A vendor is all that sets one Kind apart.
type vendor struct {
	url    string  // of its usual API, with $model and the format's $verb
	format *format // of that API
	model  string  // for a call that names none

	rules        [dimensions]rule
	weight       float64 // of an output token; 0 means 1
	queue        int     // how many calls may wait for a slot
	cutsShort    bool    // generation stops when the output limit is spent
	usageUnasked bool    // chat streams report usage without include_usage

	// refusalSpends reports whether a call that is turned away with a status still
	// spends a request of d. If it is nil, none does.
	refusalSpends func(status int, d dimension) bool

	headers headerStyle // nil: none
	errors  *errorStyle
}

const vertexModels = "https://us-central1-aiplatform.googleapis.com/v1/projects/demo/locations/us-central1/publishers/"

var pacific, _ = time.LoadLocation("America/Los_Angeles") // cannot fail: tzdata is linked in

var vendors = map[Kind]*vendor{
	OpenAI: {
		url: "https://api.openai.com/v1/chat/completions", format: chat, model: "gpt-4.1",
		rules:         [dimensions]rule{tpm: {accounting: charges[ChargePrompt]}},
		refusalSpends: func(_ int, d dimension) bool { return d != rpd },
		headers:       openAIHeaders, errors: openAIErrors,
	},
	Anthropic: {
		url: "https://api.anthropic.com/v1/messages", format: messages, model: "claude-sonnet-5",
		rules: [dimensions]rule{
			tpm: {gate: fitsOrFull, accounting: settled(anthropicPrice(freshInput), anthropicPrice(freshTotal))},
			inputTPM: {gate: fitsOrFull, accounting: accounting{
				hold:  anthropicPrice(func(b bill) float64 { return b.estimate * b.fresh / max(1, input(b)) }),
				final: anthropicPrice(freshInput), settles: firstToken,
			}},
		},
		headers: anthropicHeaders, errors: anthropicErrors,
	},
	Azure: {
		url: "https://demo.openai.azure.com/openai/deployments/$model/chat/completions?api-version=2024-10-21", format: chat, model: "gpt-4.1",
		rules: [dimensions]rule{
			rpm:      {shape: FixedWindow},
			rpmSlice: {span: 10 * time.Second},
			tpm:      {shape: FixedWindow, accounting: accounting{hold: func(b bill) float64 { return b.estimate + b.cap*b.bestOf }}},
		},
		refusalSpends: func(int, dimension) bool { return true },
		headers:       azureHeaders, errors: azureErrors,
	},
	AzurePTU: {
		url: "https://demo.openai.azure.com/openai/deployments/$model/chat/completions?api-version=2024-10-21", format: chat, model: "gpt-4.1",
		rules: [dimensions]rule{tpm: {gate: notSpent, accounting: settled(
			func(b bill) float64 { return b.fresh + cmp.Or(b.cap, assumedOutput)*b.weight }, freshTotal)}},
		weight: 4,
		errors: azureErrors,
	},
	Bedrock: {
		url: "https://bedrock-runtime.us-east-1.amazonaws.com/model/$model/$verb", format: converse, model: "us.anthropic.claude-sonnet-4-6",
		rules:  [dimensions]rule{tpm: {accounting: settled(freshAndMaximum, freshTotal)}},
		weight: 5,
		errors: bedrockErrors,
	},
	BedrockMantle: {
		url: "https://bedrock-mantle.us-east-1.api.aws/anthropic/v1/messages", format: messages, model: "anthropic.claude-sonnet-5",
		rules:     [dimensions]rule{inputTPM: {accounting: settled(freshAndMaximum, freshTotal)}},
		cutsShort: true,
		errors:    mantleErrors,
	},
	Gemini: {
		url: "https://generativelanguage.googleapis.com/v1beta/models/$model:$verb", format: generateContent, model: "gemini-2.5-flash",
		rules: [dimensions]rule{
			rpm:      {shape: ClockWindow},
			rpd:      {shape: ClockWindow, zone: pacific},
			tpm:      {shape: ClockWindow, accounting: accounting{hold: input}},
			tpd:      {shape: ClockWindow, zone: pacific},
			inputTPM: {shape: ClockWindow},
		},
		refusalSpends: func(status int, _ dimension) bool {
			return status == http.StatusBadRequest || status == http.StatusInternalServerError
		},
		errors: geminiErrors,
	},
	Vertex: {
		url: vertexModels + "google/models/$model:$verb", format: generateContent, model: "gemini-2.5-pro",
		rules: [dimensions]rule{
			rpm: {span: 10 * time.Second},
			tpm: {span: 10 * time.Second, gate: fitsOrFull, accounting: charges[ChargeUsage]},
		},
		errors: vertexErrors("Resource exhausted. Please try again later."),
	},
	VertexProvisioned: {
		url: vertexModels + "google/models/$model:$verb", format: generateContent, model: "gemini-2.5-pro",
		rules: [dimensions]rule{tpm: {shape: ClockWindow, span: 30 * time.Second, accounting: settled(
			provisionedPrice(func(b bill) float64 { return b.fresh + min(cmp.Or(b.cap, assumedOutput), assumedOutput)*b.weight }),
			provisionedPrice(freshTotal))}},
		weight: 8,
		errors: vertexErrors("Too many requests. Exceeded the Provisioned Throughput."),
	},
	VertexClaude: {
		url: vertexModels + "anthropic/models/$model:$verb", format: rawPredict, model: "claude-sonnet-5",
		rules: [dimensions]rule{
			tpm:      {accounting: settled(freshInput, freshTotal)},
			inputTPM: {accounting: accounting{hold: freshInput}},
		},
		errors: vertexErrors("Quota exceeded for aiplatform.googleapis.com/$metric with base model: anthropic-$model. Please submit a quota increase request."),
	},
	Alibaba: {
		url: "https://dashscope.aliyuncs.com/compatible-mode/v1/chat/completions", format: chat, model: "qwen-plus",
		rules: [dimensions]rule{
			rpm: {span: time.Second},
			tpm: {span: time.Second, gate: fitsOrFull, accounting: charges[ChargeUsage]},
		},
		errors: alibabaErrors,
	},
	Groq: {
		url: "https://api.groq.com/openai/v1/chat/completions", format: chat, model: "llama-3.3-70b-versatile",
		rules: [dimensions]rule{tpm: {accounting: settled(estimateAndCap,
			func(b bill) float64 { return b.estimate*b.fresh/max(1, input(b)) + b.cap })}},
		usageUnasked: true,
		headers:      groqHeaders, errors: groqErrors,
	},
	Mistral: {
		url: "https://api.mistral.ai/v1/chat/completions", format: chat, model: "mistral-small-latest",
		rules: [dimensions]rule{
			rpm: {shape: ClockWindow},
			tpm: {shape: WeightedWindow, gate: notSpent, accounting: settled(nothing, freshTotal)},
		},
		usageUnasked: true,
		headers:      mistralHeaders, errors: mistralErrors,
	},
	OpenRouter: {
		url: "https://openrouter.ai/api/v1/chat/completions", format: chat, model: "meta-llama/llama-3.3-70b-instruct:free",
		rules:        [dimensions]rule{rpm: {shape: ClockWindow}, rpd: {shape: ClockWindow, zone: time.UTC}},
		usageUnasked: true,
		headers:      openRouterHeaders, errors: openRouterErrors,
	},
	DeepSeek: {
		url: "https://api.deepseek.com/chat/completions", format: chat, model: "deepseek-v4-pro",
		usageUnasked: true,
		errors:       deepSeekErrors,
	},
	VLLM: {
		url: "http://vllm.test:8000/v1/chat/completions", format: chat, model: "llama",
		queue:  math.MaxInt,
		errors: selfHostedErrors,
	},
	Ollama: {
		url: "http://ollama.test:11434/v1/chat/completions", format: chat, model: "llama",
		queue:  512,
		errors: selfHostedErrors,
	},
	Generic: {
		url: "https://llm.test/v1/chat/completions", format: chat, model: "model",
		rules:   [dimensions]rule{tpm: {accounting: charges[ChargeReserve]}},
		headers: openAIHeaders, errors: openAIErrors,
	},
}
