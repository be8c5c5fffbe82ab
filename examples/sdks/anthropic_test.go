package sdks

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/bedrock"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/vertex"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

var anthropicRecipes = []recipe{
	{
		name: "anthropic-sdk-go", kind: providertest.Anthropic, provider: "anthropic", model: "claude-sonnet-5",
		connect: func(t *llmthrottle.Throttle, network http.RoundTripper) (client, error) {
			hc := &http.Client{Transport: t.Transport(network)}
			return messenger{anthropic.NewClient(option.WithHTTPClient(hc), option.WithoutEnvironmentDefaults(), option.WithAPIKey("dummy"))}, nil
		},
	},
	{
		name: "anthropic-sdk-go middleware", kind: providertest.Anthropic, provider: "anthropic", model: "claude-sonnet-5",
		connect: func(t *llmthrottle.Throttle, network http.RoundTripper) (client, error) {
			return messenger{throughMiddleware(t, network)}, nil
		},
	},
	{
		name: "anthropic-sdk-go vertex.NewClient", kind: providertest.VertexClaude, provider: "vertex", model: "claude-sonnet-5",
		connect: func(t *llmthrottle.Throttle, network http.RoundTripper) (client, error) {
			cfg := vertex.ClientConfig{Region: "us-east5", ProjectID: "my-project", Credentials: &google.Credentials{TokenSource: oauthTokens{}}}
			client, err := vertex.NewClient(context.Background(), cfg, option.WithMiddleware(t.Middleware), option.WithHTTPClient(&http.Client{Transport: network}))
			if err != nil {
				return nil, err
			}
			return messenger{anthropic.Client{Messages: client.Messages}}, nil
		},
	},
	{
		name: "anthropic-sdk-go Bedrock", kind: providertest.Bedrock, provider: "bedrock", model: claudeOnBedrock,
		connect: func(t *llmthrottle.Throttle, network http.RoundTripper) (client, error) {
			cfg := awsConfig(nil)
			client := anthropic.NewClient(
				option.WithMiddleware(t.Middleware), // before the signer
				bedrock.WithConfig(cfg),
				option.WithHTTPClient(&http.Client{Transport: network}),
			)
			return messenger{client}, nil
		},
	},
	{
		name: "anthropic-sdk-go Bedrock transport", kind: providertest.Bedrock, provider: "bedrock", model: claudeOnBedrock, signedFirst: true,
		connect: func(t *llmthrottle.Throttle, network http.RoundTripper) (client, error) {
			hc := &http.Client{Transport: t.Transport(network)}
			return messenger{anthropic.NewClient(option.WithHTTPClient(hc), bedrock.WithConfig(awsConfig(nil)))}, nil
		},
	},
	{
		name: "anthropic-sdk-go Vertex", kind: providertest.VertexClaude, provider: "vertex", model: "claude-sonnet-5",
		connect: func(t *llmthrottle.Throttle, network http.RoundTripper) (client, error) {
			ctx, creds := context.Background(), &google.Credentials{TokenSource: oauthTokens{}}
			authorized := &oauth2.Transport{Source: creds.TokenSource, Base: network}
			client := anthropic.NewClient(
				vertex.WithCredentials(ctx, "us-east5", "my-project", creds),
				option.WithHTTPClient(&http.Client{Transport: t.Transport(authorized)}),
			)
			return messenger{client}, nil
		},
	},
}

func throughMiddleware(t *llmthrottle.Throttle, network http.RoundTripper) anthropic.Client {
	return anthropic.NewClient(
		option.WithMiddleware(t.Middleware), option.WithHTTPClient(&http.Client{Transport: network}),
		option.WithoutEnvironmentDefaults(), option.WithAPIKey("dummy"),
	)
}

func TestARefusalReachesACallerWhoReadsNoReply(t *testing.T) {
	throttle, _ := llmthrottle.New(llmthrottle.Config{})
	throttle.Close()
	client := throughMiddleware(throttle, providertest.New(providertest.Config{Kind: providertest.Anthropic}))
	if err := client.Post(t.Context(), "v1/messages", messageParams("claude-sonnet-5", "Hello"), nil); !errors.Is(err, llmthrottle.ErrClosed) {
		t.Errorf("got %v, want ErrClosed", err)
	}
}

func TestAnSDKsTimeoutRepeatsOnlyWhatIsSafe(t *testing.T) {
	for field, want := range map[string]int{"inference_geo": 3, "container": 1} {
		synctest.Test(t, func(t *testing.T) {
			slow := providertest.New(providertest.Config{Kind: providertest.Anthropic, Latency: providertest.Latency{FirstToken: time.Hour}})
			throttle, _ := llmthrottle.New(llmthrottle.Config{})
			defer throttle.Close()
			client := throughMiddleware(throttle, slow)
			_, err := client.Messages.New(t.Context(), messageParams("claude-sonnet-5", "Hello"), option.WithJSONSet(field, "us"))
			if sent := slow.Stats().Requests; sent != want || errors.Is(err, llmthrottle.ErrOutcomeUnknown) != (want == 1) {
				t.Errorf("with %s: sent %d times, want %d: %v", field, sent, want, err)
			}
		})
	}
}

// The SDK gives a plain attempt ten minutes, and would retry one that timed out in the queue.
func TestAnthropicsOwnTimeoutIsARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{recipe: anthropicRecipes[0], t: t}
		r.start(llmthrottle.Limits{RPM: 6})
		start := time.Now()
		busy := r.burst(120)
		if took := time.Since(start); busy == 0 || took > 10*time.Minute {
			t.Errorf("%d calls were refused, and the burst took %v", busy, took)
		}
		r.wantRequests(120, 120-busy)
	})
}

type oauthTokens struct{}

func (oauthTokens) Token() (*oauth2.Token, error) {
	value, expiry := token()
	return &oauth2.Token{AccessToken: value, Expiry: expiry}, nil
}

// messenger calls Messages through anthropic-sdk-go.
type messenger struct{ anthropic.Client }

func messageParams(model, prompt string) anthropic.MessageNewParams {
	return anthropic.MessageNewParams{
		Model: model, MaxTokens: 1000,
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(prompt))},
	}
}

func (c messenger) ask(ctx context.Context, model, prompt string) (string, error) {
	reply, err := c.Messages.New(ctx, messageParams(model, prompt))
	if err != nil {
		return "", err
	}
	return reply.Content[0].Text, nil
}

func (c messenger) stream(ctx context.Context, model, prompt string) (stream, error) {
	return c.Messages.NewStreaming(ctx, messageParams(model, prompt)), nil
}
