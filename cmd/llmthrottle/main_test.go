package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// execute runs a command line, in which FILE is a file that holds text.
func execute(t *testing.T, line, text string) (status int, stdout, stderr string) {
	t.Helper()
	name := filepath.Join(t.TempDir(), "plan.yaml")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	args := strings.Fields(line)
	for i := range args {
		args[i] = strings.Replace(args[i], "FILE", name, 1)
	}
	var out, errs strings.Builder
	status = run(args, &out, &errs)
	return status, out.String(), errs.String()
}

const tightPlan = `quotas: [{provider: generic, model: m, limits: {rpm: 1000, tpm: 3000000}}]
safety_factor: 0.8
workloads: [{model: m, requests_per_minute: 600, input_tokens: 3000, output_tokens: 700, retry_multiplier: 1.12}]
`

func TestExitStatus(t *testing.T) {
	edit := func(old, to string) string { return strings.Replace(tightPlan, old, to, 1) }
	verified := edit("model: m,", "model: m, account: a, region: r, version: 1, deployment_type: d, verified_version: 1, verified: "+
		time.Now().AddDate(0, 0, -10).Format(time.DateOnly)+",")
	for _, c := range []struct {
		line, file string
		status     int
		want       string // on stdout or, for bad input, on stderr
	}{
		{"plan FILE", edit("600", "500"), 0, "FITS. The tightest limit is tpm"},
		{"plan FILE", tightPlan, 1, "DOES NOT FIT: generic/m"},
		{"plan FILE", edit("600", "500, burst: 1000") + "queue: {max_waiters: 100}", 1, "queue.max_waiters has room for 100"},
		{"plan FILE", edit("600", "0"), 2, "plan.yaml:3: workloads[0].requests_per_minute: "},
		{"plan FILE", edit("600", "-600"), 2, "plan.yaml:3: workloads[0].requests_per_minute: "},
		{"plan FILE", edit("700", ".nan"), 2, "plan.yaml:3: workloads[0].output_tokens: "},
		{"plan FILE --json", edit("1.12", "1e300"), 2, "plan.yaml:3: workloads[0].retry_multiplier: "},
		{"plan FILE", "quotas: []", 2, "plan.yaml:1: workloads: is missing"},
		{"plan FILE --trace " + simulations + "trace.csv", "quotas: [{scope: org, limits: {tpm: 2M}}, {provider: openai, model: m, scopes: [org]}]", 0, "org tpm"},
		{"plan FILE.gone", "", 2, "plan.yaml.gone"},

		{"check FILE", verified, 0, "READY: 1 of 1"},
		{"check FILE --max-age 5", verified, 1, "more than 5; check the limits again"},
		{"check --json FILE", tightPlan, 1, `"ready": false`},
		{"check FILE", tightPlan, 1, "generic/m, on line 1\n  FIX  account"},
		{"check FILE", edit("model: m,", "model: m, fallback: [x],"), 2, "plan.yaml:1: quotas[0].fallback: "},
		{"check --max-age 0 FILE", verified, 2, "--max-age is 0"},

		{"", "", 2, "Commands:"},
		{"help", "", 0, "Commands:"},
		{"--help", "", 0, "Commands:"},
		{"help check", "", 0, "--max-age DAYS"},
		{"plan FILE -h", "", 0, "Usage: llmthrottle plan FILE"},
		{"pln FILE", "", 2, `did you mean "plan"?`},
		{"plan", "", 2, "takes one file, but was given 0"},
		{"plan FILE FILE", "", 2, "takes one file, but was given 2"},
		{"plan FILE --jsn", "", 2, `see "llmthrottle help plan"`},
	} {
		status, loud, quiet := execute(t, c.line, c.file)
		if c.status == exitBadInput {
			loud, quiet = quiet, loud
		}
		if status != c.status || !strings.Contains(loud, c.want) || quiet != "" {
			t.Errorf("%s: got %d, %q and %q; want %d and %q", c.line, status, loud, quiet, c.status, c.want)
		}
	}
}

func TestPlanAsJSON(t *testing.T) {
	for _, line := range []string{"plan --json FILE", "plan FILE --json", "plan -json -- FILE"} {
		var r struct {
			SustainableRPM float64 `json:"sustainable_rpm"`
			Binding        string  `json:"binding"`
		}
		status, out, _ := execute(t, line, tightPlan)
		if err := json.Unmarshal([]byte(out), &r); err != nil || status != 1 || r.Binding != "tpm" || number(r.SustainableRPM) != "579.15" {
			t.Errorf("%s: got %d, %+v, %v", line, status, r, err)
		}
	}
}

func TestPlanAsText(t *testing.T) {
	_, out, _ := execute(t, "plan FILE", strings.NewReplacer(
		"1.12}", "1.12, burst: 1000, backlog: 2000, wait_budget: 1m, service_time: 5s}",
		"limits:", "verified: 2026-11-30, prices: {input: 0.60, output: 2.40}, limits:",
	).Replace(tightPlan))
	var lines []string
	for line := range strings.Lines(out) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	for _, want := range []string{
		"Problem: demand is 103.6% of what tpm allows.",
		"rpm 1,000 0.8 1 800 84%",
		"tpm 3,000,000 0.8 3,700 648.65 103.6% binds",
		"Sustainable 579.15 calls a minute, at 1.12 attempts each",
		"Queue grows by 20.85 calls a minute",
		"Verified 2026-11-30",
		"tpm 3,108,000 3,000,000 108,000",
		"attempts per call 1.12 1.08",
		"In flight 56 on average, 56 at the peak",
		"the last of 1,000 starts after 52.6s",
		"Backlog a queue of 2,000 drains after 3m27s",
		"with new arrivals, it never drains",
		"Wait budget 1m covers a queue of 579 calls",
		"Cost 0.00348 an attempt, 0.0039 a call, 3,367.53 a day, 7.8 for the backlog",
	} {
		if !slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, want) }) {
			t.Errorf("no line is %q", want)
		}
	}
	if t.Failed() {
		t.Log(out)
	}
}

func TestNumber(t *testing.T) {
	for x, want := range map[float64]string{
		0: "0", 100: "100", 648.6486: "648.65", 999.999: "1,000", 3e6: "3,000,000", 0.00348: "0.00348", 0.8: "0.8", -123456: "-123,456",
	} {
		if got := number(x); got != want {
			t.Errorf("%v is written %s, want %s", x, got, want)
		}
	}
}
