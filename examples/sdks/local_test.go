package sdks

import (
	"errors"
	"net/http/httptest"
	"testing"

	"github.com/openai/openai-go/v4"
	"github.com/openai/openai-go/v4/option"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

func TestALocalServerOverPlainHTTPIsThrottled(test *testing.T) {
	server := httptest.NewServer(providertest.New(providertest.Config{Kind: providertest.VLLM}))
	defer server.Close()
	t, err := llmthrottle.New(llmthrottle.Config{Quotas: []llmthrottle.Quota{
		{Provider: "vllm", Model: "llama", Host: "127.0.0.1", Limits: llmthrottle.Limits{RPD: 1}},
	}})
	if err != nil {
		test.Fatal(err)
	}
	defer t.Close()

	client := chat{openai.NewClient(
		option.WithBaseURL(server.URL+"/v1"), option.WithAPIKey("dummy"),
		option.WithUnsafeAllowHTTP(),
		option.WithMiddleware(t.Middleware), // an HTTP client would be bypassed
	)}
	for _, want := range []error{nil, llmthrottle.ErrExhausted} {
		if _, err := client.ask(test.Context(), "llama", "Hello"); !errors.Is(err, want) {
			test.Errorf("got %v, want %v", err, want)
		}
	}
}
