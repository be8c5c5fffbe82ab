package reserve

import "math"

const (
	firstOutput = 1024 // the output expected until calls have finished
	firstHidden = 2048 // likewise, the input that a provider adds to a Hidden call
	firstDoubt  = 0.45 // how far an unknown tokenizer may run above the guess
	memory      = 64   // averages cover about this many calls
)

// A Calibration corrects the estimates for one model by what its earlier calls
// used: how its tokenizer compares with the guess, how much it writes, and how
// much of a prompt its cache serves.
//
// The zero value has seen nothing, and so holds guessed text at 1.45 times face
// value. A Calibration must not be copied or used concurrently.
type Calibration struct {
	guessed, counted float64 // decayed totals of Text, and of what it came to
	skew             float64 // counted/guessed - 1
	scatter          mean    // of each call's ratio around 1+skew
	guesses          float64 // calls with guessed text that have ended
	trust            float64 // the share of firstDoubt that they have removed

	output, hidden mean     // distances from firstOutput and firstHidden
	cache          [2]*line // cache reads by prompt size, without and with Cacheable
}

// Observe learns from a call that was estimated as e and used u.
func (c *Calibration) Observe(e *Estimate, u *Usage) { c.ObserveEarly(e, u, 0) }

// ObserveEarly is Observe for a call that has ended before an older one, with some
// number running. The first of a crowd to end are the short ones and the last the long,
// so a mean that followed them would swing. It takes in a few such crowds instead.
func (c *Calibration) ObserveEarly(e *Estimate, u *Usage, running int) {
	const crowds = 4
	if e.MaxOutput > 0 || e.Uncapped {
		c.output.addAmong(tokens(u.Output)-firstOutput, crowds*float64(running))
	}
	if e.Text > 0 && c.trust < 1 {
		c.guesses++
		c.trust = min(1, c.guesses/8)
	}
	prompt := u.prompt()
	if u.Guessed || prompt == 0 {
		return
	}
	if fit := c.cache[e.cacheKind()]; fit != nil {
		fit.add(prompt, tokens(u.CacheRead))
	} else if u.CacheRead > 0 {
		c.cache[e.cacheKind()] = newLine(prompt, tokens(u.CacheRead))
	}
	switch {
	case e.Hidden:
		c.hidden.add(max(0, prompt-e.visible(c.skew)) - firstHidden)
	case e.Text > 0 && e.Media <= 0:
		c.observeText(tokens(e.Text), prompt-tokens(e.Input))
	}
}

func (c *Calibration) observeText(guessed, counted float64) {
	// Ballast keeps the fixed overhead of a few tiny prompts from passing for
	// the tokenizer's ratio.
	const ballast = 64
	ratio := func(counted, guessed float64) float64 {
		return min(max((counted+ballast)/(guessed+ballast), 0.2), 5)
	}
	if c.guessed > 0 {
		c.scatter.add(math.Abs(ratio(counted, guessed) - 1 - c.skew))
	}
	c.guessed += guessed - c.guessed/memory
	c.counted += counted - c.counted/memory
	c.skew = ratio(c.counted, c.guessed) - 1
}

// ForgetCache stops expecting cache reads. Call it after a pause long enough
// for the provider's cache to have expired.
func (c *Calibration) ForgetCache() { c.cache = [2]*line{} }

// Hold returns the quota tokens to take under r before sending a call. Where
// r gives the excess back, it errs on the high side.
func (c *Calibration) Hold(r *Rule, e *Estimate) float64 {
	above, caution := c.skew+c.doubt(), 0.0
	if r.Settles == SettleUsage {
		above, caution = above+2*c.scatter.value, 1
	} else if above < 0 {
		above = 0 // such providers charge by characters, not by tokens
	}
	prompt := c.prompt(e, above)
	return r.hold(e, prompt, c.cached(e, prompt, caution), c.output.value+firstOutput)
}

// Low returns the least that a provider which follows r is likely to take when
// it admits a call, whether it counts tokens or characters.
func (c *Calibration) Low(r *Rule, e *Estimate) float64 {
	prompt := e.visible(min(c.skew, 0) - c.doubt())
	return r.hold(e, max(prompt, 0), c.cached(e, prompt, -1), 0)
}

// Expect returns the usage that a call is most likely to report.
func (c *Calibration) Expect(e *Estimate) Usage {
	prompt := c.prompt(e, c.skew)
	cached := c.cached(e, prompt, 0)
	output := int64(c.output.value + firstOutput)
	if !e.Uncapped {
		output = min(output, max(e.MaxOutput, 0))
	}
	return Usage{Input: int64(prompt - cached), CacheRead: int64(cached), Audio: e.Audio, Output: output, Guessed: true}
}

// doubt is how far the tokenizer may yet turn out to be from skew.
func (c *Calibration) doubt() float64 { return firstDoubt * (1 - c.trust) }

// prompt is the size of the prompt if its text runs above the guess by a given
// fraction, with the input that the provider is expected to add.
func (c *Calibration) prompt(e *Estimate, above float64) float64 {
	if e.Hidden {
		return e.visible(above) + c.hidden.value + firstHidden
	}
	return e.visible(above)
}

// visible is the part of prompt that the request itself carries.
func (e *Estimate) visible(above float64) float64 {
	return tokens(e.Input) + tokens(e.Media) + tokens(e.Text)*(1+above)
}

// cached is the expected cache read, less caution times its usual error.
func (c *Calibration) cached(e *Estimate, prompt, caution float64) float64 {
	if fit := c.cache[e.cacheKind()]; fit != nil && e.CacheRead <= 0 {
		return fit.low(prompt, caution)
	}
	return tokens(e.CacheRead)
}

func (e *Estimate) cacheKind() int {
	if e.Cacheable {
		return 1
	}
	return 0
}
