package limiter

import "cmp"

// A wander tells when a measured rate keeps falling and springing back. Rare refusals
// at random do that: too few to drag the rate down for good, they still keep it low.
// A real limit springs back once, when its capacity returns.
type wander struct {
	sample           // fading, as are the next three
	rebounds float64 // sharp rises that came straight after a fall
	top      float64 // the highest rate
	mean     float64 // rate
	fell     bool
}

// follow takes the stretch that came after one at the rate was. It reports whether
// the rate wanders, and is now low enough for a trial to show a gain.
func (w *wander) follow(was float64, s stretch) bool {
	const (
		fade  = 0.93
		sharp = 1.15
		sure  = 2.2 // so it takes three close together
		low   = 0.8
	)
	if was == 0 || s.open < s.seconds { // a window's rate does that too
		*w = wander{}
		return false
	}
	rate := s.spent / s.seconds
	w.calls, w.refused, w.rebounds = fade*w.calls, fade*w.refused, fade*w.rebounds
	w.mean = fade*cmp.Or(w.mean, rate) + (1-fade)*rate
	w.top = max(rate, fade*w.top+(1-fade)*rate)
	if w.fell && rate > sharp*was {
		w.rebounds++
	}
	w.fell = rate < was
	return w.rebounds > sure && rate < low*w.top
}
