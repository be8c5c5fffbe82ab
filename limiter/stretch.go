package limiter

import (
	"math"
	"slices"
)

// A tally is what a key had done by some time.
type tally struct {
	at           instant
	spent, calls float64
	shut         float64 // seconds for which the provider took nothing, as a spent window does
}

// A stretch is the time between two tallies at which the provider's pool was empty.
type stretch struct{ seconds, open, spent, calls float64 }

// Below these seconds or calls, the rate over a stretch is mostly scatter.
const shortestBase, fewestCalls = 4, 10

func (t tally) since(from tally) stretch {
	span := t.at.sub(from.at).Seconds()
	return stretch{span, max(span-(t.shut-from.shut), span/8), t.spent - from.spent, t.calls - from.calls}
}

// rate counts only a third of the time that the provider was closed. What a window
// does not get in its time is lost, so it is best approached from above.
func (s stretch) rate() float64 { return s.spent / (s.open + (s.seconds-s.open)/3) }

// allows reports whether the true rate may be the one given.
func (s stretch) allows(rate float64) (notLower, notHigher bool) {
	noise := 1 + 3/max(s.calls, 1)
	return rate >= s.spent/s.seconds/noise, rate <= s.spent/s.open*noise
}

// base returns the stretch over which to measure, from one of marks up to the
// refusal of a call that costs cost: long enough not to be scatter, and then as long
// as the limit looks the same.
func base(marks []tally, to tally, cost float64) (longest stretch) {
	var recent stretch
	for _, from := range slices.Backward(marks) {
		s := to.since(from)
		if recent.seconds < shortestBase || recent.calls < fewestCalls || recent.spent < fewestCalls*cost {
			recent = s
		} else if s.seconds > 60 || math.Abs(s.rate()-recent.rate()) > recent.rate()/math.Sqrt(recent.calls) {
			break
		}
		longest = s
	}
	return longest
}
