// Package sim runs model calls against a simulated provider in virtual time, on
// one goroutine. The same seed gives the same run.
//
// A [World] is the clock and the provider. A [Client] is a way of calling it:
// [Throttled] is this library, and [SDK] is what programs do without it.
package sim

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
	"github.com/llmthrottle/llmthrottle/queue"
)

// A World is a provider and the clock that it runs on. Move the clock to run it.
type World struct {
	Clock    *clock.Fake
	Provider *providertest.Provider

	start time.Time
	seed  uint64
}

// NewWorld returns a world with the provider that cfg describes, on a new clock.
// It starts on a morning, at a moment within the minute that cfg.Seed picks.
func NewWorld(cfg providertest.Config) *World {
	w := &World{seed: cfg.Seed}
	w.start = time.Date(2027, time.January, 4, 9, 0, 0, 0, time.UTC).Add(time.Duration(w.Rand(0).Int64N(int64(time.Minute))))
	w.Clock = clock.NewFake(w.start)
	cfg.Clock = w.Clock
	w.Provider = providertest.New(cfg)
	return w
}

// Elapsed returns the time since the world began.
func (w *World) Elapsed() time.Duration { return w.Clock.Now().Sub(w.start) }

// RunUntil runs the world until that much time has passed since it began.
func (w *World) RunUntil(t time.Duration) { w.Clock.Advance(t - w.Elapsed()) }

// Rand returns one of the world's independent streams of random numbers.
func (w *World) Rand(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(w.seed, stream)) }

// A Call is one call that a program wants made.
type Call struct {
	providertest.Call
	Class   queue.Class
	Timeout time.Duration // if not zero, no attempt starts later than this
}

// An Outcome is how a call ended.
type Outcome struct {
	Err           error
	Attempts      int           // zero if the call was refused before it was ever sent
	Throttled     int           // attempts that got status 429
	Spilled       int           // attempts that were served outside dedicated throughput
	CutShort      int           // attempts whose reply the provider stopped early; Err does not tell of them
	Waited        time.Duration // in a queue or backing off
	Input, Output int64         // tokens that the provider processed
}

// Add makes o the outcome of itself and then of next.
func (o *Outcome) Add(next Outcome) {
	*o = Outcome{
		next.Err, o.Attempts + next.Attempts, o.Throttled + next.Throttled, o.Spilled + next.Spilled,
		o.CutShort + next.CutShort, o.Waited + next.Waited, o.Input + next.Input, o.Output + next.Output,
	}
}

// count adds one attempt.
func (o *Outcome) count(status int, r providertest.Result) {
	o.Attempts++
	o.Input += int64(r.Usage.Input + r.Usage.CacheRead + r.Usage.CacheWrite)
	o.Output += int64(r.Usage.Output)
	if status == http.StatusTooManyRequests {
		o.Throttled++
	}
	if r.Spilled {
		o.Spilled++
	}
	if r.CutShort {
		o.CutShort++
	}
}

// ErrStatus is the failure of an attempt that the provider answered with an error.
var ErrStatus = errors.New("the provider answered with an error")

// A Client makes calls in a [World].
type Client interface {
	// Do starts a call, and calls done when it has ended: perhaps at once.
	Do(c Call, done func(Outcome))
}
