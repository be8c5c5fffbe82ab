package simulate

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/llmthrottle/llmthrottle/internal/config"
	"github.com/llmthrottle/llmthrottle/internal/sim"
	"github.com/llmthrottle/llmthrottle/providers"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

// Run simulates s until its last call has ended. An error names the field at fault.
func Run(s Scenario) (*Report, error) {
	x, err := s.prepare()
	if err != nil {
		return nil, err
	}
	with, without := sim.NewWorld(x.provider), sim.NewWorld(x.provider)
	client, err := sim.NewThrottled(with, x.settings, x.entry.Key)
	if err != nil {
		return nil, err
	}
	var throttled, unthrottled []record
	var wg sync.WaitGroup
	wg.Go(func() { unthrottled = x.replay(without, sim.NewSDK(without, nil)) })
	throttled = x.replay(with, client)
	wg.Wait()
	return x.report(throttled, unthrottled), nil
}

// An experiment is a scenario that has been checked and resolved.
type experiment struct {
	*load
	settings config.Runtime
	entry    *providers.Entry
	provider providertest.Config
	header   http.Header
	model    string
	timeout  time.Duration
}

func (s *Scenario) prepare() (*experiment, error) {
	x := &experiment{timeout: s.Timeout, settings: config.Runtime{
		Quotas: s.Plan.Quotas, SafetyFactor: s.Plan.SafetyFactor, Providers: s.Plan.Providers, Classes: s.Plan.Classes,
		Retry: s.Retry, Queue: config.QueueBounds{MaxWaiters: cmp.Or(s.MaxWaiters, s.Plan.MaxWaiters), MaxBytes: cmp.Or(s.MaxBytes, s.Plan.MaxBytes)},
	}}
	_, catalog, err := x.settings.Resolve()
	if err = cmp.Or(err, s.validate()); err != nil {
		return nil, err
	}
	choose := s.stagedSubject
	if len(s.Trace) > 0 {
		choose = s.traceSubject
	}
	on, err := choose(catalog)
	if err != nil {
		return nil, err
	}
	x.entry, x.provider, x.header, x.model = on.entry, standIn(on.entry), requestHeader(on.entry), requestModel(on.entry)
	x.provider.Seed, x.provider.Latency = s.Seed, s.latency(on.flows, on.workload)
	if len(s.Trace) > 0 {
		x.load, err = s.traceLoad(on.workload)
	} else {
		x.load, err = s.stagedLoad(on.flows)
	}
	if err != nil {
		return nil, err
	}
	return x, cmp.Or(x.checkAttempts(), x.provider.Validate())
}

// call returns call i as the provider is to see it. As in a plan, one that names
// no cap is held at the provider's default, or else at just what it writes.
func (x *experiment) call(i int) sim.Call {
	const bytesPerToken = 4
	c, from := &x.calls[i], x.sources[i]
	return sim.Call{Class: c.Class, Timeout: x.timeout, Call: providertest.Call{
		Model: x.model, Header: x.header, PromptBytes: c.Input * bytesPerToken,
		PrefixBytes: c.Cached * bytesPerToken, PrefixID: from.id, PrefixCached: from.logged,
		Output: c.Output, MaxOutput: cmp.Or(from.maxOutput, int(x.entry.Limits.Rule.DefaultCap), c.Output, 1),
	}}
}

// A record is what became of one call, over all of its attempts.
type record struct {
	sim.Outcome
	answered int           // attempts that the provider served
	end      time.Duration // from the start of the load
}

var (
	errStuck    = errors.New("the call never ended")
	errCutShort = errors.New("the provider cut the reply short")
)

func (x *experiment) replay(w *sim.World, client sim.Client) []record {
	records, open := make([]record, len(x.calls)), 0
	repeats := rand.New(rand.NewPCG(x.provider.Seed, 5))
	var start func(i int)
	start = func(i int) {
		open++
		client.Do(x.call(i), func(o sim.Outcome) {
			open--
			r := &records[i]
			if o.CutShort > 0 {
				o.Err = cmp.Or(o.Err, errCutShort)
			}
			r.Add(o)
			if r.end = w.Elapsed(); o.Err != nil {
				return
			}
			if r.answered++; repeats.Float64() < 1-1/x.sources[i].retries {
				r.Err = errStuck
				start(i)
			}
		})
	}
	for i, c := range x.calls {
		w.RunUntil(c.At)
		records[i].Err, records[i].end = errStuck, c.At
		start(i)
	}
	for open > 0 {
		if !w.Clock.Step() {
			break
		}
	}
	return records
}
