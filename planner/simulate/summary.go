package simulate

import (
	"math"
	"slices"
	"time"

	"github.com/llmthrottle/llmthrottle/planner"
)

// A Summary describes traffic.
type Summary struct {
	Calls    int             `json:"calls"`
	Duration planner.Seconds `json:"seconds"` // from the start to the last arrival
	// MeanRPM is over Duration, or a minute if that is longer. PeakRPM is the most
	// calls within any 60 seconds.
	MeanRPM float64 `json:"mean_rpm"`
	PeakRPM float64 `json:"peak_rpm"`
	Input   Spread  `json:"input_tokens"`
	Output  Spread  `json:"output_tokens"`
	// Uncached is the input that is not read from the cache. It is zero if nothing is cached.
	Uncached Spread `json:"uncached_tokens,omitzero"`
}

// A Spread describes a set of numbers. Its percentiles are by nearest rank.
type Spread struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P95  float64 `json:"p95"`
	P99  float64 `json:"p99"`
	Max  float64 `json:"max"`
}

// spread sorts values, and describes them.
func spread(values []float64) Spread {
	if len(values) == 0 {
		return Spread{}
	}
	slices.Sort(values)
	sum := 0.0
	for _, v := range values {
		sum += v
	}
	at := func(percent int) float64 { return values[(percent*len(values)+99)/100-1] }
	return Spread{sum / float64(len(values)), at(50), at(95), at(99), at(100)}
}

// Summarize describes calls, which may be in any order.
func Summarize(calls []Call) Summary {
	if len(calls) == 0 {
		return Summary{}
	}
	tokens := func(of func(*Call) int) Spread {
		values := make([]float64, len(calls))
		for i := range calls {
			values[i] = float64(of(&calls[i]))
		}
		return spread(values)
	}
	times := make([]time.Duration, len(calls))
	for i, c := range calls {
		times[i] = c.At
	}
	slices.Sort(times)
	oldest, peak := 0, 0
	for i, at := range times {
		for at-times[oldest] >= time.Minute {
			oldest++
		}
		peak = max(peak, i-oldest+1)
	}
	span := times[len(times)-1]
	s := Summary{
		Calls: len(calls), Duration: seconds(span),
		Input: tokens(func(c *Call) int { return c.Input }), Output: tokens(func(c *Call) int { return c.Output }),
		MeanRPM: float64(len(calls)) / max(span.Minutes(), 1), PeakRPM: float64(peak),
	}
	if anyCached(calls) {
		s.Uncached = tokens(func(c *Call) int { return max(c.Input-c.Cached, 1) })
	}
	return s
}

func anyCached(calls []Call) bool {
	return slices.ContainsFunc(calls, func(c Call) bool { return c.Cached > 0 })
}

// Fill gives w the rate, the peak factor and the mean and p95 tokens of s.
func (s Summary) Fill(w *planner.Workload) {
	w.RequestsPerMinute, w.PeakFactor = s.MeanRPM, max(1, s.PeakRPM/s.MeanRPM)
	c := &w.Call
	c.InputTokens, c.OutputTokens = s.Input.Mean, s.Output.Mean
	c.P95InputTokens, c.P95OutputTokens = s.Input.planned(), s.Output.planned()
	if s.Uncached.Mean > 0 {
		c.CachedTokens, c.P95UncachedTokens = max(s.Input.Mean-s.Uncached.Mean, 0), s.Uncached.planned()
	}
}

// planned is the p95, or the mean if a few huge calls lift it above that.
func (s Spread) planned() float64 { return max(s.P95, math.Ceil(s.Mean)) }

func seconds(d time.Duration) planner.Seconds { return planner.Seconds(d.Seconds()) }
