package main

import (
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

func TestOnlyBareCallsAreLost(t *testing.T) {
	for kind, ask := range map[providertest.Kind]asker{providertest.OpenAI: askOpenAI, providertest.Anthropic: askAnthropic} {
		synctest.Test(t, func(t *testing.T) {
			throttle, err := llmthrottle.New(config)
			if err != nil {
				t.Fatal(err)
			}
			defer throttle.Close()

			const url = "https://127.0.0.1"
			bare := burst(ask, url, newProvider(kind).Client())
			throttled := burst(ask, url, &http.Client{Transport: throttle.Transport(newProvider(kind))})
			if bare == 0 || throttled != 0 {
				t.Errorf("%s: lost %d calls bare and %d throttled, want some and none", kind, bare, throttled)
			}
		})
	}
}
