package planner

import (
	"cmp"
	"fmt"
	"math"

	"github.com/llmthrottle/llmthrottle/internal/field"
	"github.com/llmthrottle/llmthrottle/providers"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// An expansion turns workloads into flows.
type expansion struct {
	index  *index
	flows  []*flow
	shapes int

	current flow // what the flows of the workload at hand have in common
	byEntry map[*providers.Entry]*flow
}

func expand(p *Plan, index *index) ([]*flow, error) {
	x := expansion{index: index}
	names := make(map[string]bool, len(p.Workloads))
	for i := range p.Workloads {
		f, err := p.newFlow(i)
		if err != nil {
			return nil, field.At("workloads", i, err)
		}
		if names[f.name] {
			return nil, field.At("workloads", i, field.Errorf("name", "%q is a duplicate; choose another", f.name))
		}
		names[f.name], x.current = true, f
		x.byEntry = map[*providers.Entry]*flow{} // clearing one would cost its largest size each time
		if err := x.workload(f.Workload); err != nil {
			return nil, field.At("workloads", i, err)
		}
	}
	return x.flows, nil
}

func (x *expansion) workload(w *Workload) error {
	if w.unit() != journeys {
		c, n := w.Call, cmp.Or(w.CallsPerTask, 1)
		if top := w.TokensPerTask.Max / n; top > 0 {
			c.OutputTokens = math.Round(top * w.OutputShare)
			c.InputTokens = max(top-c.OutputTokens, 0)
		}
		return x.add(&c, n, 0, false)
	}

	personas, total := w.Personas, 0.0
	if len(personas) == 0 {
		personas = []Persona{{Weight: 1}}
	}
	for _, p := range personas {
		total += p.Weight
	}
	for i, p := range personas {
		var err error
		if turns := cmp.Or(p.Turns, w.Turns); len(p.Steps) > 0 {
			err = field.At("personas", i, x.journey(p.Steps, turns, p.Weight/total))
		} else {
			err = x.journey(w.Steps, turns, p.Weight/total)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// journey adds the calls of a journey that has the given share of the mix.
func (x *expansion) journey(steps []Step, turns int, share float64) error {
	for i, s := range steps {
		c := s.Call.or(&x.current.Call)
		for turn := range turns {
			if err := x.add(&c, share*cmp.Or(s.Calls, 1), float64(turn)*s.HistoryTokens, turn == 0); err != nil {
				return field.At("steps", i, err)
			}
		}
	}
	return nil
}

// or fills in the model, cap and timing that c leaves out.
func (c Call) or(d *Call) Call {
	c.Model, c.MaxOutputTokens = cmp.Or(c.Model, d.Model), cmp.Or(c.MaxOutputTokens, d.MaxOutputTokens)
	if c.ServiceTime == 0 && c.FirstToken == 0 && c.OutputTokensPerSecond == 0 {
		c.ServiceTime = d.ServiceTime
	}
	c.FirstToken, c.OutputTokensPerSecond = cmp.Or(c.FirstToken, d.FirstToken), cmp.Or(c.OutputTokensPerSecond, d.OutputTokensPerSecond)
	return c
}

// add gives the current workload n calls like c, with history added to the prompt.
func (x *expansion) add(c *Call, n, history float64, writesCache bool) error {
	entry, err := x.index.find(c.Model)
	if err != nil {
		return err
	}
	usage := func(input, uncached, output float64) reserve.Usage {
		cached := min(c.CachedTokens, input)
		if uncached > 0 {
			cached = max(input-uncached, 0)
		}
		u := reserve.Usage{Input: int64(whole(input + history - cached)), CacheRead: int64(whole(cached)), Output: int64(whole(output))}
		if writesCache {
			u.CacheRead, u.CacheWrite = 0, u.CacheRead
		}
		return u
	}
	s := shape{
		n:         n,
		planned:   usage(max(c.P95InputTokens, c.InputTokens), c.P95UncachedTokens, max(c.P95OutputTokens, c.OutputTokens)),
		mean:      usage(cmp.Or(c.InputTokens, c.P95InputTokens), 0, cmp.Or(c.OutputTokens, c.P95OutputTokens)),
		maxOutput: int64(whole(c.MaxOutputTokens)),
		service:   c.ServiceTime.Seconds(),
	}
	switch output := float64(s.mean.Output); {
	case s.maxOutput > 0 && s.maxOutput < s.planned.Output:
		return field.Errorf("max_output_tokens", "is %d, below the %d tokens of output that are planned; raise it", s.maxOutput, s.planned.Output)
	case s.service > 0:
	case c.OutputTokensPerSecond > 0:
		s.service = c.FirstToken.Seconds() + output/c.OutputTokensPerSecond
	case c.FirstToken > 0 && output > 0:
		return field.Errorf("output_tokens_per_second", "is missing; first_token needs it")
	default:
		s.service = c.FirstToken.Seconds()
	}
	if x.shapes++; x.shapes > maxShapes {
		return fmt.Errorf("brings the plan to over %d calls and turns of steps, the most that one can have; split it", maxShapes)
	}

	f := x.byEntry[entry]
	if f == nil {
		f = new(x.current)
		f.entry, x.byEntry[entry], x.flows = entry, f, append(x.flows, f)
	}
	f.shapes, f.calls = append(f.shapes, s), f.calls+n
	return nil
}
