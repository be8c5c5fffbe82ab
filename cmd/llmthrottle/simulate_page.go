package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/llmthrottle/llmthrottle/planner/simulate"
)

//go:embed simulate.html
var pageSource string

// savePage writes the report as one HTML file, which must be none of the inputs.
func (s simulation) savePage(name string, inputs ...string) error {
	if old, err := os.Stat(name); err == nil {
		for _, input := range inputs {
			if in, err := os.Stat(input); err == nil && os.SameFile(old, in) {
				return fmt.Errorf("--html would overwrite %s; choose another file", input)
			}
		}
	}
	type grid struct {
		Text int
		Rows [][]string
	}
	page := struct {
		Title, Verdict string
		Notes          []string
		Charts         []chart
		Tables         []grid
	}{s.Quota, s.verdict(), slices.Concat([]string{describeTraffic(s.Traffic) + " " + s.setting()}, s.Columns.describe(), s.Notes), s.charts(), nil}
	for _, t := range s.tables() {
		page.Tables = append(page.Tables, grid{t.text, t.rows})
	}
	var b bytes.Buffer
	if err := template.Must(template.New("").Parse(pageSource)).Execute(&b, page); err != nil {
		return err
	}
	return os.WriteFile(name, b.Bytes(), 0o666)
}

func (s simulation) charts() []chart {
	both := func(of func(simulate.Point) float64) (all []series) {
		for i, r := range []*simulate.Result{&s.Unthrottled, &s.Throttled} {
			name := []string{"unthrottled", "throttled"}[i]
			all = append(all, series{Name: name, Class: name})
			for _, p := range r.Timeline {
				all[i].values = append(all[i].values, of(p))
			}
		}
		return all
	}
	demand := []series{{Name: "demand", Class: "demand", values: s.Demand}}
	demand = append(demand, both(func(p simulate.Point) float64 { return p.Served })...)
	level := func(name, class string, x float64) {
		demand = append(demand, series{Name: name, Class: class, values: slices.Repeat([]float64{x}, len(s.Demand))})
	}
	unit := "calls a minute"
	if s.Binding != "" {
		level("limit", "limit", s.Limit)
		if unit = s.Binding + ", as an amount a minute"; s.Binding == "concurrency" {
			unit = "calls in flight"
		}
		if s.SafetyFactor < 1 {
			level("after the safety factor", "safe", s.Limit*s.SafetyFactor)
		}
	}
	step := float64(s.Step)
	return []chart{
		newChart("Demand against quota", unit+": what arrived, and what was served", step, demand),
		newChart("Queue depth", "calls waiting, in the queue or to retry", step, both(func(p simulate.Point) float64 { return float64(p.Waiting) })),
		newChart("Wait", "p95 in seconds, of the calls that arrived then and succeeded", step, both(func(p simulate.Point) float64 { return p.Wait })),
		newChart("Lost calls", "refused or failed in each "+s.Step.String(), step, both(func(p simulate.Point) float64 { return float64(p.Lost) })),
	}
}

// A chart is drawn in a box of 100 by 100, which the page stretches.
type chart struct {
	Title, Unit string
	X, Y        []tick
	Series      []series
	Readouts    []string // the values at each step
}

type tick struct {
	At    float64
	Label string
}

type series struct {
	Name, Class, Path string
	values            []float64
}

func newChart(title, unit string, step float64, all []series) chart {
	c, steps, top := chart{Title: title, Unit: unit, Series: all}, len(all[0].values), 0.0
	for _, s := range all {
		top = max(top, slices.Max(s.values))
	}
	gap := roundUp(max(top/4, 1))
	top = gap * (math.Floor(top/gap) + 1)
	for y := 0.0; y <= top; y += gap {
		c.Y = append(c.Y, tick{100 - 100*y/top, compact(y)})
	}
	end := step * float64(steps)
	for x, gap := 0.0, roundUpTime(end/7); x <= end; x += gap {
		c.X = append(c.X, tick{100 * x / end, span(x)})
	}
	c.Readouts = make([]string, steps)
	for i := range c.Readouts {
		c.Readouts[i] = "at " + span(step*float64(i))
	}
	for i, s := range all {
		var path strings.Builder
		path.WriteString("M0 100")
		for j, v := range s.values {
			fmt.Fprintf(&path, "V%.2fH%.2f", 100-100*v/top, 100*float64(j+1)/float64(steps))
			c.Readouts[j] += fmt.Sprintf("\n%s: %s", s.Name, number(v))
		}
		if all[i].Path = path.String() + "V100"; s.Class != "demand" { // only that is filled
			all[i].Path = strings.Replace(path.String(), "100V", "", 1)
		}
	}
	return c
}

// roundUp returns the first of 1, 2, 5, 10 and so on that is at least x.
func roundUp(x float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(x)))
	steps := []float64{1, 2, 5, 10}
	return power * steps[slices.IndexFunc(steps, func(s float64) bool { return s*power >= x || s == 10 })]
}

// roundUpTime is roundUp for a number of seconds, on a clock face.
func roundUpTime(seconds float64) float64 {
	const minute, hour, day = 60, 3600, 86_400
	for _, s := range []float64{1, 2, 5, 10, 30, minute, 2 * minute, 5 * minute, 10 * minute, 30 * minute, hour, 2 * hour, 6 * hour, day} {
		if s >= seconds {
			return s
		}
	}
	return day * roundUp(seconds/day)
}

// compact writes a label such as 2.5M.
func compact(x float64) string {
	for i, suffix := range []string{"B", "M", "k"} {
		if size := math.Pow(1000, float64(3-i)); x >= size {
			return number(x/size) + suffix
		}
	}
	return number(x)
}
