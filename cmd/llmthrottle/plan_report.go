package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/llmthrottle/llmthrottle/planner"
)

type planReport struct{ *planner.Report }

func (r planReport) ok() bool { return r.Fits }

func (r planReport) print(w io.Writer) {
	var failing []string
	for i := range r.Quotas {
		q := &r.Quotas[i]
		printQuota(w, q)
		if !q.Fits {
			failing = append(failing, q.Name)
		}
	}
	if r.CostPerDay > 0 {
		fmt.Fprintf(w, "Cost: %s a day, for the quotas that have prices.\n", number(r.CostPerDay))
	}
	switch {
	case !r.Fits:
		fmt.Fprintf(w, "DOES NOT FIT: %s.\n", strings.Join(failing, ", "))
	case r.Binding == "":
		fmt.Fprintln(w, "FITS, since no limit is stated.")
	default:
		fmt.Fprintf(w, "FITS. The tightest limit is %s, on %s.\n", scoped(r.BindingScope, r.Binding), r.Quota)
	}
}

func printQuota(w io.Writer, q *planner.QuotaReport) {
	verdict := "does not fit"
	if q.Fits {
		verdict = "fits"
	}
	fmt.Fprintf(w, "%s %s\n", q.Name, verdict)
	for _, text := range q.Problems {
		fmt.Fprintf(w, "  Problem: %s.\n", text)
	}
	for _, text := range q.Warnings {
		fmt.Fprintf(w, "  Warning: %s.\n", text)
	}
	tables := []table{limitTable(q), summaryTable(q), needTable(q), leverTable(q)}
	for i := range q.Flows {
		tables = append(tables, flowTable(&q.Flows[i]))
	}
	for _, t := range tables {
		if len(t.rows) > 1 || t.title != "" { // more than a heading
			fmt.Fprintln(w)
			t.print(w)
		}
	}
	fmt.Fprintln(w)
}

func limitTable(q *planner.QuotaReport) table {
	t := table{text: 1}
	t.add("Limit", "Amount", "Factor", "Per attempt", "Attempts/min", "Used")
	for _, l := range q.Limits {
		var mark, unit string
		amount := number(l.Amount)
		if l.Name == "dedicated" { // no other name hides its period
			amount += " in " + l.Period.String()
		}
		if l.Name == q.Binding && l.Scope == q.BindingScope {
			mark = "binds"
		}
		if l.Name == "concurrency" {
			unit = "s"
		}
		t.add(scoped(l.Scope, l.Name), amount, number(l.SafetyFactor), number(l.PerAttempt)+unit,
			number(l.CeilingRPM), percent(l.Utilisation), mark)
	}
	return t
}

func summaryTable(q *planner.QuotaReport) table {
	t := table{text: 2}
	t.add("Arrivals", callCount(q.PeakRPM)+" a minute at the peak")
	if q.Binding != "" {
		text := callCount(q.SustainableRPM) + " a minute"
		if attempts := number(q.RetryMultiplier); attempts != "1" {
			text += ", at " + attempts + " attempts each"
		}
		t.add("Sustainable", text)
	}
	if q.QueueGrowth > 0 {
		t.add("Queue", "grows by "+callCount(q.QueueGrowth)+" a minute")
	}
	dates := "never"
	if !q.Verified.IsZero() {
		dates = q.Verified.Format(time.DateOnly)
	}
	if !q.Checked.IsZero() {
		dates += " (the provider's rules: " + q.Checked.Format(time.DateOnly) + ")"
	}
	t.add("Verified", dates)
	return t
}

func needTable(q *planner.QuotaReport) table {
	t := table{text: 1}
	t.add("Quota", "Needed", "Have", "Short by")
	for _, n := range q.Needs {
		have, short := "-", "-"
		if n.Have > 0 {
			have = number(n.Have)
		}
		if 0 < n.Have && n.Have < n.Amount {
			short = number(n.Amount - n.Have)
		}
		t.add(n.Name, number(n.Amount), have, short)
	}
	return t
}

func leverTable(q *planner.QuotaReport) table {
	t := table{text: 1}
	t.add("To fit, change one of", "From", "To")
	for i, l := range q.Levers {
		what := map[string]string{
			"arrivals": "calls a minute", "retries": "attempts per call",
			"tokens": "tokens per attempt, in " + l.Limit, "quota": "the limit " + l.Limit,
		}[l.Kind]
		if i > 0 && q.Levers[i-1].Kind == l.Kind {
			what = "  and " + what
		}
		note := "not enough alone"
		if l.Enough {
			note = ""
		}
		t.add(what, number(l.From), number(l.To), note)
	}
	return t
}

func flowTable(f *planner.Flow) table {
	t := table{title: f.Workload, text: 2}
	size := number(f.InputTokens) + " tokens in"
	if f.CachedTokens > 0 {
		size += " (" + number(f.CachedTokens) + " cached)"
	}
	if size += ", " + number(f.OutputTokens) + " out"; f.Unit != "call" {
		size = callCount(f.Calls) + ", " + size
	}
	if f.P95 {
		size += ", at p95"
	}
	t.add("Each "+f.Unit, size)

	var charges []string
	for _, name := range slices.Sorted(maps.Keys(f.QuotaTokens)) {
		charges = append(charges, number(f.QuotaTokens[name])+" to "+name)
	}
	if len(charges) > 0 {
		t.add("Charged", strings.Join(charges, ", "))
	}
	if f.RPM > 0 {
		t.add("Rate", rate(f))
	}
	if f.ServiceTime > 0 {
		t.add("Service time", f.ServiceTime.String()+", apart from any wait")
	}
	if f.InFlight > 0 {
		t.add("In flight", number(f.InFlight)+" on average, "+number(f.PeakInFlight)+" at the peak")
	}
	addWaits(&t, f)
	if f.Cost != nil {
		t.add("Cost", cost(f.Cost, f.Unit))
	}
	return t
}

func cost(c *planner.Cost, unit string) string {
	text := number(c.PerUnit) + " a " + unit
	if c.PerAttempt != c.PerUnit {
		text = number(c.PerAttempt) + " an attempt, " + text
	}
	if c.PerDay > 0 {
		text += ", " + number(c.PerDay) + " a day"
	}
	if c.Backlog > 0 {
		text += ", " + number(c.Backlog) + " for the backlog"
	}
	return text
}

func rate(f *planner.Flow) string {
	tokens := number(f.TPM)
	if f.LowTPM > 0 {
		tokens = number(f.LowTPM) + " to " + tokens
	}
	text := callCount(f.RPM) + " and " + tokens + " tokens a minute"
	if f.PeakFactor > 1 {
		text += "; " + number(f.PeakFactor) + " times that at the peak"
	}
	return text
}

func addWaits(t *table, f *planner.Flow) {
	if b := f.Burst; b != nil {
		t.add("Burst", callCount(b.AtOnce)+" can start at once when idle, limited by "+b.Limit)
		if b.Calls > b.AtOnce || b.Last > 0 {
			t.add("", "the last of "+number(b.Calls)+" "+after("starts", b.Last))
		}
	}
	b := f.Backlog
	if b == nil {
		return
	}
	if b.Calls > 0 {
		t.add("Backlog", "a queue of "+number(b.Calls)+" "+after("drains", b.Drain))
		if b.Last > b.Drain {
			t.add("", "beside the other workloads, its last call "+after("starts", b.Last))
		}
		t.add("", "with new arrivals, it "+after("drains", b.DrainWithArrivals))
	}
	if b.Budget > 0 {
		t.add("Wait budget", b.Budget.String()+" covers a queue of "+callCount(b.Largest))
	}
}

func after(verb string, wait planner.Seconds) string {
	if wait == planner.Never {
		return "never " + verb
	}
	return verb + " after " + wait.String()
}

// scoped names a limit together with the scope or ceiling that has it.
func scoped(scope, name string) string { return strings.TrimSpace(scope + " " + name) }

func callCount(x float64) string {
	if n := number(x); n != "1" {
		return n + " calls"
	}
	return "1 call"
}
