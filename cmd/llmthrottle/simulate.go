package main

import (
	"cmp"
	"flag"
	"path/filepath"

	"github.com/llmthrottle/llmthrottle/internal/config"
	"github.com/llmthrottle/llmthrottle/planner/simulate"
)

var simulateCommand = command{
	name:    "simulate",
	summary: "what happens to uneven traffic?",
	help: `
Simulate runs traffic against a simulated provider in virtual time, once through
the limiter and once without it. The traffic is a trace in CSV or JSON Lines
(time, input, output and an optional class), or the file's workloads: at their
peak for an hour, or in stages such as these.

  simulation:
    stages:
      - {name: sustained, duration: 5m}
      - {name: burst, duration: 2m, load: 3}
      - {name: recovery, duration: 10m}

The exit status is 0 if the simulation ran, whatever it found, and 2 on bad input.`,
	setup: func(flags *flag.FlagSet) func(string) (report, error) {
		trace := flags.String("trace", "", "replay this `file` of calls, in place of the config's trace or stages")
		model := flags.String("model", "", "simulate the quota of this model or `name`")
		seed := flags.Uint64("seed", 0, "use this `number` in place of the config's seed")
		page := flags.String("html", "", "also write a page with charts to this `file`")
		return func(name string) (report, error) {
			f, err := config.Load(name)
			if err != nil {
				return nil, err
			}
			s := scenario(f)
			s.Model = cmp.Or(*model, s.Model)
			flags.Visit(func(set *flag.Flag) {
				if set.Name == "seed" {
					s.Seed = *seed
				}
			})
			switch {
			case *trace != "":
				s.Stages = nil
			case filepath.IsAbs(f.Simulation.Trace):
				*trace = f.Simulation.Trace
			case f.Simulation.Trace != "":
				*trace = filepath.Join(filepath.Dir(name), f.Simulation.Trace)
			}
			var out simulation
			if *trace != "" {
				if s.Trace, out.Columns, err = readTrace(f, *trace); err != nil {
					return nil, err
				}
			}
			if out.Report, err = simulate.Run(s); err != nil || *page == "" {
				return out, f.Locate(err)
			}
			return out, out.savePage(*page, name, *trace)
		}
	},
}

// scenario returns all that f says of a simulation, but for its trace.
func scenario(f *config.File) simulate.Scenario {
	from := &f.Simulation
	s := simulate.Scenario{
		Plan: f.Plan, Retry: f.Runtime.Retry, MaxWaiters: f.Runtime.Queue.MaxWaiters, MaxBytes: f.Runtime.Queue.MaxBytes,
		Model: from.Model, Seed: from.Seed, MaxOutputTokens: from.MaxOutputTokens, Timeout: from.Timeout,
		FirstToken: from.FirstToken, OutputTokensPerSecond: from.OutputTokensPerSecond,
	}
	for _, st := range from.Stages {
		stage := simulate.Stage{Name: st.Name, Duration: st.Duration, Burst: st.Burst}
		if st.RequestsPerMinute != nil {
			stage.RequestsPerMinute = *st.RequestsPerMinute
		}
		if st.Load != nil {
			stage.Load = *st.Load
		} else if st.RequestsPerMinute == nil {
			stage.Load = 1
		}
		s.Stages = append(s.Stages, stage)
	}
	return s
}
