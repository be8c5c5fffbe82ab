package llmthrottle_test

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/limiter/store"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

// A remoteStore is a millisecond away, until it is cut off.
type remoteStore struct {
	*store.Memory
	cutAt time.Time
}

func (s *remoteStore) Exchange(ctx context.Context, b *store.Batch) (*store.Reply, error) {
	time.Sleep(time.Millisecond / 2)
	defer time.Sleep(time.Millisecond / 2)
	if !s.cutAt.IsZero() && time.Now().After(s.cutAt) {
		return nil, io.ErrClosedPipe
	}
	return s.Memory.Exchange(ctx, b)
}

const fleetSize = 8

// A fleetCase is a provider that a fleet saturates.
type fleetCase struct {
	name     string
	provider providertest.Config
	limits   llmthrottle.Limits // if zero, they are learned
	binds    string
	cap      int
	stream   bool
}

// run warms up, cuts so many replicas off from the store, and then returns the share
// of the binding limit that is used and the share of requests that are refused.
func (c fleetCase) run(t *testing.T, cut int) (used, throttled float64) {
	const replicas, warmUp = fleetSize, 150 * time.Second
	c.provider.Seed = 1
	c.provider.Latency = providertest.Latency{Transit: 20 * time.Millisecond, Jitter: 20 * time.Millisecond, FirstToken: 400 * time.Millisecond, TokensPerSecond: 100}
	p := providertest.New(c.provider)
	var cfg llmthrottle.Config
	if c.limits != (llmthrottle.Limits{}) {
		cfg.Quotas = []llmthrottle.Quota{{Provider: string(c.provider.Kind), Model: "m", Limits: c.limits}}
	}
	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	shared := new(store.Memory)
	for r := range uint64(replicas) {
		fleet := limiter.Fleet{Store: &remoteStore{Memory: shared}, OnChange: func(error) {}}
		if int(r) < cut {
			fleet.Store = &remoteStore{shared, time.Now().Add(warmUp)}
		}
		th, err := llmthrottle.New(cfg, llmthrottle.WithSeed(r+1), llmthrottle.WithFleet(fleet))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { th.Close() })
		client := &http.Client{Transport: th.Transport(p)}
		for i := range uint64(96 / replicas) {
			random := rand.New(rand.NewPCG(r, i))
			callers.Go(func() {
				for ctx.Err() == nil {
					call := providertest.Call{Model: "m", PromptBytes: 400 + random.IntN(6000), Output: 20 + random.IntN(400), MaxOutput: c.cap, Stream: c.stream, IncludeUsage: true}
					if resp, err := client.Do(p.NewRequest(ctx, call)); err == nil {
						_, _ = io.Copy(io.Discard, resp.Body)
						resp.Body.Close()
					} else if ctx.Err() == nil {
						t.Errorf("%s: %v", c.name, err)
						return
					}
				}
			})
		}
	}
	time.Sleep(warmUp)
	before := p.Stats()
	time.Sleep(4 * time.Minute)
	after := p.Stats()
	from, to := before.Limits[c.binds], after.Limits[c.binds]
	return (to.Spent - from.Spent) / (to.Allowed - from.Allowed),
		float64(after.Throttled-before.Throttled) / float64(after.Requests-before.Requests)
}

// Each replica sees only its own responses, and must not take the others for a
// stranger or correct twice for what both have read.
func TestFleetLearnsAsOne(t *testing.T) {
	type limits = providertest.Limits
	openai := providertest.Config{Kind: providertest.OpenAI, Limits: limits{RPM: 5000, TPM: 200_000}}
	larger, beside := openai, openai
	larger.Charge, beside.OtherShare = providertest.ChargeLarger, 0.3
	input := providertest.Config{Kind: providertest.Anthropic, Limits: limits{RPM: 4000, InputTPM: 200_000, OutputTPM: 400_000}, BytesPerToken: 3.3}
	output := providertest.Config{Kind: providertest.Anthropic, Limits: limits{RPM: 4000, InputTPM: 2e6, OutputTPM: 50_000}}
	azure := providertest.Config{Kind: providertest.Azure, Limits: limits{TPM: 200_000, RPM: 1200}}
	tpm := llmthrottle.Limits{TPM: 200_000}
	for _, c := range []fleetCase{
		{"openai", openai, tpm, "tpm", 8000, false},
		{"openai learned", openai, llmthrottle.Limits{}, "tpm", 8000, true},
		{"openai charging the cap", larger, llmthrottle.Limits{}, "tpm", 2000, false},
		{"openai beside another program", beside, tpm, "tpm", 2000, false},
		{"anthropic input learned", input, llmthrottle.Limits{}, "input_tpm", 4000, false},
		{"anthropic output", output, llmthrottle.Limits{OutputTPM: 50_000}, "output_tpm", 4000, true},
		{"anthropic output learned", output, llmthrottle.Limits{}, "output_tpm", 4000, false},
		{"azure", azure, tpm, "tpm", 500, false},
		{"azure learned", azure, llmthrottle.Limits{}, "tpm", 500, false},
		{"bedrock", providertest.Config{Kind: providertest.Bedrock, Limits: limits{TPM: 400_000}, OutputWeight: 1}, llmthrottle.Limits{TPM: 400_000}, "tpm", 2000, false},
		{"gemini", providertest.Config{Kind: providertest.Gemini, Limits: limits{TPM: 200_000}}, tpm, "tpm", 2000, false},
		{"generic learned", providertest.Config{Kind: providertest.Generic, Limits: limits{TPM: 200_000}, NoHeaders: true}, llmthrottle.Limits{}, "tpm", 2000, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			// With no replica cut off from the store, and then with all.
			for _, cut := range []int{0, fleetSize} {
				used, throttled := c.mean(t, cut)
				t.Logf("%d cut off: %.1f%% of the quota, %.2f%% throttled", cut, 100*used, 100*throttled)
				if least, most := c.bounds(cut); used < least || throttled > most {
					t.Errorf("want %.0f%% of the quota, and at most %.0f%% throttled", 100*least, 100*most)
				}
			}
		})
	}
}

// mean averages a few runs where replicas probe, and so refusals come in clumps.
func (c fleetCase) mean(t *testing.T, cut int) (used, throttled float64) {
	runs := 1
	if c.provider.NoHeaders {
		runs = 5
	}
	for range runs {
		synctest.Test(t, func(t *testing.T) {
			u, th := c.run(t, cut)
			used, throttled = used+u/float64(runs), throttled+th/float64(runs)
		})
	}
	return used, throttled
}

// bounds leave room for the order in which goroutines run, which no seed fixes.
func (c fleetCase) bounds(cut int) (leastUsed, mostThrottled float64) {
	switch {
	case c.provider.NoHeaders: // each replica has to find the rate for itself
		return 0.95, 0.06
	case cut > 0:
		return 0.6, 0.02
	}
	return 0.95, 0.01
}
