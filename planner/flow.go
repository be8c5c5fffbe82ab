package planner

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/llmthrottle/llmthrottle/internal/field"
	"github.com/llmthrottle/llmthrottle/providers"
	"github.com/llmthrottle/llmthrottle/queue"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// A shape is one size of call.
type shape struct {
	n             float64       // how many of them one call, task or journey makes
	planned, mean reserve.Usage // for capacity, and for cost
	maxOutput     int64
	service       float64 // seconds, or zero if not known
}

// A flow is the calls that one workload makes on one quota.
type flow struct {
	*Workload
	name   string
	entry  *providers.Entry
	shapes []shape
	calls  float64 // the sum of their n

	class         queue.Policy // with the Budget and MaxWait that apply
	retries, peak float64      // the multiplier and the factor that apply
	draws         []draw       // the limits that its calls pass through
	untimed       bool         // a concurrency limit is not among them, for want of a service time
}

// newFlow returns what the flows of workload i have in common.
func (p *Plan) newFlow(i int) (flow, error) {
	w := &p.Workloads[i]
	class, err := p.class(cmp.Or(w.Class, queue.Standard))
	class.Budget = cmp.Or(class.Budget, 1)
	if w.WaitBudget > 0 {
		class.MaxWait = min(w.WaitBudget, cmp.Or(class.MaxWait, w.WaitBudget))
	}
	f := flow{
		Workload: w, name: cmp.Or(w.Name, "workload "+strconv.Itoa(i+1)), class: class,
		retries: cmp.Or(w.RetryMultiplier, 1), peak: cmp.Or(w.PeakFactor, p.PeakFactor, 1),
	}
	if class.Patient {
		f.peak = cmp.Or(w.PeakFactor, 1)
	}
	return f, err
}

func (p *Plan) class(name queue.Class) (queue.Policy, error) {
	var known []string
	for _, c := range slices.Concat(p.Classes, queue.Policies()) {
		if c.Class == name {
			return c, field.In("class", c.Validate())
		}
		known = append(known, string(c.Class))
	}
	return queue.Policy{}, field.Errorf("class", "%q is not among the classes; %s", name, field.Suggest(string(name), known))
}

// yield lowers the budgets of a quota's flows if one of them is interactive.
func yield(flows []*flow) {
	if slices.ContainsFunc(flows, func(f *flow) bool { return f.Class == queue.Interactive }) {
		for _, f := range flows {
			f.class.Budget = cmp.Or(f.class.Yield, f.class.Budget)
		}
	}
}

// rpm is the calls a minute on average, and attempts adds the retries.
func (f *flow) rpm() float64      { return f.rate() * f.calls }
func (f *flow) attempts() float64 { return f.rpm() * f.retries }

// duty is the share of a day for which the flow runs.
func (f *flow) duty() float64 { return cmp.Or(f.HoursPerDay, 24) / 24 }

// mean averages a property over the flow's calls.
func (f *flow) mean(of func(*shape) float64) (sum float64) {
	for i := range f.shapes {
		sum += f.shapes[i].n * of(&f.shapes[i])
	}
	return sum / f.calls
}

// service returns the mean seconds that a call takes, or zero unless every call
// has a time.
func (f *flow) service() float64 {
	if slices.ContainsFunc(f.shapes, func(s shape) bool { return s.service == 0 }) {
		return 0
	}
	return f.mean(func(s *shape) float64 { return s.service })
}
