package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/llmthrottle/llmthrottle/planner/simulate"
)

const simulations = "../../examples/simulations/"

// simulated runs the program, and fails unless it exits with the given status.
func simulated(t *testing.T, status int, args ...string) string {
	t.Helper()
	var out strings.Builder
	if got := run(args, &out, &out); got != status {
		t.Fatalf("%v: exit status %d, want %d\n%s", args, got, status, &out)
	}
	return out.String()
}

func simulationFile(t *testing.T, settings string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "s.yaml")
	text := `quotas: [{provider: generic, model: "<script>m", limits: {rpm: 60}}]
workloads: [{model: "<script>m", requests_per_minute: 30, input_tokens: 100, output_tokens: 10}]
simulation: ` + settings
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestSimulateExamples(t *testing.T) {
	for name, wants := range map[string][]string{
		"burst.yaml": {"3,000 calls", "input_tpm", `burst +throttled +750`, `batch +throttled +600 +100%`, "Recovery time"},
		"trace.yaml": {"60 calls in 4m55s", `input +1,392 +1,030 +3,240`, "Simulated as bedrock", `gives time from "\w+", input from`},
	} {
		out := simulated(t, exitOK, "simulate", simulations+name)
		for _, want := range wants {
			if !regexp.MustCompile(want).MatchString(out) {
				t.Errorf("%s: no %q in\n%s", name, want, out)
			}
		}
	}
}

func TestSimulateStagesAndFlags(t *testing.T) {
	name := simulationFile(t, "{seed: 7, stages: [{duration: 1m}, {duration: 1m, load: 0, burst: 5}, {duration: 30s, requests_per_minute: 20}, {duration: 1m, requests_per_minute: 0}]}")
	for _, c := range []struct {
		flags       []string
		calls, seed int
	}{
		{nil, 45, 7},
		{[]string{"--seed", "0", "--trace", simulations + "trace.csv"}, 60, 0},
	} {
		var r simulate.Report
		if err := json.Unmarshal([]byte(simulated(t, exitOK, append([]string{"simulate", name, "--json"}, c.flags...)...)), &r); err != nil {
			t.Fatal(err)
		}
		if r.Throttled.Calls != c.calls || int(r.Seed) != c.seed {
			t.Errorf("%v: %d calls with seed %d, want %d and %d", c.flags, r.Throttled.Calls, r.Seed, c.calls, c.seed)
		}
	}
}

func TestSimulateErrors(t *testing.T) {
	for settings, want := range map[string]string{
		"{stages: [{duration: 1m, load: -1}]}":                "s.yaml:3: simulation.stages[0].load",
		"{stages: [{duration: 1m, requests_per_minute: -1}]}": "s.yaml:3: simulation.stages[0].requests_per_minute",
		"{stages: [{load: 2}]}":                               "s.yaml:3: simulation.stages[0].duration",
		"{trace: s.yaml}":                                     "s.yaml: line 1:",
		"{trace: t.csv, time_unit: -1s}":                      "s.yaml:3: simulation.time_unit",
	} {
		if out := simulated(t, exitBadInput, "simulate", simulationFile(t, settings)); !strings.Contains(out, want) {
			t.Errorf("%s: got %q, want %q", settings, out, want)
		}
	}
}

func TestSimulatePage(t *testing.T) {
	name, page := simulationFile(t, "{stages: [{duration: 1m}]}"), filepath.Join(t.TempDir(), "page.html")
	simulated(t, exitOK, "simulate", name, "--html", page)
	html, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	if bad := regexp.MustCompile(`<script|https?:|src=|NaN|Inf|ZgotmplZ`).Find(html); bad != nil {
		t.Errorf("the page has %q", bad)
	}
	for _, want := range []string{"&lt;script&gt;m", "Demand against quota", "Queue depth", "<h2>Wait", `<path class="limit" d="M0 `} {
		if !strings.Contains(string(html), want) {
			t.Errorf("the page has no %q", want)
		}
	}
	if out := simulated(t, exitBadInput, "simulate", name, "--html", name); !strings.Contains(out, "would overwrite") {
		t.Error(out)
	}
}

func TestChart(t *testing.T) {
	c := newChart("", "", 60, []series{{values: []float64{1500, 3000}}})
	if got, want := c.Series[0].Path, "M0 62.50H50.00V25.00H100.00"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if x, y := c.X[len(c.X)-1], c.Y[len(c.Y)-1]; x != (tick{100, "2m"}) || y != (tick{0, "4k"}) {
		t.Errorf("the axes end at %v and %v", x, y)
	}
}

func TestPlanFromTrace(t *testing.T) {
	var got struct {
		Trace   simulate.Summary
		Columns map[string]string
		Quotas  []struct {
			PeakRPM   float64 `json:"peak_rpm"`
			Workloads []struct {
				InputTokens float64 `json:"input_tokens"`
			}
		}
	}
	out := simulated(t, exitNotOK, "plan", simulations+"trace.yaml", "--trace", simulations+"trace.csv", "--json")
	if err := json.Unmarshal([]byte(out), &got); err != nil {
		t.Fatal(err)
	}
	if q := got.Quotas[0]; got.Trace.Input.P50 != 1030 || got.Columns["time"] == "" || number(q.PeakRPM) != "30" || q.Workloads[0].InputTokens != 3240 {
		t.Errorf("got %+v", got)
	}
}
