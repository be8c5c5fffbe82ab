package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/llmthrottle/llmthrottle/internal/config"
	"github.com/llmthrottle/llmthrottle/internal/field"
	"github.com/llmthrottle/llmthrottle/planner/simulate"
)

// columns says where in a trace each figure was found. It is nil with no trace.
type columns map[string]string

func readTrace(f *config.File, name string) ([]simulate.Call, columns, error) {
	if err := field.Duration("simulation.time_unit", f.Simulation.TimeUnit); err != nil {
		return nil, nil, f.Locate(err)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	calls, read, err := simulate.ReadTraceColumns(file, f.Simulation.TimeUnit)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", name, err)
	}
	return calls, read, nil
}

// describe returns a sentence, or none if there is no trace.
func (c columns) describe() []string {
	var parts []string
	for _, what := range []string{"time", "input", "cached", "output", "class"} {
		if name := c[what]; name != "" {
			parts = append(parts, fmt.Sprintf("%s from %q", what, name))
		}
	}
	if parts == nil {
		return nil
	}
	return []string{"The trace gives " + strings.Join(parts, ", ") + "."}
}
