package simulate

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/llmthrottle/llmthrottle/internal/config"
	"github.com/llmthrottle/llmthrottle/internal/field"
	"github.com/llmthrottle/llmthrottle/internal/sim"
	"github.com/llmthrottle/llmthrottle/planner"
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
	timeout  time.Duration
}

func (s *Scenario) prepare() (*experiment, error) {
	x := &experiment{timeout: s.Timeout, settings: config.Runtime{
		Quotas: s.Plan.Quotas, SafetyFactor: s.Plan.SafetyFactor, Providers: s.Plan.Providers, Classes: s.Plan.Classes,
		Retry: s.Retry, Queue: config.QueueBounds{MaxWaiters: s.MaxWaiters, MaxBytes: s.MaxBytes},
	}}
	_, catalog, err := x.settings.Resolve()
	if err = cmp.Or(err, s.validate()); err != nil {
		return nil, err
	}
	var flows []planner.Flow
	if len(s.Trace) > 0 {
		x.entry, err = findEntry(catalog, s.Model)
	} else {
		x.entry, flows, err = s.evaluate(catalog)
	}
	if err != nil {
		return nil, err
	}
	workload := s.firstWorkload(catalog, x.entry)
	x.provider, x.header = standIn(x.entry), requestHeader(x.entry)
	x.provider.Seed, x.provider.Latency = s.Seed, s.latency(flows, workload)
	if len(s.Trace) > 0 {
		x.load, err = s.traceLoad(workload)
	} else {
		x.load, err = s.stagedLoad(flows)
	}
	return x, cmp.Or(err, x.provider.Validate())
}

// findEntry returns the quota of a model or a name, or with neither the only quota.
func findEntry(c *providers.Catalog, model string) (*providers.Entry, error) {
	var all, named []string
	for _, e := range c.Entries() {
		if all = append(all, e.Key); model == "" || e.Quota.Model == model || slices.Contains(e.Quota.Models, model) {
			named = append(named, e.Key)
		}
	}
	switch {
	case len(all) == 0:
		return nil, field.Errorf("quotas", "is missing; add an entry with its provider, model and limits")
	case len(named) == 1:
		model = named[0]
	case len(named) > 1 && !slices.Contains(all, model):
		return nil, field.Errorf("simulation.model", "must choose among several quotas; write the name of one, such as %q or %q", named[0], named[1])
	}
	if _, e := c.Find("", model); e.Key != "" {
		return e, nil
	}
	return nil, field.Errorf("simulation.model", "%q has no quota; %s", model, field.Suggest(model, all))
}

// evaluate returns the quota to simulate, and what the workloads ask of it.
func (s *Scenario) evaluate(c *providers.Catalog) (*providers.Entry, []planner.Flow, error) {
	if len(s.Plan.Workloads) == 0 {
		return nil, nil, field.Errorf("workloads", "is missing; add one with its rate and tokens, or give a trace")
	}
	plan, err := planner.Evaluate(s.Plan)
	if err != nil {
		return nil, nil, err
	}
	e, err := findEntry(c, cmp.Or(s.Model, plan.Quota, plan.Quotas[0].Name))
	if err != nil {
		return nil, nil, err
	}
	for _, q := range plan.Quotas {
		if q.Name == e.Key {
			return e, q.Flows, nil
		}
	}
	return nil, nil, field.Errorf("simulation.model", "%q has no workload; add one, or give a trace", s.Model)
}

// firstWorkload returns the first workload of calls on e, or an empty one.
func (s *Scenario) firstWorkload(c *providers.Catalog, e *providers.Entry) *planner.Workload {
	for i := range s.Plan.Workloads {
		if _, found := c.Find("", s.Plan.Workloads[i].Call.Model); found == e {
			return &s.Plan.Workloads[i]
		}
	}
	return new(planner.Workload)
}

// call returns call i as the provider is to see it. As in a plan, one that names
// no cap is held at the provider's default, or else at just what it writes.
func (x *experiment) call(i int) sim.Call {
	const bytesPerToken = 4
	c, from := &x.calls[i], x.sources[i]
	return sim.Call{Class: c.Class, Timeout: x.timeout, Call: providertest.Call{
		Header: x.header, PromptBytes: c.Input * bytesPerToken,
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

var errStuck = errors.New("the call never ended")

func (x *experiment) replay(w *sim.World, client sim.Client) []record {
	records, open := make([]record, len(x.calls)), 0
	repeats := rand.New(rand.NewPCG(x.provider.Seed, 5))
	var start func(i int)
	start = func(i int) {
		open++
		client.Do(x.call(i), func(o sim.Outcome) {
			open--
			r := &records[i]
			r.Add(o)
			if r.end = w.Elapsed(); o.Err != nil {
				return
			}
			if r.answered++; repeats.Float64() < x.sources[i].repeat {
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
