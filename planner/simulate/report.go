package simulate

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/planner"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
	"github.com/llmthrottle/llmthrottle/queue"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// A Report is what [Run] finds.
type Report struct {
	Quota        string            `json:"quota"`
	Verified     time.Time         `json:"verified,omitzero"` // when its limits were last checked
	Simulated    providertest.Kind `json:"simulated"`         // the provider that stood in
	SafetyFactor float64           `json:"safety_factor"`
	Seed         uint64            `json:"seed"`
	Traffic      Summary           `json:"traffic"`
	Notes        []string          `json:"notes,omitempty"` // what the figures assume

	// Binding names the limit that the traffic presses hardest, and Limit is its
	// amount a minute or, for concurrency, at once. Both are zero if there is none.
	Binding string  `json:"binding,omitempty"`
	Limit   float64 `json:"limit,omitempty"`

	Throttled   Result `json:"throttled"`
	Unthrottled Result `json:"unthrottled"` // with only an SDK's two retries

	// Demand is what arrives in each Step of time, in the terms of Limit.
	Step   planner.Seconds `json:"step_seconds"`
	Demand []float64       `json:"demand"`
}

// A Result is what became of the traffic in one run.
type Result struct {
	Tally
	// SteadyRPM is the calls that succeed each minute in the second half of the
	// load, by when the quota's first burst is usually spent.
	SteadyRPM   float64 `json:"steady_rpm"`
	PeakWaiting int     `json:"peak_waiting"`
	// Recovery runs from the end of the worst overload until, for ten seconds, no
	// call fails or waits over a second.
	Recovery planner.Seconds `json:"recovery_seconds"`

	Classes  []Tally `json:"classes"`
	Stages   []Tally `json:"stages,omitempty"` // by when calls arrived
	Timeline []Point `json:"timeline"`         // for each Step
}

// A Tally counts some calls. Each either succeeded, was refused or failed.
type Tally struct {
	Name        string  `json:"name,omitempty"`
	Calls       int     `json:"calls"`
	Admitted    int     `json:"admitted"` // sent at least once
	Waited      int     `json:"waited"`   // in the queue, or to retry
	Succeeded   int     `json:"succeeded"`
	Refused     int     `json:"refused"` // by the limiter, and never sent
	Failed      int     `json:"failed"`  // sent, and given up or cut short
	SuccessRate float64 `json:"success_rate"`
	// Refusals counts the refused calls by cause: "busy", "too_large" or "exhausted".
	Refusals map[string]int `json:"refusals,omitempty"`

	Attempts     int   `json:"attempts"`
	Status429    int   `json:"status_429"`
	Spilled      int   `json:"spilled,omitempty"`   // served outside dedicated throughput
	CutShort     int   `json:"cut_short,omitempty"` // stopped by the provider, as its output limit ran out
	InputTokens  int64 `json:"input_tokens"`
	OutputTokens int64 `json:"output_tokens"`

	// These are in seconds, over the calls that succeeded. Total includes Queue.
	Queue Spread `json:"queue_seconds"`
	Total Spread `json:"total_seconds"`
}

// A Point is one step of time.
type Point struct {
	Served  float64 `json:"served"`           // what the provider took, as in [Report.Demand]
	Waiting int     `json:"waiting"`          // the most calls that waited at once
	Wait    float64 `json:"p95_wait_seconds"` // of the calls that arrived, and succeeded
	Lost    int     `json:"lost"`             // calls that were refused or failed
}

func (x *experiment) report(throttled, unthrottled []record) *Report {
	q, g := &x.entry.Quota, x.gauge()
	r := &Report{
		Quota: x.entry.Key, Verified: q.Verified, Simulated: x.provider.Kind, SafetyFactor: cmp.Or(q.SafetyFactor, 1),
		Seed: x.provider.Seed, Traffic: Summarize(x.calls), Notes: x.notes(), Binding: g.name, Limit: g.limit,
	}
	end := x.span
	for i := range x.calls {
		end = max(end, throttled[i].end, unthrottled[i].end)
	}
	a := newAxis(end)
	r.Step, r.Demand = seconds(a.step), make([]float64, a.steps)
	for i, c := range x.calls {
		r.Demand[c.At/a.step] += g.costs[i] * x.sources[i].retries / a.step.Minutes()
	}
	r.Throttled, r.Unthrottled = x.result(throttled, g, a), x.result(unthrottled, g, a)
	return r
}

func (x *experiment) notes() (notes []string) {
	uncapped := slices.ContainsFunc(x.sources, func(s *source) bool { return s.maxOutput == 0 })
	holdsCap := slices.ContainsFunc(x.entry.Limits.Limits, func(l limiter.Limit) bool {
		return l.Unit == limiter.Tokens && l.Rule.DefaultCap == 0 && l.Rule.Holds != reserve.HoldExpected && l.Rule.Holds != reserve.HoldPrompt
	})
	if uncapped && holdsCap {
		notes = append(notes, "This provider counts the output cap, and none is given, so each call names just what it writes. Set max_output_tokens.")
	}
	if x.provider.Kind == providertest.OpenAI && x.provider.Charge == providertest.ChargeSum {
		notes = append(notes, "OpenAI is taken to charge the prompt plus the cap. If it charges less, the limiter finds that out and sends more.")
	}
	if len(x.entry.Fallback) > 0 {
		notes = append(notes, "Fallbacks are not simulated.")
	}
	if len(x.entry.Quota.Scopes) > 0 {
		notes = append(notes, "No other quota draws on the shared scopes.")
	}
	return notes
}

func (x *experiment) result(records []record, g *gauge, a axis) Result {
	var all tallier
	classes, stages := map[queue.Class]*tallier{}, make([]tallier, len(x.stages))
	stage, stageStart, steady := 0, time.Duration(0), 0
	for i, c := range x.calls {
		r := &records[i]
		if classes[c.Class] == nil {
			classes[c.Class] = new(tallier)
		}
		all.add(c.At, r)
		classes[c.Class].add(c.At, r)
		for ; stage+1 < len(stages) && c.At >= stageStart+x.stages[stage].Duration; stage++ {
			stageStart += x.stages[stage].Duration
		}
		if len(stages) > 1 {
			stages[stage].add(c.At, r)
		}
		if r.Err == nil && x.span/2 < r.end && r.end <= x.span {
			steady++
		}
	}
	res := Result{Tally: all.finish(""), Recovery: seconds(x.recovery(records, g)), Timeline: x.timeline(records, g, a)}
	if steady > 0 {
		res.SteadyRPM = float64(steady) / (x.span.Minutes() / 2)
	}
	for _, p := range res.Timeline {
		res.PeakWaiting = max(res.PeakWaiting, p.Waiting)
	}
	for _, class := range slices.Sorted(maps.Keys(classes)) {
		res.Classes = append(res.Classes, classes[class].finish(string(class)))
	}
	for i := 0; len(stages) > 1 && i < len(stages); i++ {
		res.Stages = append(res.Stages, stages[i].finish(x.stages[i].Name))
	}
	return res
}

// A tallier is a Tally in the making.
type tallier struct {
	Tally
	queue, total []float64
}

func (t *tallier) add(arrived time.Duration, r *record) {
	t.Calls++
	t.Admitted += min(r.Attempts, 1)
	t.Waited += int(min(r.Waited, 1))
	t.Attempts, t.Status429, t.Spilled = t.Attempts+r.Attempts, t.Status429+r.Throttled, t.Spilled+r.Spilled
	t.CutShort += r.CutShort
	t.InputTokens, t.OutputTokens = t.InputTokens+r.Input, t.OutputTokens+r.Output
	switch {
	case r.Err == nil:
		t.Succeeded++
		t.queue, t.total = append(t.queue, r.Waited.Seconds()), append(t.total, (r.end-arrived).Seconds())
	case r.Attempts > 0:
		t.Failed++
	default:
		if t.Refused++; t.Refusals == nil {
			t.Refusals = map[string]int{}
		}
		t.Refusals[cause(r.Err)]++
	}
}

func cause(err error) string {
	switch {
	case errors.Is(err, limiter.ErrTooLarge):
		return "too_large"
	case errors.Is(err, limiter.ErrExhausted):
		return "exhausted"
	}
	return "busy"
}

func (t *tallier) finish(name string) Tally {
	t.Name, t.SuccessRate, t.Queue, t.Total = name, 1, spread(t.queue), spread(t.total)
	if t.Calls > 0 {
		t.SuccessRate = float64(t.Succeeded) / float64(t.Calls)
	}
	return t.Tally
}
