package simulate

import (
	"cmp"
	"slices"

	"github.com/llmthrottle/llmthrottle/internal/field"
	"github.com/llmthrottle/llmthrottle/planner"
	"github.com/llmthrottle/llmthrottle/providers"
)

// A subject is the quota to simulate, and what the workloads say of its calls.
type subject struct {
	entry    *providers.Entry
	flows    []planner.Flow
	workload *planner.Workload // the one that gives the defaults; it may be empty
}

// stagedSubject returns the quota on which the workloads are to run.
func (s *Scenario) stagedSubject(c *providers.Catalog) (*subject, error) {
	if len(s.Plan.Workloads) == 0 {
		return nil, field.Errorf("workloads", "is missing; add one with its rate and tokens, or give a trace")
	}
	plan, err := planner.Evaluate(s.Plan)
	if err != nil {
		return nil, err
	}
	e, err := findEntry(c, cmp.Or(s.Model, busiest(plan)))
	if err != nil {
		return nil, err
	}
	for _, q := range plan.Quotas {
		if q.Name == e.Key {
			on := &subject{e, q.Flows, new(planner.Workload)}
			if i := s.workloadOn(c, e); i >= 0 {
				on.workload = &s.Plan.Workloads[i]
			}
			return on, nil
		}
	}
	return nil, field.Errorf("simulation.model", "%q has no workload; add one, or give a trace", s.Model)
}

func busiest(plan *planner.Report) string { return cmp.Or(plan.Quota, plan.Quotas[0].Name) }

// traceSubject returns the quota on which the trace is to run. Its one flow has
// just what sets the provider's speed.
func (s *Scenario) traceSubject(c *providers.Catalog) (*subject, error) {
	model := s.Model
	if model == "" && len(c.Entries()) > 1 {
		if i := TracedWorkload(s.Plan.Workloads); i >= 0 {
			model = s.Plan.Workloads[i].Call.Model
		} else if plan, err := planner.Evaluate(s.Plan); err == nil {
			model = busiest(plan)
		}
	}
	e, err := findEntry(c, model)
	if err != nil {
		return nil, err
	}
	i := s.workloadOn(c, e)
	if i < 0 {
		return &subject{entry: e, workload: new(planner.Workload)}, nil
	}
	w := &s.Plan.Workloads[i]
	flow := planner.Flow{Calls: 1, OutputTokens: Summarize(s.Trace).Output.Mean, ServiceTime: seconds(w.Call.ServiceTime)}
	return &subject{e, []planner.Flow{flow}, w}, field.At("workloads", i, cmp.Or(
		field.Range("retry_multiplier", w.RetryMultiplier, 1, maxAttempts),
		field.Range("cached_tokens", w.Call.CachedTokens, 0, maxTokens),
		field.Duration("service_time", w.Call.ServiceTime),
	))
}

// TracedWorkload returns the index of the workload that a trace stands for: the
// only one, or else the only one with no traffic of its own. Otherwise it is -1.
func TracedWorkload(all []planner.Workload) int {
	blank := func(w planner.Workload) bool {
		return len(all) == 1 || w.RequestsPerMinute+w.TasksPerMinute+w.JourneysPerMinute+w.Burst+w.Backlog == 0
	}
	if i := slices.IndexFunc(all, blank); i >= 0 && !slices.ContainsFunc(all[i+1:], blank) {
		return i
	}
	return -1
}

// workloadOn returns the index of the traced workload if that is on e, or else of
// the first that is, or -1.
func (s *Scenario) workloadOn(c *providers.Catalog, e *providers.Entry) int {
	on := func(w planner.Workload) bool {
		_, found := c.Find("", w.Call.Model)
		return found == e
	}
	if i := TracedWorkload(s.Plan.Workloads); i >= 0 && on(s.Plan.Workloads[i]) {
		return i
	}
	return slices.IndexFunc(s.Plan.Workloads, on)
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
