package simulate

import (
	"cmp"
	"fmt"
	"time"

	"github.com/llmthrottle/llmthrottle/internal/field"
	"github.com/llmthrottle/llmthrottle/planner"
	"github.com/llmthrottle/llmthrottle/retry"
)

// A Scenario is traffic, and the quota that it is to run on. A zero field is one
// that was left out, and errors name fields as a file spells them.
type Scenario struct {
	// Plan has the quotas and, unless there is a Trace, the workloads. The limiter
	// is the one that a program would run: with no safety factor, it uses it all.
	Plan  planner.Plan
	Retry retry.Policy
	// MaxWaiters and MaxBytes bound each queue, as they do in a limiter. If they are
	// zero, the Plan's.
	MaxWaiters int
	MaxBytes   int64

	// Model is the model or the name of the quota to simulate. If it is empty, the
	// only one, or that of the [TracedWorkload], or the one that the workloads use most.
	Model string
	// Trace is the calls to replay. Without one, the workloads run through Stages.
	// With neither, they run at their peak for an hour, or about 200,000 attempts.
	Trace  []Call
	Stages []Stage
	Seed   uint64

	// MaxOutputTokens is the cap that requests name. If it is zero, the workload's.
	MaxOutputTokens int
	// Timeout is how long a caller waits for an attempt to start. If it is zero, as
	// long as the call's class allows.
	Timeout time.Duration
	// FirstToken and OutputTokensPerSecond are the provider's speed. If they are
	// zero, the workloads' or else half a second and 80.
	FirstToken            time.Duration
	OutputTokensPerSecond float64
}

// A Stage is a stretch of steady load. Its calls are the workloads', in
// proportion to their rates, and fall at random within each minute.
type Stage struct {
	Name     string // if empty, its number
	Duration time.Duration
	// Load is the rate as a multiple of the workloads' peak, and RequestsPerMinute
	// is another way to give it. With neither, the stage is quiet.
	Load              float64
	RequestsPerMinute float64
	// Burst is how many more calls arrive together at its start.
	Burst int
}

func (s *Scenario) validate() error {
	err := cmp.Or(
		field.Range("max_output_tokens", float64(s.MaxOutputTokens), 1, maxTokens),
		field.Duration("timeout", s.Timeout),
		field.Range("output_tokens_per_second", s.OutputTokensPerSecond, 0.1, 1e6),
	)
	if s.FirstToken < 0 || s.FirstToken > time.Hour {
		err = field.Errorf("first_token", "is %v; give a time above zero and at most an hour", s.FirstToken)
	}
	switch {
	case len(s.Trace) > 0 && len(s.Stages) > 0:
		err = field.Errorf("stages", "cannot be used with a trace; remove one of them")
	case len(s.Trace) > MaxCalls:
		err = field.Errorf("trace", "has over %d calls; keep only its busiest part", MaxCalls)
	}
	var total time.Duration
	for i := 0; i < len(s.Stages) && err == nil; i++ {
		err = field.At("stages", i, s.Stages[i].validate(maxSpan-total))
		total += s.Stages[i].Duration
	}
	for i := 0; i < len(s.Trace) && err == nil; i++ {
		if c := &s.Trace[i]; c.At < 0 || c.At > maxSpan || min(c.Output, c.Cached, c.Input-c.Cached) < 0 || max(c.Input, c.Output) > maxTokens {
			err = field.At("trace", i, fmt.Errorf("is %+v; At must be from zero to a year, Input and Output from 0 to %d, and Cached from 0 to Input", *c, maxTokens))
		}
	}
	return field.In("simulation", err)
}

func (s *Stage) validate(left time.Duration) error {
	switch {
	case s.Duration <= 0 || s.Duration > left:
		return field.Errorf("duration", "is %v; give a time above zero, such as 5m, and at most a year over all stages", s.Duration)
	case s.Load != 0 && s.RequestsPerMinute != 0:
		return field.Errorf("load", "cannot be used with requests_per_minute; remove one of them")
	}
	return cmp.Or(
		field.Range("load", s.Load, 1e-6, 1e6),
		field.Range("requests_per_minute", s.RequestsPerMinute, 1e-6, 1e9),
		field.Range("burst", float64(s.Burst), 1, MaxCalls),
	)
}
