package planner_test

import (
	"encoding/json"
	"testing"

	"github.com/llmthrottle/llmthrottle/planner"
)

func TestBacklog(t *testing.T) {
	const (
		bucket = "provider: generic, limits: {rpm: 250}" // 200 a minute
		window = "provider: gemini, safety_factor: 0.8, limits: {rpm: 250}"
		daily  = "provider: gemini, limits: {rpd: 1250}"
		never  = planner.Never
	)
	for _, c := range []struct {
		quota, workload string
		alone, shared   planner.Seconds
		largest         float64
		fits            bool
	}{
		{bucket, "backlog: 1000", 300, 300, 0, true},
		{bucket, "backlog: 1000, requests_per_minute: 100", 300, 600, 0, true},
		{bucket, "backlog: 1000, requests_per_minute: 200", 300, never, 0, false},
		{bucket, "backlog: 1000, requests_per_minute: 300", 300, never, 0, false},
		{bucket, "backlog: 1000, retry_multiplier: 2, wait_budget: 10m", 600, 600, 1000, true},
		{bucket, "backlog: 1001, wait_budget: 5m", 300.3, 300.3, 1000, false},
		{bucket, "backlog: 1000, class: interactive", 300, 300, 100, false},
		{bucket, "backlog: 1000, class: interactive, wait_budget: 10m", 300, 300, 100, false},
		{bucket, "backlog: 100, class: interactive, wait_budget: 15s", 30, 30, 50, false},
		{bucket, "backlog: 100, calls_per_task: 10", 300, 300, 0, true},
		{window, "backlog: 1600, class: batch", 600, 600, 0, true},
		{daily, "backlog: 1000", 0, 0, 0, true},
		{daily, "backlog: 2500", never, never, 0, false},
		{daily, "backlog: 2500, class: batch, wait_budget: 50h", 2 * 86400, 2 * 86400, 3000, true},
	} {
		t.Run(c.workload, func(t *testing.T) {
			q := judge(t, c.quota, c.workload+", "+call)
			b := q.Flows[0].Backlog
			near(t, "the drain", b.Drain, c.alone)
			near(t, "the drain with arrivals", b.DrainWithArrivals, c.shared)
			near(t, "the largest backlog", b.Largest, c.largest)
			if q.Fits != c.fits {
				t.Errorf("fits is %v: %q", q.Fits, q.Problems)
			}
		})
	}
}

func TestBacklogBesideOtherWorkloads(t *testing.T) {
	// Alone, at 80 a minute, the backlog would take 50 minutes of its 60.
	for _, c := range []struct {
		other   string
		minutes planner.Seconds
		largest float64
	}{
		{"requests_per_minute: 78", 2000, 120},
		{"requests_per_minute: 40, class: interactive", 100, 2400},
		{"requests_per_minute: 40, class: batch", 4000.0 / 72, 4320},
		{"backlog: 4000", 100, 800},
		{"backlog: 400, retry_multiplier: 2", 60, 4000},
		{"backlog: 4000, class: batch", 4000.0 / 72, 4320},
	} {
		t.Run(c.other, func(t *testing.T) {
			q := evaluate(t, parse(t, `
quotas: [{provider: generic, model: m, limits: {rpm: 100}}]
workloads:
  - {model: m, backlog: 4000, wait_budget: 1h, `+call+`}
  - {model: m, `+c.other+`, `+call+`}`)).Quotas[0]
			b := q.Flows[0].Backlog
			near(t, "the drain", b.Drain, 3000)
			near(t, "the last call's wait", b.Last, 60*c.minutes)
			near(t, "the largest backlog", b.Largest, c.largest)
			if q.Fits != (c.minutes <= 60) {
				t.Errorf("fits is %v: %q", q.Fits, q.Problems)
			}
		})
	}
}

func TestBurstThatALimiterWouldRefuse(t *testing.T) {
	// Of each burst, 76 calls start at once, and then 80 a minute.
	const small = ", input_tokens: 100"
	for _, c := range []struct {
		workload string
		waiters  int
		problem  string
	}{
		{"burst: 176" + small, 100, ""},
		{"burst: 177" + small, 100, "queue.max_waiters has room for 100"},
		{"burst: 500k" + small, 0, "queue.max_waiters has room for 250000"},
		{"burst: 20k, input_tokens: 100k", 0, "queue.max_bytes has room for 10737"},
		{"burst: 400, wait_budget: 10m, class: interactive" + small, 0, "waits 4m3s, but interactive calls give up after 30s"},
		{"burst: 400, wait_budget: 5m" + small, 0, ""},
		{"burst: 400, wait_budget: 5m, retry_multiplier: 2" + small, 0, "waits 9m3s, beyond the budget of 5m"},
	} {
		p := single(t, "provider: generic, limits: {rpm: 100}", c.workload)
		p.MaxWaiters = c.waiters
		if q := evaluate(t, p).Quotas[0]; q.Fits != (c.problem == "") || !q.Fits && !says(q.Problems, c.problem) {
			t.Errorf("%s: got %q, want %q", c.workload, q.Problems, c.problem)
		}
	}
}

func TestBatchDrainsAtItsFloorOnABusyWindow(t *testing.T) {
	q := evaluate(t, parse(t, `
quotas: [{provider: gemini, model: m, safety_factor: 1, limits: {rpm: 1100}}]
workloads:
  - {model: m, requests_per_minute: 900, `+call+`}
  - {model: m, class: batch, backlog: 1000, `+call+`}`)).Quotas[0]
	near(t, "the drain", q.Flows[1].Backlog.DrainWithArrivals, 600)
}

func TestBurstBeyondADailyLimit(t *testing.T) {
	const quota = "provider: gemini, limits: {rpd: 1250}"
	if q := judge(t, quota, "burst: 1001, "+call); q.Fits || !says(q.Problems, "uses up a daily limit") {
		t.Errorf("got %q", q.Problems)
	}
	near(t, "batch's wait", judge(t, quota, "burst: 1001, class: batch, "+call).Flows[0].Burst.Last, 86400.25) // with the guard at midnight
}

func TestSeconds(t *testing.T) {
	for s, want := range map[planner.Seconds]string{
		0: "0s", 0.25: "250ms", 13.04: "13s", 104: "1m44s", 600: "10m", 3600: "1h", 8100: "2h15m", 302_400: "3.5 days", planner.Never: "never",
	} {
		var back planner.Seconds
		data, _ := json.Marshal(s)
		if err := json.Unmarshal(data, &back); err != nil || back != s || s.String() != want {
			t.Errorf("%s: is written %q and %s, and read back as %v, %v", want, s, data, back, err)
		}
	}
}
