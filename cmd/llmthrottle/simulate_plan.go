package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/llmthrottle/llmthrottle/internal/config"
	"github.com/llmthrottle/llmthrottle/internal/field"
	"github.com/llmthrottle/llmthrottle/planner"
	"github.com/llmthrottle/llmthrottle/planner/simulate"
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

// tracedWorkload returns the only workload, or else the only one with no traffic
// of its own. A plan with one quota and no workload is given one.
func tracedWorkload(p *planner.Plan) (*planner.Workload, error) {
	if len(p.Workloads) == 0 && len(p.Quotas) == 1 {
		q := &p.Quotas[0]
		p.Workloads = []planner.Workload{{Name: "trace", Call: planner.Call{Model: append(q.Models, q.Model)[0]}}}
	}
	blank := func(w planner.Workload) bool {
		return len(p.Workloads) == 1 || w.RequestsPerMinute+w.TasksPerMinute+w.JourneysPerMinute+w.Burst+w.Backlog == 0
	}
	if i := slices.IndexFunc(p.Workloads, blank); i >= 0 && !slices.ContainsFunc(p.Workloads[i+1:], blank) {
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
