package providers_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle/providers"
)

func TestRecognize(t *testing.T) {
	const arn = "arn:aws:bedrock:us-east-1:1:application-inference-profile/abc"
	c := newCatalog(t)
	for url, want := range map[string]string{ // provider, format, model, region and stream
		chatURL:      "openai chat",
		responsesURL: "openai responses",
		embedURL:     "openai embeddings",
		"https://API.OpenAI.com:443/v1/completions/":                   "openai completions",
		"https://eu.api.openai.com/v1/responses/compact":               "openai responses",
		"https://api.openai.com/v1/audio/transcriptions":               "openai media",
		"https://api.openai.com/v1/decisions":                          "openai embeddings",
		"https://api.openai.com/v1/moderations":                        "openai embeddings",
		messagesURL + "?beta=true":                                     "anthropic messages",
		"https://aws-external-anthropic.us-west-2.api.aws/v1/messages": "anthropic messages",
		azureURL: "azure chat prod",
		apimURL:  "apim chat prod",
		"https://acme.services.ai.azure.com/openai/v1/responses":     "azure responses",
		"https://acme.services.ai.azure.com/models/chat/completions": "azure chat",
		converseURL: "bedrock converse us.anthropic.claude-sonnet-4-6 us-east-1",
		bedrockURL + "amazon.nova-micro-v1%3A0/converse-stream":                      "bedrock converse amazon.nova-micro-v1:0 us-east-1 stream",
		bedrockURL + "amazon.nova-micro-v1:0/invoke-with-response-stream":            "bedrock invoke amazon.nova-micro-v1:0 us-east-1 stream",
		bedrockURL + strings.Replace(arn, "/", "%2F", 1) + "/invoke":                 "bedrock invoke " + arn + " us-east-1",
		"https://bedrock-runtime.eu-west-1.amazonaws.com/openai/v1/chat/completions": "bedrock chat eu-west-1",
		mantleURL: "bedrock-mantle messages us-east-1",
		geminiURL: "gemini generate_content gemini-2.5-flash",
		"https://generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent?alt=sse": "gemini generate_content m stream",
		"https://generativelanguage.googleapis.com/v1beta/models/m:batchEmbedContents":            "gemini embed_content m",
		"https://generativelanguage.googleapis.com/v1beta/interactions":                           "gemini interactions",
		vertexProURL: "vertex generate_content gemini-2.5-pro us-east5",
		vertexURL + "anthropic/models/claude-opus-4-5@20251101:streamRawPredict": "vertex messages claude-opus-4-5@20251101 us-east5 stream",
		alibabaURL:   "alibaba chat",
		dashScopeURL: "alibaba dashscope_generation",
		"https://ws1.cn-beijing.maas.aliyuncs.com/apps/anthropic/v1/messages": "alibaba messages",
		groqURL:    "groq chat",
		mistralURL: "mistral chat",
		routerURL:  "openrouter chat",
		"https://api.deepseek.com/chat/completions": "deepseek chat",
		"http://gpu-box:11434/v1/chat/completions":  "ollama chat",
		gatewayURL: "generic chat",
		"https://api.openai.com.example.com/v1/chat/completions": "generic chat",

		// Requests that run no model, or that have limits of their own.
		messagesURL + "/count_tokens":                                             "",
		messagesURL + "/batches":                                                  "",
		responsesURL + "/input_tokens":                                            "",
		responsesURL + "/resp_1/cancel":                                           "",
		"https://api.openai.com/v1/files":                                         "",
		"https://api.openai.com/v1/threads/t1/messages":                           "",
		bedrockURL + "m/count-tokens":                                             "",
		vertexURL + "google/models/m:countTokens":                                 "",
		vertexURL + "anthropic/models/count-tokens:rawPredict":                    "",
		"https://bedrock-runtime.us-east-1.amazonaws.com/guardrail-checks/invoke": "",
		"https://oauth2.googleapis.com/token":                                     "",
		"https://surveys.example.com/forms/7/responses":                           "",
	} {
		var got string
		if r, ok := c.Recognize(post(url)); ok {
			got = fmt.Sprintln(r.Provider.Name, r.Format, r.Model, r.Region, map[bool]string{true: "stream"}[r.Stream])
		}
		check(t, url, strings.Join(strings.Fields(got), " "), want)
	}

	listing := post(chatURL)
	listing.Method = http.MethodGet
	_, ok := c.Recognize(listing)
	check(t, "a GET is recognised", ok, false)
}

func TestSignedRequest(t *testing.T) {
	m := match(t, newCatalog(t), converseURL, "{}", "Authorization: AWS4-HMAC-SHA256 Credential=x", "X-Amz-Date: 20270104T115930Z")
	check(t, "signed", m.Signed, true)
	check(t, "age", now.Sub(m.SignedAt), 30*time.Second)
}

func TestLearnedKeys(t *testing.T) {
	c := newCatalog(t)
	key := func(url, model string, headers ...string) string {
		return match(t, c, url, `{"model":"`+model+`"}`, headers...).key
	}
	distinct := []string{
		key(chatURL, "a", "Authorization: Bearer sk-one"),
		key(chatURL, "b", "Authorization: Bearer sk-one"),
		key(chatURL, "a", "Authorization: Bearer sk-two"),
		key(chatURL, "a", "Authorization: Bearer sk-one", "OpenAI-Project: p"),
		key(gatewayURL, "a", "Authorization: Bearer sk-one"),
		key(messagesURL, "a", "X-Api-Key: sk-one"),
		key(messagesURL, "a", "X-Api-Key: sk-two"),
		key(geminiURL+"?key=sk-one", ""),
		key(geminiURL+"?key=sk-two", ""),
		key(converseURL, ""),
		key(strings.Replace(converseURL, "us-east-1", "us-west-2", 1), ""),
	}
	seen := map[string]bool{}
	for _, k := range distinct {
		if seen[k] || strings.Contains(k, "sk-") {
			t.Errorf("key %q is repeated, or shows a credential", k)
		}
		seen[k] = true
	}

	for url, prefix := range map[string]string{
		vertexProURL: "Bearer ya29.", azureURL: "Bearer ", gatewayURL: "Bearer eyJ", converseURL: "AWS4-HMAC-SHA256 Credential=",
	} {
		check(t, "key after a token rotates", key(url, "a", "Authorization: "+prefix+"new"), key(url, "a", "Authorization: "+prefix+"old"))
	}
	check(t, "key of a deployment in the path", key(azureURL, "gpt-5"), key(azureURL, "anything"))
}

func TestCallPrintsNoSecret(t *testing.T) {
	m := match(t, newCatalog(t), geminiURL+"?key=secret", `{"contents":"secret"}`, "Authorization: Bearer secret")
	if s := fmt.Sprintf("%v %+v %#v", m.Call, m.Call, m.Call); strings.Contains(s, "secret") {
		t.Error(s)
	}
}

func TestMatch(t *testing.T) {
	credential := match(t, newCatalog(t), messagesURL, "{}", "X-Api-Key: sk-two").Credential()
	c := newCatalog(t, []providers.Quota{
		{Name: "exact", Provider: "openai", Model: "gpt-5"},
		{Name: "family", Provider: "openai", Model: "gpt-5*", Models: []string{"o3"}},
		{Name: "rest", Provider: "openai", Model: "*"},
		{Name: "gateway", Provider: "openai", Model: "gpt-5", Host: "LLM.example.com"},
		{Name: "deployment", Provider: "azure", Model: "prod"},
		{Name: "west", Provider: "bedrock", Model: "us.anthropic.*", Region: "us-west-2"},
		{Name: "anywhere", Provider: "bedrock", Model: "us.anthropic.*"},
		{Name: "first", Provider: "anthropic", Model: "claude"},
		{Name: "second", Provider: "anthropic", Model: "claude", Account: credential},
		{Name: "local", Provider: "vllm", Model: "llama"},
	}...)
	for _, tt := range []struct{ url, model, header, want string }{
		{chatURL, "gpt-5", "", "exact"},
		{chatURL, "gpt-5-mini", "", "family"},
		{responsesURL, "o3", "", "family"},
		{embedURL, "text-embedding-3-small", "", "rest"},
		{"https://llm.example.com:8443/team/responses", "gpt-5", "", "gateway"},
		{"https://other.example.com/v1/responses", "gpt-5", "", "generic/other.example.com/gpt-5#"},
		{azureURL, "gpt-5", "", "deployment"},
		{"https://acme.openai.azure.com/openai/v1/responses", "prod", "", "deployment"},
		{converseURL, "", "", "anywhere"},
		{strings.Replace(converseURL, "us-east-1", "us-west-2", 1), "", "", "west"},
		{messagesURL, "claude", "X-Api-Key: sk-one", "first"},
		{messagesURL, "claude", "X-Api-Key: sk-two", "second"},
		{"http://gpu-box:8000/v1/chat/completions", "llama", "", "local"},
		{groqURL, "llama", "", "groq/api.groq.com/llama#"},
	} {
		check(t, tt.url+" "+tt.model, match(t, c, tt.url, `{"model":"`+tt.model+`"}`, tt.header).key, tt.want)
	}
	for _, tt := range []struct{ provider, model, want string }{
		{"openai", "gpt-5-mini", "family"},
		{"", "west", "west"},
		{"", "llama", "local"},
		{"gemini", "llama", "gemini/llama#"},
	} {
		key, _ := c.Find(tt.provider, tt.model)
		check(t, "Find "+tt.model, key, tt.want)
	}
}
