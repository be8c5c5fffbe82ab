package planner

import (
	"cmp"

	"github.com/llmthrottle/llmthrottle/internal/field"
	"github.com/llmthrottle/llmthrottle/providers"
)

// Inputs are bounded far beyond real use, and so that no result overflows.
const (
	maxCount  = 1e9 // of tokens in a call, or arrivals in a minute
	minCount  = 1e-6
	maxFactor = 1000
	minShare  = 0.001
)

// These bound the memory and time of a plan.
const (
	maxTurns    = 10_000
	maxShapes   = 200_000 // each workload of calls or tasks is one, and so is each turn of a step
	maxCeilings = 50
)

func count(path string, x float64) error { return field.Range(path, x, minCount, maxCount) }
func share(path string, x float64) error {
	return cmp.Or(field.Share(path, x), field.Range(path, x, minShare, 1))
}
func factor(path string, x float64) error { return field.Range(path, x, 1, maxFactor) }

func (p *Plan) validate() error {
	if len(p.Workloads) == 0 {
		return field.Errorf("workloads", "is missing; add one, like {model: m, requests_per_minute: 60, input_tokens: 3000, output_tokens: 700}")
	}
	if len(p.Ceilings) > maxCeilings {
		return field.Errorf("ceilings", "has %d entries, and the most is %d; split the plan", len(p.Ceilings), maxCeilings)
	}
	err := cmp.Or(
		share("safety_factor", p.SafetyFactor),
		share("target_utilisation", p.TargetUtilisation),
		factor("peak_factor", p.PeakFactor),
		field.Range("max_waiters", float64(p.MaxWaiters), 1, maxCount),
		field.Range("max_bytes", float64(p.MaxBytes), 1, 1e15),
	)
	for i := 0; err == nil && i < len(p.Workloads); i++ {
		err = field.At("workloads", i, p.Workloads[i].validate())
	}
	return err
}

// checkSmall refuses the amounts that a catalog accepts, but that are too small to
// divide by.
func checkSmall(q *providers.Quota) error {
	small := func(path string, x float64) error { return field.Range(path, x, minCount, 1e15) }
	err := cmp.Or(share("safety_factor", q.SafetyFactor), small("gsus", q.GSUs), small("ptus", q.PTUs), small("tpm_per_unit", q.TPMPerUnit))
	for _, a := range amounts(&q.Limits) {
		err = cmp.Or(err, field.In("limits", small(a.name, *a.value)))
	}
	return err
}

// The units in which work arrives.
const (
	calls    = "call"
	tasks    = "task"
	journeys = "journey"
)

// unit returns what w's rate, Burst and Backlog count.
func (w *Workload) unit() string {
	switch {
	case w.RequestsPerMinute != 0:
		return calls
	case w.TasksPerMinute != 0:
		return tasks
	case w.JourneysPerMinute != 0 || len(w.Steps)+len(w.Personas) > 0:
		return journeys
	case w.CallsPerTask != 0 || w.TokensPerTask != Range{}:
		return tasks
	}
	return calls
}

func (w *Workload) rate() float64 {
	return w.RequestsPerMinute + w.TasksPerMinute + w.JourneysPerMinute
}

func (w *Workload) validate() error {
	if err := cmp.Or(
		count("requests_per_minute", w.RequestsPerMinute),
		count("tasks_per_minute", w.TasksPerMinute),
		count("journeys_per_minute", w.JourneysPerMinute),
		field.Range("calls_per_task", w.CallsPerTask, 0.001, 1e6),
		count("tokens_per_task.min", w.TokensPerTask.Min),
		count("tokens_per_task.max", w.TokensPerTask.Max),
		field.Share("output_share", w.OutputShare),
		field.Range("turns", float64(w.Turns), 1, maxTurns),
		factor("retry_multiplier", w.RetryMultiplier),
		factor("peak_factor", w.PeakFactor),
		field.Range("hours_per_day", w.HoursPerDay, 0.01, 24),
		field.Range("burst", w.Burst, 1, maxCount),
		field.Range("backlog", w.Backlog, 1, maxCount),
		field.Duration("wait_budget", w.WaitBudget),
		w.Call.validate(),
		w.checkStrayKeys(),
	); err != nil {
		return err
	}
	switch r := w.TokensPerTask; {
	case w.rate()+w.Burst+w.Backlog == 0:
		return field.Errorf("requests_per_minute", "is missing; give it, tasks_per_minute or journeys_per_minute")
	case w.unit() == journeys:
		return w.validateJourney()
	case r.Min > r.Max:
		return field.Errorf("tokens_per_task.max", "is missing or below min; give the most that a task uses")
	case r.Max == 0:
		return w.Call.validateSize()
	}
	return nil
}

// checkStrayKeys refuses a setting that w's kind of workload would ignore.
func (w *Workload) checkStrayKeys() error {
	const (
		ofTasks    = "describes tasks; use it with tasks_per_minute and no other rate"
		ofJourneys = "describes journeys; use it with journeys_per_minute and no other rate"
	)
	unit, c, ranged := w.unit(), &w.Call, w.TokensPerTask != Range{}
	ofCalls := "cannot go with tokens_per_task; remove one"
	if unit == journeys {
		ofCalls = "belongs in a step of the journey"
	}
	unsized := unit == journeys || ranged
	for _, k := range [...]struct {
		name  string
		stray bool
		why   string
	}{
		{"tasks_per_minute", unit != tasks && w.TasksPerMinute != 0, "is a second rate; give each its own workload"},
		{"journeys_per_minute", unit != journeys && w.JourneysPerMinute != 0, "is a second rate; give each its own workload"},
		{"calls_per_task", unit != tasks && w.CallsPerTask != 0, ofTasks},
		{"tokens_per_task", unit != tasks && ranged, ofTasks},
		{"output_share", !ranged && w.OutputShare != 0, "divides tokens_per_task; give that too, or remove it"},
		{"turns", unit != journeys && w.Turns != 0, ofJourneys},
		{"steps", unit != journeys && len(w.Steps) > 0, ofJourneys},
		{"personas", unit != journeys && len(w.Personas) > 0, ofJourneys},
		{"input_tokens", unsized && c.InputTokens != 0, ofCalls},
		{"output_tokens", unsized && c.OutputTokens != 0, ofCalls},
		{"p95_input_tokens", unsized && c.P95InputTokens != 0, ofCalls},
		{"p95_output_tokens", unsized && c.P95OutputTokens != 0, ofCalls},
		{"p95_uncached_tokens", unsized && c.P95UncachedTokens != 0, ofCalls},
		{"cached_tokens", unsized && c.CachedTokens != 0, ofCalls},
	} {
		if k.stray {
			return field.Errorf(k.name, "%s", k.why)
		}
	}
	return nil
}

func (w *Workload) validateJourney() error {
	err := validateSteps(w.Steps)
	if len(w.Personas) == 0 {
		return cmp.Or(err, w.validatePersona(&Persona{Weight: 1}))
	}
	for i := 0; err == nil && i < len(w.Personas); i++ {
		err = field.At("personas", i, w.validatePersona(&w.Personas[i]))
	}
	return err
}

func (w *Workload) validatePersona(p *Persona) error {
	switch {
	case p.Weight == 0:
		return field.Errorf("weight", "is missing; give this persona's share of the journeys")
	case p.Turns == 0 && w.Turns == 0:
		return field.Errorf("turns", "is missing; give the number of turns in a journey")
	case len(p.Steps)+len(w.Steps) == 0:
		return field.Errorf("steps", "is missing; list the calls that each turn makes")
	}
	return cmp.Or(count("weight", p.Weight), field.Range("turns", float64(p.Turns), 1, maxTurns), validateSteps(p.Steps))
}

func validateSteps(steps []Step) error {
	for i := range steps {
		s := &steps[i]
		if err := cmp.Or(
			field.Range("calls", s.Calls, minCount, 1e6), count("history_tokens", s.HistoryTokens),
			s.Call.validate(), s.Call.validateSize(),
		); err != nil {
			return field.At("steps", i, err)
		}
	}
	return nil
}

func (c *Call) validate() error {
	var twice error
	if c.ServiceTime != 0 && (c.FirstToken != 0 || c.OutputTokensPerSecond != 0) {
		twice = field.Errorf("service_time", "cannot go with first_token or output_tokens_per_second; remove one")
	}
	return cmp.Or(
		count("input_tokens", c.InputTokens), count("output_tokens", c.OutputTokens),
		count("p95_input_tokens", c.P95InputTokens), count("p95_output_tokens", c.P95OutputTokens),
		count("cached_tokens", c.CachedTokens), count("p95_uncached_tokens", c.P95UncachedTokens),
		count("max_output_tokens", c.MaxOutputTokens),
		field.Duration("service_time", c.ServiceTime), field.Duration("first_token", c.FirstToken),
		field.Range("output_tokens_per_second", c.OutputTokensPerSecond, 0.01, maxCount), twice,
	)
}

// validateSize checks the tokens of a call that must state them.
func (c *Call) validateSize() error {
	switch input := cmp.Or(c.InputTokens, c.P95InputTokens); {
	case input == 0:
		return field.Errorf("input_tokens", "is missing; give the mean size of a prompt")
	case c.CachedTokens > input:
		return field.Errorf("cached_tokens", "is %.12g, but it is part of a prompt of %.12g; count it in input_tokens too", c.CachedTokens, input)
	}
	return nil
}
