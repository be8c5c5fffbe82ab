package simulate

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/llmthrottle/llmthrottle/internal/field"
	"github.com/llmthrottle/llmthrottle/planner"
	"github.com/llmthrottle/llmthrottle/queue"
)

// A load is the calls of a scenario, in order of time.
type load struct {
	calls   []Call
	sources []*source // of each call
	stages  []Stage   // with their names
	span    time.Duration
}

// checkAttempts refuses a load whose retries would take too long to simulate.
func (l *load) checkAttempts() error {
	attempts := 0.0
	for _, from := range l.sources {
		attempts += from.retries
	}
	if attempts > maxAttempts {
		return field.Errorf("workloads", "make over %d attempts; lower retry_multiplier, or simulate fewer calls", maxAttempts)
	}
	return nil
}

// A source is what the calls of one workload, or of a trace, have in common.
type source struct {
	Call
	id         uint64
	maxOutput  int     // tokens
	logged     bool    // its calls are those of a trace, which read what they did from the cache
	retries    float64 // the mean attempts that the provider answers for a call
	rpm, burst float64
}

// traceLoad returns the trace, with each class spelled as it is configured.
func (s *Scenario) traceLoad(workload *planner.Workload) (*load, error) {
	var classes []string
	for _, p := range slices.Concat(queue.Policies(), s.Plan.Classes) {
		if !slices.Contains(classes, string(p.Class)) {
			classes = append(classes, string(p.Class))
		}
	}
	from := &source{logged: true, retries: cmp.Or(workload.RetryMultiplier, 1), maxOutput: cmp.Or(s.MaxOutputTokens, int(workload.Call.MaxOutputTokens))}
	l := &load{calls: slices.Clone(s.Trace), sources: slices.Repeat([]*source{from}, len(s.Trace))}
	statesCache := anyCached(l.calls)
	for i := range l.calls {
		c := &l.calls[i]
		if !statesCache {
			c.Cached = min(int(workload.Call.CachedTokens), c.Input)
		}
		name := string(cmp.Or(c.Class, workload.Class, queue.Standard))
		j := slices.Index(classes, name)
		if j < 0 {
			j = slices.IndexFunc(classes, func(class string) bool { return strings.EqualFold(class, name) })
		}
		if j < 0 {
			return nil, field.Errorf("simulation.trace", "line %d: class %.40q is unknown; add it to classes, or %s", cmp.Or(c.Line, i+1), name, field.Suggest(name, classes))
		}
		c.Class = queue.Class(classes[j])
	}
	slices.SortStableFunc(l.calls, byTime)
	l.span = l.calls[len(l.calls)-1].At
	return l, nil
}

// sources returns a source for each flow, whose every call is the flow's mean one.
func (s *Scenario) sources(flows []planner.Flow) (all []*source, rpm float64) {
	for i, f := range flows {
		w := s.workload(f.Workload)
		perCall := func(tokens float64) int { return int(math.Round(min(tokens/f.Calls, maxTokens))) }
		all = append(all, &source{
			Input: perCall(f.InputTokens), Output: perCall(f.OutputTokens), Cached: perCall(f.CachedTokens), Class: cmp.Or(w.Class, queue.Standard),
			id: uint64(i), maxOutput: cmp.Or(s.MaxOutputTokens, perCall(f.MaxOutputTokens)),
			retries: f.RetryMultiplier, rpm: f.RPM * f.PeakFactor, burst: (w.Burst + w.Backlog) * f.Calls,
		})
		rpm += all[i].rpm
	}
	return all, rpm
}

// workload returns the workload that a flow names.
func (s *Scenario) workload(name string) *planner.Workload {
	for i := range s.Plan.Workloads {
		if w := &s.Plan.Workloads[i]; cmp.Or(w.Name, "workload "+strconv.Itoa(i+1)) == name {
			return w
		}
	}
	return new(planner.Workload)
}

// defaultDuration is an hour, unless that would be too many attempts to simulate in a
// second or two, or not even one call.
func defaultDuration(sources []*source, rpm float64) time.Duration {
	attempts := 0.0
	for _, from := range sources {
		attempts += from.rpm * from.retries
	}
	minutes := min(60, 200_000/attempts)
	if rpm > 0 {
		minutes = min(max(minutes, 1, 1/rpm), maxSpan.Minutes())
	}
	return time.Duration(minutes) * time.Minute
}

// stagedLoad returns the calls that flows make through the scenario's stages.
func (s *Scenario) stagedLoad(flows []planner.Flow) (*load, error) {
	sources, peak := s.sources(flows)
	b := builder{rand: rand.New(rand.NewPCG(s.Seed, 4)), due: map[*source]float64{}}
	l := &load{stages: slices.Clone(s.Stages)}
	if len(l.stages) == 0 {
		l.stages = []Stage{{Name: "peak", Load: 1, Duration: defaultDuration(sources, peak)}}
	}
	for _, from := range sources {
		if !b.add(from, math.Round(from.burst), 0, 0) {
			return nil, field.Errorf("workloads", "have a burst or backlog of over %d calls; lower it", MaxCalls)
		}
	}
	for i := range l.stages {
		stage := &l.stages[i]
		stage.Name = cmp.Or(stage.Name, "stage "+strconv.Itoa(i+1))
		burst := 0.0 // given out so far
		for _, from := range sources {
			share := 1 / float64(len(sources))
			if peak > 0 {
				share = from.rpm / peak
			}
			rpm := share * cmp.Or(stage.RequestsPerMinute, stage.Load*peak)
			if !b.add(from, accrue(&burst, share*float64(stage.Burst)), l.span, 0) || !b.steady(from, rpm, l.span, stage.Duration) {
				return nil, field.At("simulation.stages", i, fmt.Errorf("brings the load to over %d calls; lower its duration or its rate", MaxCalls))
			}
		}
		l.span += stage.Duration
	}
	if len(b.arrivals) == 0 {
		return nil, field.Errorf("simulation.stages", "make no calls; give one a load, a burst or a longer duration")
	}
	slices.SortStableFunc(b.arrivals, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })
	for _, a := range b.arrivals {
		c := a.from.Call
		c.At = a.at
		l.calls, l.sources = append(l.calls, c), append(l.sources, a.from)
	}
	return l, nil
}

// A builder collects arrivals. Its methods report false once there are too many.
type builder struct {
	rand     *rand.Rand
	arrivals []arrival
	due      map[*source]float64 // the steady calls so far, with their fractions
}

type arrival struct {
	at   time.Duration
	from *source
}

// add puts n calls at random within a stretch of time.
func (b *builder) add(from *source, n float64, start, length time.Duration) bool {
	if float64(len(b.arrivals))+n > MaxCalls {
		return false
	}
	for range int(n) {
		b.arrivals = append(b.arrivals, arrival{start + time.Duration(b.rand.Float64()*float64(length)), from})
	}
	return true
}

// steady gives each minute its share of calls.
func (b *builder) steady(from *source, rpm float64, start, length time.Duration) bool {
	due := b.due[from]
	for t := time.Duration(0); t < length; t += time.Minute {
		if step := min(time.Minute, length-t); !b.add(from, accrue(&due, rpm*step.Minutes()), start+t, step) {
			return false
		}
	}
	b.due[from] = due
	return true
}

// accrue adds x to a total, and returns how many whole calls that brings.
func accrue(total *float64, x float64) float64 {
	before := math.Round(*total)
	*total += x
	return math.Round(*total) - before
}
