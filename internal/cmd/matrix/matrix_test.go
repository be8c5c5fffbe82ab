package main

import (
	"context"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

func find(t *testing.T, name string, scale float64) cell {
	t.Helper()
	mixes, err := testMixes()
	if err != nil {
		t.Fatal(err)
	}
	all := cells(mixes, options{seed: 1, scale: scale, streaming: 0.5})
	return all[slices.IndexFunc(all, func(c cell) bool { return c.String() == name })]
}

var testMixes = sync.OnceValues(func() ([]mix, error) { return loadMixes(os.Getenv("LLMTHROTTLE_DATA"), 1) })

func measure(t *testing.T, c cell, withBaselines bool) result {
	t.Helper()
	r, err := c.measure(withBaselines)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestCellsAreOnTarget(t *testing.T) {
	for _, name := range []string{
		"openai/conv/64k/plain/configured",
		"anthropic/mooncake/4k/cached/configured",
		"azure/code/4k/plain/configured",
		"bedrock/mooncake/4k/plain/configured",
		"gemini/conv/4k/cached/configured",
		"alibaba/conv/64k/plain/configured",
		"openai/code/64k/cached/headers",
		"openai-sum/conv/64k/plain/headers",
		"anthropic-output/conv/64k/plain/headers",
		"openai/mooncake/4k/plain/shared",
		"anthropic/conv/4k/cached/shared",
		"bedrock/conv/4k/plain/blind",
		"alibaba/code/4k/plain/blind",
		"vertex/conv/4k/plain/dip",
	} {
		if r := measure(t, find(t, name, 1), false); !r.ours.meets(r.target()) {
			t.Errorf("%s: %v%s", name, r.ours, r.shortfall())
		}
	}
}

// These cells are hard enough to miss a target, but must not collapse.
func TestHardCellsHoldUp(t *testing.T) {
	for _, c := range []struct {
		why, name string
		scale     float64
		want      score
	}{
		{"refunds overflow the bucket in a pause", "generic/code/64k/plain/blind", 1, score{0.85, 0.02, 0}},
		{"headers cross with refunds", "generic/conv/64k/plain/headers", 1, score{0.88, 0, 0}},
		{"those could pass for a cap that is not held", "generic/conv/64k/plain/headers", 0.45, score{0.85, 0.005, 0}},
		{"a burst passes for a heavy neighbour", "anthropic-output/code/4k/cached/shared", 0.3, score{0.9, 0.005, 0}},
		{"the first calls write less than expected", "openrouter/code/64k/plain/shared", 0.3, score{0.85, 0.02, 0}},
		{"a crowd waits for a window", "gemini/mooncake/4k/cached/shared", 1, score{0.95, 0.01, 0}},
		{"a window gives no hint", "mistral/conv/4k/plain/dip", 1, score{0.8, 0.03, failedTarget}},
	} {
		if r := measure(t, find(t, c.name, c.scale), false); !r.ours.meets(c.want) {
			t.Errorf("%s, where %s: got %v, want %v", c.name, c.why, r.ours, c.want)
		}
	}
}

func TestEveryKindHasARow(t *testing.T) {
	for _, kind := range providertest.Kinds() {
		if !slices.ContainsFunc(rows(), func(r row) bool { return r.kind == kind }) {
			t.Errorf("%s has no row", kind)
		}
	}
}

func TestBaselinesDoWellWhereTheirRuleIsRight(t *testing.T) {
	for baseline, name := range map[int]string{timeRate: "openai-sum/conv/4k/plain/configured", refunding: "generic/conv/4k/plain/configured"} {
		c := find(t, name, 0.25)
		c.tokenizer = tokenizer{factor: 1}
		if got := c.runBaselines()[baseline]; got.goodput < 0.98 || got.failed > 0.01 {
			t.Errorf("%s on %s: %v", baselines[baseline], name, got)
		}
	}
}

func TestOutputIsRepeatable(t *testing.T) {
	for want, args := range map[string]string{
		"| gemini | 1/1 |":        "-alone -cells -run gemini/conv/4k/plain/configured",
		"~input_tpm":              "-timeline 1m -run anthropic/conv/4k/plain/headers",
		"over x/time/rate is 1.0": "-run vllm/conv/4k/plain/configured",
	} {
		var first, second strings.Builder
		for _, w := range []io.Writer{&first, &second} {
			if err := run(strings.Fields(args), w); err != nil {
				t.Fatal(err)
			}
		}
		if !strings.Contains(first.String(), want) || first.String() != second.String() {
			t.Errorf("%s: want %q, and the same twice; got\n%s\n%s", args, want, &first, &second)
		}
	}
}

// The engine skips HTTP and goroutines. That must not change the result.
func TestTransportAgreesWithTheEngine(t *testing.T) {
	for _, name := range []string{
		"openai/code/64k/plain/headers",
		"anthropic/code/4k/plain/shared",
		"azure/code/4k/plain/configured",
		"bedrock/code/4k/cached/configured",
		"vertex/code/4k/plain/blind",
	} {
		c := find(t, name, 0.2)
		want, tolerance := measure(t, c, false).ours, 0.02
		if c.noHeaders { // a rate that is found from 429s varies this much between seeds
			tolerance = 0.1
		}
		synctest.Test(t, func(t *testing.T) {
			got := throughTransport(t, c)
			t.Logf("%s: the transport got %v, and the engine %v", name, got, want)
			if math.Abs(got.goodput-want.goodput) > tolerance || math.Abs(got.throttled-want.throttled) > 0.01 || math.Abs(got.failed-want.failed) > 0.001 {
				t.Error("they disagree")
			}
		})
	}
}

// throughTransport runs a cell with a goroutine for each caller, on real requests.
func throughTransport(t *testing.T, c cell) score {
	cfg := c.provider(c.limits())
	cfg.NoHeaders, cfg.OtherShare = c.noHeaders, c.otherShare
	p := providertest.New(cfg)
	throttle, err := llmthrottle.New(llmthrottle.Config{Quotas: c.settings().Quotas}, llmthrottle.WithSeed(1))
	if err != nil {
		t.Fatal(err)
	}
	defer throttle.Close()
	client := &http.Client{Transport: throttle.Transport(p)}

	var (
		wg            sync.WaitGroup
		mu            sync.Mutex
		ended, failed int
	)
	ctx, stop := context.WithCancel(t.Context())
	defer wg.Wait()
	defer stop()
	for i := range uint64(callers) {
		wg.Go(func() {
			for rng := rand.New(rand.NewPCG(c.seed, i)); ctx.Err() == nil; {
				resp, err := client.Do(p.NewRequest(ctx, c.draw(rng).Call))
				if err == nil {
					_, err = io.Copy(io.Discard, resp.Body)
					resp.Body.Close()
				}
				ok := err == nil && resp.StatusCode == http.StatusOK
				mu.Lock()
				if ended++; !ok {
					failed++
				}
				mu.Unlock()
				if !ok {
					time.Sleep(failurePause)
				}
			}
		})
	}
	time.Sleep(warmUp)
	before := p.Stats()
	time.Sleep(end - warmUp)
	mu.Lock()
	defer mu.Unlock()
	return newScore(before, p.Stats(), ended, failed)
}
