package reserve

import "math"

// A mean is an average that starts out plain, with zero as its first sample,
// and comes to favour the last few dozen samples.
type mean struct{ value, n float64 }

func (m *mean) add(x float64) { m.addAmong(x, 0) }

// addAmong is add, for a sample that counts as one of no fewer than n.
func (m *mean) addAmong(x, n float64) {
	if m.n < memory {
		m.n++
	}
	if n < m.n {
		n = m.n
	}
	m.value += (x - m.value) / (n + 1)
}

// A line is a decaying least-squares fit of y to x with a slope from 0 to 1.
// That covers a cached prefix of fixed size, and a cached share of each prompt.
type line struct {
	x, y   mean
	xx, xy float64 // variance and covariance
	miss   mean    // absolute error of the fit
}

// newLine returns a line through one point, which promises little.
func newLine(x, y float64) *line {
	return &line{x: mean{value: x}, y: mean{value: y}, miss: mean{value: y / 2}}
}

func (l *line) add(x, y float64) {
	l.miss.add(math.Abs(y - l.at(x)))
	dx, dy := x-l.x.value, y-l.y.value
	l.x.add(x)
	l.y.add(y)
	l.xx += (dx*dx - l.xx) / (l.x.n + 1)
	l.xy += (dx*dy - l.xy) / (l.x.n + 1)
}

func (l *line) at(x float64) float64 {
	slope := 0.0
	if l.xx > 0 {
		slope = min(max(l.xy/l.xx, 0), 1)
	}
	return l.y.value + slope*(x-l.x.value)
}

// low returns the fit at x less caution times its usual error, from 0 to x.
func (l *line) low(x, caution float64) float64 {
	return max(0, min(l.at(x)-caution*l.miss.value, x))
}
