package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/llmthrottle/llmthrottle/internal/config"
	"github.com/llmthrottle/llmthrottle/internal/field"
	"github.com/llmthrottle/llmthrottle/planner"
	"github.com/llmthrottle/llmthrottle/planner/simulate"
	"github.com/llmthrottle/llmthrottle/providers"
)

// planTrace evaluates f's plan with one workload filled in from a trace.
func planTrace(f *config.File, trace string) (report, error) {
	calls, read, err := readTrace(f, trace)
	if err != nil {
		return nil, err
	}
	w, err := tracedWorkload(&f.Plan)
	if err != nil {
		return nil, f.Locate(err)
	}
	summary := simulate.Summarize(calls)
	summary.Fill(w)
	r, err := planner.Evaluate(f.Plan)
	return tracedPlan{planReport{r}, summary, read}, f.Locate(err)
}

// tracedWorkload returns the workload that a trace fills in. A plan with one quota,
// besides its scopes, and no workload is given one.
func tracedWorkload(p *planner.Plan) (*planner.Workload, error) {
	quotas := slices.DeleteFunc(slices.Clone(p.Quotas), func(q providers.Quota) bool { return q.Scope != "" })
	if len(p.Workloads) == 0 && len(quotas) == 1 {
		q := &quotas[0]
		p.Workloads = []planner.Workload{{Name: "trace", Call: planner.Call{Model: append(q.Models, q.Model)[0]}}}
	}
	if i := simulate.TracedWorkload(p.Workloads); i >= 0 {
		return &p.Workloads[i], nil
	}
	return nil, field.Errorf("workloads", "must have just one with no rate, for the trace to fill in; write it like {model: gpt-5}")
}

type tracedPlan struct {
	planReport
	Trace   simulate.Summary `json:"trace"`
	Columns columns          `json:"columns"`
}

func (p tracedPlan) print(w io.Writer) {
	printTraffic(w, p.Trace, p.Columns)
	fmt.Fprintln(w)
	p.planReport.print(w)
}
