package limiter

import "math"

// A crowding tells whether refusals that name no limit come from one on calls in
// flight. Taken for a rate, such a limit would yield about half of itself.
//
// It refuses at the same number in flight each time, never takes many more, and
// never refuses fewer.
type crowding struct {
	guessed bool

	at     float64 // in flight at the first refusal of the streak
	peak   float64 // the most in flight since the last refusal
	streak int     // refusals in a row that agree
	early  int     // refusals in a row of calls that the guess had room for
	wrong  int     // guesses in a row that did not last
}

// hear takes the refusal of a call that had others in flight beside it.
func (c *crowding) hear(others float64, hadRoom bool) {
	const lasting = 8
	needed := 3 + 2*c.wrong
	if c.early++; !hadRoom {
		c.early = 0
	}
	// Calls that the provider has finished are in flight here a little longer.
	same := math.Abs(others-c.at) <= max(c.at/10, 1) && others >= max(0.85*c.peak, 1)
	if c.streak++; !same || c.early > 1 {
		switch {
		case c.streak > needed+lasting:
			c.wrong = 0
		case c.guessed:
			c.wrong++
		}
		c.streak, c.at = 1, others
	}
	c.guessed, c.peak = c.streak >= needed, others
}

// crowded reports whether to take a refusal, which the finder of a rate would
// otherwise get, for one of too many calls in flight.
func (k *key) crowded(rate *finder) bool {
	slots := new(finder)
	for _, d := range k.draws {
		if d.pool.finder != nil && d.limit.Unit == InFlight {
			slots = d.pool.finder
		}
	}
	others, was := float64(k.inFlight-1), rate.crowding.guessed
	if rate.crowding.hear(others, was && others < slots.limit); was && !rate.crowding.guessed {
		slots.limit = 0
	}
	return rate.crowding.guessed
}
