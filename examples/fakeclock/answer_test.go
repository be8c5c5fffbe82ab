package fakeclock

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/openai/openai-go/v4"
	"github.com/openai/openai-go/v4/option"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

// setUp puts a throttle and a provider on one fake clock. Each call of ask starts a
// question on a goroutine of its own, since it may have to wait for that clock.
func setUp(t *testing.T, rpm int) (fake *clock.Fake, provider *providertest.Provider, ask func() <-chan string) {
	fake = new(clock.Fake)
	provider = providertest.New(providertest.Config{Limits: providertest.Limits{RPM: rpm}, Clock: fake})
	throttle, err := llmthrottle.New(llmthrottle.Config{Quotas: []llmthrottle.Quota{
		{Provider: "openai", Model: "gpt-5-mini", Limits: llmthrottle.Limits{RPM: float64(rpm)}},
	}}, llmthrottle.WithClock(fake), llmthrottle.WithSeed(1))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { throttle.Close() })

	client := openai.NewClient(
		option.WithHTTPClient(&http.Client{Transport: throttle.Transport(provider)}),
		option.WithBaseURL("https://api.openai.com/v1"), option.WithAPIKey("dummy"),
	)
	return fake, provider, func() <-chan string {
		answer := make(chan string, 1)
		go func() {
			text, err := Answer(t.Context(), client, "Why is the sky blue?")
			if err != nil {
				t.Error(err)
			}
			answer <- text
		}()
		return answer
	}
}

func TestSaysWhenToComeBack(t *testing.T) {
	fake, _, ask := setUp(t, 1)
	<-ask()
	fake.Advance(15 * time.Second)
	if got := <-ask(); got != "Try again in 45s." {
		t.Errorf("got %q", got)
	}
}

func TestWaitsForItsTurn(t *testing.T) {
	fake, provider, ask := setUp(t, 1)
	<-ask()
	fake.Advance(50 * time.Second)

	answer := ask()
	fake.BlockUntil(1) // it is in the queue
	fake.Advance(9 * time.Second)
	if fake.Waiting() != 1 {
		t.Fatal("the call went before its minute was up")
	}
	fake.Advance(2 * time.Second)
	if got := <-answer; strings.HasPrefix(got, "Try again") || provider.Stats().Throttled > 0 {
		t.Errorf("got %q, with %d 429s", got, provider.Stats().Throttled)
	}
}

func TestRidesOutA429(t *testing.T) {
	fake, provider, ask := setUp(t, 100)
	provider.Inject(providertest.Fault{Cause: providertest.RateLimited, RetryAfter: 10 * time.Second})

	answer := ask()
	fake.BlockUntil(1) // it is backing off
	fake.Advance(9 * time.Second)
	if fake.Waiting() != 1 {
		t.Fatal("the call did not wait as long as it was told to")
	}
	fake.Advance(10 * time.Second)
	if got := <-answer; strings.HasPrefix(got, "Try again") || provider.Stats().Requests != 2 {
		t.Errorf("got %q, after %d requests", got, provider.Stats().Requests)
	}
}
