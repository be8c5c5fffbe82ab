// Batch runs a file of requests in OpenAI's batch format as fast as the quota allows,
// and appends a line to a file of results for each.
//
//	go run . -simulate requests.jsonl results.jsonl
//
// For a real provider, leave out -simulate and set OPENAI_API_KEY.
//
// Run it again to resume: a request that has a result is never sent again. If it is
// killed, the calls that were in flight, whose results it had yet to write, are sent
// twice, and no others. On an interrupt it waits for those calls.
package main

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

func main() {
	config := flag.String("config", "", "a `file` of quotas; with none, the limits are learned")
	url := flag.String("url", "https://api.openai.com", "the provider")
	simulate := flag.Bool("simulate", false, "call a simulated provider, which needs no key")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: batch [flags] requests.jsonl results.jsonl")
		flag.PrintDefaults()
	}
	if flag.Parse(); flag.NArg() != 2 {
		flag.Usage()
		os.Exit(2)
	}
	if err := start(*config, *url, *simulate, flag.Arg(0), flag.Arg(1)); err != nil {
		fmt.Fprintln(os.Stderr, "batch:", err)
		os.Exit(1)
	}
}

func start(config, url string, simulate bool, in, out string) (err error) {
	key := os.Getenv("OPENAI_API_KEY")
	var base http.RoundTripper
	if simulate {
		key, base = "dummy", providertest.New(providertest.Config{
			Limits: providertest.Limits{RPM: 3000}, Latency: providertest.Latency{FirstToken: 200 * time.Millisecond},
		})
	} else if key == "" {
		return errors.New("set OPENAI_API_KEY, or pass -simulate")
	}
	var cfg llmthrottle.Config
	if config != "" {
		if cfg, err = llmthrottle.LoadConfig(config); err != nil {
			return err
		}
	}
	t, err := llmthrottle.New(cfg)
	if err != nil {
		return err
	}
	defer t.Close()
	api, err := newAPI(&http.Client{Transport: t.Transport(base)}, url, key)
	if err != nil {
		return err
	}
	return run(untilInterrupt(), api, in, out, os.Stderr)
}
