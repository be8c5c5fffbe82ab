package limiter_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// A host is the simplest of providers: one bucket of tokens, a minute deep. The
// whole range of providers is in internal/cmd/matrix.
type host struct {
	*rig
	limit    limiter.Limit
	charge   func(reserve.Estimate) int64
	readings bool    // replies say what is left
	others   float64 // the share of the refill that another program takes
	slots    int     // the most calls that it runs at once, or zero
	lag      int     // the most milliseconds that a refusal is late by
	noise    float64 // the share of calls that are refused for no reason

	rand          *rand.Rand
	used          float64
	at            time.Duration
	sent, refused int
	running       int
	spent         float64
}

func newHost(t *testing.T, tokensPerMinute float64, configured ...limiter.Limit) *host {
	h := &host{rig: newRig(t, configured...), limit: tpm(tokensPerMinute), rand: rand.New(rand.NewPCG(1, 2))}
	h.limit.Margin = 0.15
	h.charge = func(e reserve.Estimate) int64 { return e.Input }
	return h
}

// send makes one attempt, and calls done when it has ended.
func (h *host) send(res limiter.Reservation, e reserve.Estimate, done func()) {
	h.AfterFunc(20*ms+time.Duration(h.rand.IntN(30))*ms, func() {
		refill := h.limit.Amount * (h.elapsed() - h.at).Minutes()
		h.used, h.at = max(0, min(h.used, h.limit.Amount)-refill*(1-h.others)), h.elapsed()
		cost := float64(h.charge(e))
		ok := h.used+cost <= h.limit.Amount && h.rand.Float64() >= h.noise && (h.slots == 0 || h.running < h.slots)
		if h.sent++; ok {
			h.running++
			h.used += cost
			h.spent += cost
		}
		var readings []limiter.Reading
		if h.readings {
			readings = append(readings, reading(h.limit, h.limit.Amount-h.used))
		}
		if !ok {
			h.refused++
			late := 0
			if h.lag > 0 {
				late = h.rand.IntN(h.lag)
			}
			h.AfterFunc(time.Duration(20+late)*ms, func() { res.Throttled(limiter.Throttle{}, readings...); done() })
			return
		}
		h.AfterFunc(time.Duration(300+h.rand.IntN(3000))*ms, func() {
			h.running--
			res.Accept(readings...)
			res.Settle(reserve.Usage{Input: e.Input})
			done()
		})
	})
}

// saturate starts callers who each make one call after another, of about 1,000 tokens.
func (h *host) saturate(callers int, maxOutput int64) {
	var next func()
	next = func() {
		req := tokens(500 + h.rand.Int64N(1000))
		req.Estimate.MaxOutput = maxOutput
		h.Submit(req, func(res limiter.Reservation, err error) {
			if err != nil {
				h.tb.Fatalf("at %v: %v", h.elapsed(), err)
			}
			h.send(res, req.Estimate, next)
		})
	}
	for range callers {
		next()
	}
}

// rate lets the limiter settle for a while, and then returns the tokens a minute
// that the host serves over five more.
func (h *host) rate(settle time.Duration) float64 {
	h.Advance(settle)
	before := h.spent
	h.Advance(5 * time.Minute)
	return (h.spent - before) / 5
}

func (h *host) wantRate(settle time.Duration, least, most float64) {
	h.tb.Helper()
	if got := h.rate(settle); got < least || got > most {
		h.tb.Errorf("%.0f tokens a minute up to %v, want %.0f to %.0f", got, h.elapsed(), least, most)
	}
}

func (h *host) wantRefused(most float64) {
	h.tb.Helper()
	if float64(h.refused) > most*float64(h.sent) {
		h.tb.Errorf("%d of %d attempts were refused, want at most %v%%", h.refused, h.sent, 100*most)
	}
}
