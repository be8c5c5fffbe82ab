package main

import (
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/llmthrottle/llmthrottle/planner"
	"github.com/llmthrottle/llmthrottle/planner/simulate"
)

// A simulation's text and its page are made of the same sentences and tables.
type simulation struct {
	*simulate.Report
	Columns columns `json:"columns,omitempty"`
}

func (simulation) ok() bool { return true }

func (s simulation) print(w io.Writer) {
	fmt.Fprintf(w, "%s\n%s\n\n", s.Quota, s.setting())
	printTraffic(w, s.Traffic, s.Columns)
	for _, t := range s.tables() {
		fmt.Fprintln(w)
		t.print(w)
	}
	fmt.Fprintln(w)
	for _, note := range s.Notes {
		fmt.Fprintln(w, "Note:", note)
	}
	fmt.Fprintln(w, s.verdict())
}

func (s simulation) setting() string {
	text := fmt.Sprintf("Simulated as %s, at a safety factor of %s and with seed %d.", s.Simulated, number(s.SafetyFactor), s.Seed)
	if s.Binding != "" {
		text += fmt.Sprintf(" The tightest limit is %s.", s.Binding)
	}
	if !s.Verified.IsZero() {
		text += fmt.Sprintf(" The limits were verified on %s.", s.Verified.Format(time.DateOnly))
	}
	return text
}

func (s simulation) verdict() string {
	with, without := &s.Throttled, &s.Unthrottled
	return fmt.Sprintf("With throttling, %s of calls succeed and %s attempts get a 429. Without it, %s and %s.",
		successRate(&with.Tally), whole(with.Status429), successRate(&without.Tally), whole(without.Status429))
}

func describeTraffic(t simulate.Summary) string {
	return fmt.Sprintf("%s calls in %v: %s a minute on average, and %s at the peak.", whole(t.Calls), t.Duration, number(math.Round(t.MeanRPM*10)/10), number(t.PeakRPM))
}

func printTraffic(w io.Writer, traffic simulate.Summary, read columns) {
	for _, sentence := range read.describe() {
		fmt.Fprintln(w, sentence)
	}
	fmt.Fprintln(w, describeTraffic(traffic))
	t := table{text: 1}
	t.add("Tokens a call", "mean", "p50", "p95", "max")
	add := func(name string, s simulate.Spread) {
		t.add(name, number(math.Round(s.Mean)), number(s.P50), number(s.P95), number(s.Max))
	}
	add("input", traffic.Input)
	if traffic.Uncached.Max > 0 {
		add("  uncached", traffic.Uncached)
	}
	add("output", traffic.Output)
	t.print(w)
}

func (s simulation) tables() []table {
	with, without := figures(&s.Throttled), figures(&s.Unthrottled)
	t := table{text: 1}
	t.add("", "throttled", "unthrottled")
	for i := range with {
		if !with[i].optional || with[i].value != "0" || without[i].value != "0" {
			t.add(with[i].name, with[i].value, without[i].value)
		}
	}
	all := []table{t}
	if len(s.Throttled.Stages) > 1 {
		all = append(all, breakdown("Stage", s.Throttled.Stages, s.Unthrottled.Stages))
	}
	if len(s.Throttled.Classes) > 1 {
		all = append(all, breakdown("Class", s.Throttled.Classes, s.Unthrottled.Classes))
	}
	return all
}

type figure struct {
	name, value string
	optional    bool // left out if it is zero in both runs
}

func figures(r *simulate.Result) []figure {
	spread := func(s simulate.Spread) string {
		return strings.Join([]string{span(s.P50), span(s.P95), span(s.P99)}, " / ")
	}
	return []figure{
		{name: "Calls admitted", value: whole(r.Admitted)},
		{name: "Calls that waited", value: whole(r.Waited)},
		{name: "Most waiting at once", value: whole(r.PeakWaiting)},
		{name: "Calls refused", value: whole(r.Refused)},
		{"  busy", whole(r.Refusals["busy"]), true},
		{"  too large", whole(r.Refusals["too_large"]), true},
		{"  daily quota spent", whole(r.Refusals["exhausted"]), true},
		{name: "Calls failed", value: whole(r.Failed)},
		{"  cut short", whole(r.CutShort), true},
		{name: "Success rate", value: successRate(&r.Tally)},
		{name: "Successes a minute, second half", value: number(math.Round(r.SteadyRPM*10) / 10)},
		{name: "Attempts", value: whole(r.Attempts)},
		{name: "429s", value: whole(r.Status429)},
		{"Spilled to pay-as-you-go", whole(r.Spilled), true},
		{name: "Queue time, p50 / p95 / p99", value: spread(r.Queue)},
		{name: "Total time, p50 / p95 / p99", value: spread(r.Total)},
		{name: "Input tokens", value: number(float64(r.InputTokens))},
		{name: "Output tokens", value: number(float64(r.OutputTokens))},
		{name: "Recovery time", value: r.Recovery.String()},
	}
}

func breakdown(by string, with, without []simulate.Tally) table {
	t := table{text: 2}
	t.add(by, "", "calls", "succeeded", "refused", "429s", "queue p50", "p95", "p99")
	for i := range with {
		for run, r := range []*simulate.Tally{&with[i], &without[i]} {
			t.add([]string{r.Name, ""}[run], []string{"throttled", "unthrottled"}[run], whole(r.Calls), successRate(r), whole(r.Refused),
				whole(r.Status429), span(r.Queue.P50), span(r.Queue.P95), span(r.Queue.P99))
		}
	}
	return t
}

// successRate rounds down, so that 100% means all.
func successRate(t *simulate.Tally) string {
	return percent(math.Floor(t.SuccessRate*1000+1e-9) / 1000)
}

func whole(n int) string          { return number(float64(n)) }
func span(seconds float64) string { return planner.Seconds(seconds).String() }
