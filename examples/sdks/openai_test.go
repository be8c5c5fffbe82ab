package sdks

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/openai/openai-go/v4"
	"github.com/openai/openai-go/v4/azure"
	"github.com/openai/openai-go/v4/option"
	"github.com/openai/openai-go/v4/responses"
	goopenai "github.com/sashabaranov/go-openai"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

const (
	gpt           = "gpt-5-mini"
	azureEndpoint = "https://example.openai.azure.com"
	azureVersion  = "2024-10-21"
)

var openAIRecipes = []recipe{
	{
		name: "openai-go", kind: providertest.OpenAI, provider: "openai", model: gpt,
		connect: func(t *llmthrottle.Throttle, network http.RoundTripper) (client, error) {
			return chat{newOpenAI(&http.Client{Transport: t.Transport(network)})}, nil
		},
	},
	{
		name: "openai-go Responses", kind: providertest.OpenAI, provider: "openai", model: gpt,
		connect: func(t *llmthrottle.Throttle, network http.RoundTripper) (client, error) {
			return responder{newOpenAI(&http.Client{Transport: t.Transport(network)})}, nil
		},
	},
	{
		name: "openai-go Azure key", kind: providertest.Azure, provider: "azure", model: "my-deployment",
		connect: func(t *llmthrottle.Throttle, network http.RoundTripper) (client, error) {
			hc, key := &http.Client{Transport: t.Transport(network)}, "dummy"
			client := openai.NewClient(
				azure.WithEndpoint(azureEndpoint, azureVersion),
				azure.WithAPIKey(key),
				option.WithHTTPClient(hc),
			)
			return chat{client}, nil
		},
	},
	{
		name: "openai-go Azure Entra", kind: providertest.Azure, provider: "azure", model: "my-deployment",
		connect: func(t *llmthrottle.Throttle, network http.RoundTripper) (client, error) {
			credential := entra{}
			client := openai.NewClient(
				azure.WithEndpoint(azureEndpoint, azureVersion),
				option.WithMiddleware(t.Middleware), // before the credential
				azure.WithTokenCredential(credential),
				option.WithHTTPClient(&http.Client{Transport: network}),
			)
			return chat{client}, nil
		},
	},
	{
		name: "go-openai", kind: providertest.OpenAI, provider: "openai", model: gpt, anonymous: true,
		connect: func(t *llmthrottle.Throttle, network http.RoundTripper) (client, error) {
			cfg := goopenai.DefaultConfig("dummy")
			cfg.HTTPClient = &http.Client{Transport: t.Transport(network)}
			return community{goopenai.NewClientWithConfig(cfg)}, nil
		},
	},
}

func newOpenAI(hc *http.Client) openai.Client {
	return openai.NewClient(option.WithHTTPClient(hc), option.WithEnvironmentProduction(), option.WithAPIKey("dummy"))
}

type entra struct{}

func (entra) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	value, expiry := token()
	return azcore.AccessToken{Token: value, ExpiresOn: expiry}, nil
}

// chat calls Chat Completions through openai-go.
type chat struct{ openai.Client }

func chatParams(model, prompt string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{Model: model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)}}
}

func (c chat) ask(ctx context.Context, model, prompt string) (string, error) {
	reply, err := c.Chat.Completions.New(ctx, chatParams(model, prompt))
	if err != nil {
		return "", err
	}
	return reply.Choices[0].Message.Content, nil
}

func (c chat) stream(ctx context.Context, model, prompt string) (stream, error) {
	params := chatParams(model, prompt)
	params.StreamOptions.IncludeUsage = openai.Bool(true)
	return c.Chat.Completions.NewStreaming(ctx, params), nil
}

// responder calls Responses through openai-go.
type responder struct{ openai.Client }

func responseParams(model, prompt string) responses.ResponseNewParams {
	return responses.ResponseNewParams{Model: model, Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(prompt)}}
}

func (c responder) ask(ctx context.Context, model, prompt string) (string, error) {
	reply, err := c.Responses.New(ctx, responseParams(model, prompt))
	if err != nil {
		return "", err
	}
	return reply.OutputText(), nil
}

func (c responder) stream(ctx context.Context, model, prompt string) (stream, error) {
	return c.Responses.NewStreaming(ctx, responseParams(model, prompt)), nil
}

// community calls Chat Completions through sashabaranov/go-openai.
type community struct{ *goopenai.Client }

func communityRequest(model, prompt string) goopenai.ChatCompletionRequest {
	return goopenai.ChatCompletionRequest{Model: model, Messages: []goopenai.ChatCompletionMessage{{Role: goopenai.ChatMessageRoleUser, Content: prompt}}}
}

func (c community) ask(ctx context.Context, model, prompt string) (string, error) {
	reply, err := c.CreateChatCompletion(ctx, communityRequest(model, prompt))
	if err != nil {
		return "", err
	}
	return reply.Choices[0].Message.Content, nil
}

func (c community) stream(ctx context.Context, model, prompt string) (stream, error) {
	req := communityRequest(model, prompt)
	req.StreamOptions = &goopenai.StreamOptions{IncludeUsage: true}
	s, err := c.CreateChatCompletionStream(ctx, req)
	if err != nil {
		return nil, err
	}
	return &pulled{close: s.Close, pull: func() (bool, error) {
		_, err := s.Recv()
		if errors.Is(err, io.EOF) {
			return false, nil
		}
		return true, err
	}}, nil
}
