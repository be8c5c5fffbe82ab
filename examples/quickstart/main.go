// Quickstart sends a burst of calls through the real OpenAI and Anthropic SDKs, first
// bare and then throttled. The providers are simulated on loopback, so it needs no
// key and no network.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v4"
	"github.com/openai/openai-go/v4/option"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

const (
	calls     = 100 // sent at once
	perSecond = 25  // what a provider allows
)

// With a real provider, leave out Host: its own is recognised.
var config = llmthrottle.Config{Quotas: []llmthrottle.Quota{
	{Provider: "openai", Model: "gpt-5-mini", Host: "127.0.0.1", Limits: llmthrottle.Limits{RPS: perSecond}},
	{Provider: "anthropic", Model: "claude-sonnet-5", Host: "127.0.0.1", Limits: llmthrottle.Limits{RPS: perSecond}},
}}

func main() {
	t, err := llmthrottle.New(config)
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close()

	fmt.Printf("Sending %d calls at once to a provider that allows %d a second.\n\n", calls, perSecond)
	show("openai-go, bare", providertest.OpenAI, askOpenAI, nil)
	show("openai-go, throttled", providertest.OpenAI, askOpenAI, t)
	show("anthropic-sdk-go, bare", providertest.Anthropic, askAnthropic, nil)
	show("anthropic-sdk-go, throttled", providertest.Anthropic, askAnthropic, t)
}

// An asker makes one call to the provider at url.
type asker func(ctx context.Context, url string, hc *http.Client) error

func askOpenAI(ctx context.Context, url string, hc *http.Client) error {
	client := openai.NewClient(
		option.WithHTTPClient(hc), // the one line that throttles
		option.WithBaseURL(url+"/v1"), option.WithAPIKey("dummy"),
	)
	_, err := client.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{
		Model:    "gpt-5-mini",
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Hello")},
	})
	return err
}

func askAnthropic(ctx context.Context, url string, hc *http.Client) error {
	client := anthropic.NewClient(
		anthropicoption.WithHTTPClient(hc), // the one line that throttles
		anthropicoption.WithBaseURL(url), anthropicoption.WithAPIKey("dummy"), anthropicoption.WithoutEnvironmentDefaults(),
	)
	_, err := client.Messages.New(ctx, anthropic.MessageNewParams{
		Model:     "claude-sonnet-5",
		MaxTokens: 100,
		Messages:  []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Hello"))},
	})
	return err
}

func newProvider(kind providertest.Kind) *providertest.Provider {
	return providertest.New(providertest.Config{Kind: kind, Limits: providertest.Limits{RPS: perSecond}})
}

// show sends the burst to a fresh provider, through t unless that is nil, and prints
// what became of it.
func show(name string, kind providertest.Kind, ask asker, t *llmthrottle.Throttle) {
	provider := newProvider(kind)
	server := httptest.NewUnstartedServer(provider)
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()

	hc := server.Client()                             // which trusts its certificate
	if resp, err := hc.Head(server.URL); err == nil { // or each call would shake hands
		resp.Body.Close()
	}
	if t != nil {
		hc.Transport = t.Transport(hc.Transport) // with a real provider, hc is just t.Client()
	}

	start := time.Now()
	lost := burst(ask, server.URL, hc)
	fmt.Printf("%-28s %3d answered  %3d lost  %3d 429s  %.1fs\n",
		name, calls-lost, lost, provider.Stats().Throttled, time.Since(start).Seconds())
}

// burst makes all the calls at once, and returns how many failed.
func burst(ask asker, url string, hc *http.Client) int64 {
	var lost atomic.Int64
	var wg sync.WaitGroup
	for range calls {
		wg.Go(func() {
			if err := ask(context.Background(), url, hc); err != nil {
				lost.Add(1)
			}
		})
	}
	wg.Wait()
	return lost.Load()
}
