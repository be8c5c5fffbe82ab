package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/llmthrottle/llmthrottle/internal/sim"
)

func (s score) String() string {
	return fmt.Sprintf("%5.1f %6.2f %6.2f", 100*s.goodput, 100*s.throttled, 100*s.failed)
}

func printCells(w io.Writer, results []result, onlyShort, withBaselines bool) {
	fmt.Fprintf(w, "%-52s %-6s %5s %6s %6s", "cell", "tokens", "good%", "429%", "fail%")
	if withBaselines {
		fmt.Fprintf(w, " | %-19s | %-19s | %-19s", baselines[0], baselines[1], baselines[2])
	}
	fmt.Fprintln(w)
	for _, r := range results {
		short := r.shortfall()
		if onlyShort && short == "" {
			continue
		}
		fmt.Fprintf(w, "%-52s x%-5.2f %v", r.cell, r.tokenizer.factor, r.ours)
		if withBaselines {
			fmt.Fprintf(w, " | %v | %v | %v", r.others[0], r.others[1], r.others[2])
		}
		fmt.Fprintln(w, short)
	}
	fmt.Fprintln(w)
}

// shortfall names the targets that were missed.
func (r result) shortfall() (s string) {
	target := r.target()
	if r.ours.goodput < target.goodput {
		s += fmt.Sprintf("  GOODPUT<%.0f (oracle %.1f)", 100*target.goodput, 100*r.ceiling)
	}
	if r.ours.throttled > target.throttled {
		s += fmt.Sprintf("  429s>%.1f", 100*target.throttled)
	}
	if r.ours.failed > target.failed {
		s += fmt.Sprintf("  FAILED (%.90v)", r.lastError)
	}
	return s
}

// printSummary writes a Markdown table for each situation.
func printSummary(w io.Writer, results []result, withBaselines bool) {
	for i := range situations {
		in := filter(results, func(r result) bool { return r.situation == &situations[i] })
		if len(in) == 0 {
			continue
		}
		head := []string{"Provider", "Cells on target", "Goodput, median", "Goodput, worst", "429s, worst", "Failed, worst"}
		if withBaselines {
			head = append(head, baselines[:]...)
		}
		fmt.Fprintf(w, "### %s\n\n| %s |\n|---%s|\n", situations[i].title, strings.Join(head, " | "), strings.Repeat("|--:", len(head)-1))
		for _, row := range rows() {
			if group := filter(in, func(r result) bool { return r.row.name == row.name }); len(group) > 0 {
				printGroup(w, row.name, group, withBaselines)
			}
		}
		printGroup(w, "**all**", in, withBaselines)
		fmt.Fprintln(w)
	}
	fmt.Fprintf(w, "%d of %d cells are on target.\n", onTarget(results), len(results))
	if withBaselines {
		gain := func(r result) float64 { return r.ours.goodput / r.others[timeRate].goodput }
		fmt.Fprintln(w, "A baseline's figures are its median goodput / 429s / failed calls.")
		fmt.Fprintf(w, "The median gain in goodput over x/time/rate is %.2fx", median(sorted(results, gain)))
		if told := filter(results, func(r result) bool { return r.situation == &situations[0] }); len(told) > 0 {
			fmt.Fprintf(w, ", and %.2fx with limits configured", median(sorted(told, gain)))
		}
		fmt.Fprintln(w, ".")
	}
}

func printGroup(w io.Writer, name string, group []result, withBaselines bool) {
	columns := func(of func(result) score) (goodput, throttled, failed []float64) {
		return sorted(group, func(r result) float64 { return 100 * of(r).goodput }),
			sorted(group, func(r result) float64 { return 100 * of(r).throttled }),
			sorted(group, func(r result) float64 { return 100 * of(r).failed })
	}
	goodput, throttled, failed := columns(func(r result) score { return r.ours })
	fmt.Fprintf(w, "| %s | %d/%d | %.1f%% | %.1f%% | %.2f%% | %.2f%% |",
		name, onTarget(group), len(group), median(goodput), goodput[0], slices.Max(throttled), slices.Max(failed))
	for i := 0; withBaselines && i < len(baselines); i++ {
		goodput, throttled, failed := columns(func(r result) score { return r.others[i] })
		fmt.Fprintf(w, " %.0f / %.0f / %.0f%% |", median(goodput), median(throttled), median(failed))
	}
	fmt.Fprintln(w)
}

func filter(results []result, keep func(result) bool) []result {
	return slices.DeleteFunc(slices.Clone(results), func(r result) bool { return !keep(r) })
}

func onTarget(results []result) int {
	return len(filter(results, func(r result) bool { return r.ours.meets(r.target()) }))
}

func sorted(results []result, of func(result) float64) []float64 {
	values := make([]float64, len(results))
	for i, r := range results {
		values[i] = of(r)
	}
	slices.Sort(values)
	return values
}

func median(sorted []float64) float64 {
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// printTimeline runs a cell and writes a line for each step of time.
func printTimeline(w io.Writer, c cell, step time.Duration) error {
	t := c.newTrial()
	client, err := sim.NewThrottled(t.World, c.settings(), "")
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "%v: limits %+v, tokenizer %+v\n", c, c.limits(), c.tokenizer)
	fmt.Fprintln(w, "   time  sent  429s  fail flight queue  good% pause | the limiter's pools, as remaining/limit (~ if learned)")
	last, failed := t.Provider.Stats(), 0
	var tick func()
	tick = func() {
		now := t.Provider.Stats()
		var queued int
		var paused time.Duration
		var pools strings.Builder
		for _, key := range client.Limiter.Snapshot() {
			paused = max(paused, key.PausedFor)
			for _, q := range key.Queues {
				queued += q.Depth
			}
			for _, p := range key.Pools {
				fmt.Fprintf(&pools, "  %s%s %.0f/%.0f", map[bool]string{true: "~"}[p.Learned], p.Name, p.Remaining, p.Limit)
			}
		}
		fmt.Fprintf(w, "%7.1f %5d %5d %5d %6d %5d %6.1f %5.1f |%s\n", t.Elapsed().Seconds(), now.Requests-last.Requests,
			now.Throttled-last.Throttled, t.failed-failed, now.InFlight, queued, 100*goodput(last, now), paused.Seconds(), pools.String())
		last, failed = now, t.failed
		t.Clock.AfterFunc(step, tick)
	}
	t.Clock.AfterFunc(step, tick)
	fmt.Fprintf(w, "goodput, 429s, failed: %v\n", t.run(client, callers))
	if t.lastError != nil {
		fmt.Fprintln(w, "last failure:", t.lastError)
	}
	return nil
}
