package main

import (
	"flag"

	"github.com/llmthrottle/llmthrottle/internal/config"
	"github.com/llmthrottle/llmthrottle/planner"
)

var planCommand = command{
	name:    "plan",
	summary: "will the workloads fit, and what should we ask for?",
	help: `
Plan sets the file's workloads against its quotas, counting tokens as each
provider does. It reports the limit that binds, the sustainable rate, waits, the
quota to ask for and the cost. This is a whole file:

  quotas: [{provider: openai, model: gpt-5, limits: {rpm: 500, tpm: 2M}}]
  workloads:
    - {model: gpt-5, requests_per_minute: 300, input_tokens: 3000, output_tokens: 700}

The exit status is 0 if everything fits, 1 if not, and 2 on bad input.`,
	setup: func(flags *flag.FlagSet) func(string) (report, error) {
		trace := flags.String("trace", "", "take a workload's rate, peak and tokens from this `file` of calls")
		return func(name string) (report, error) {
			f, err := config.Load(name)
			if err != nil {
				return nil, err
			}
			f.Plan.MaxWaiters, f.Plan.MaxBytes = f.Runtime.Queue.MaxWaiters, f.Runtime.Queue.MaxBytes
			if *trace != "" {
				return planTrace(f, *trace)
			}
			r, err := planner.Evaluate(f.Plan)
			return planReport{r}, f.Locate(err)
		}
	},
}
