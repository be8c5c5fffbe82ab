// Package clock is the one source of time for llmthrottle. Programs use
// [System]; tests use a [Fake], or [System] inside a testing/synctest bubble.
package clock

import (
	"context"
	"time"
)

// A Clock tells the time and runs functions later.
type Clock interface {
	Now() time.Time
	// AfterFunc calls f once d has passed, but never from within AfterFunc.
	AfterFunc(d time.Duration, f func()) Timer
}

// A Timer is a call that [Clock.AfterFunc] has scheduled. Its methods behave
// as those of [time.Timer].
type Timer interface {
	Stop() bool
	Reset(d time.Duration) bool
}

// System is the clock of package time.
type System struct{}

// Now returns [time.Now].
func (System) Now() time.Time { return time.Now() }

// AfterFunc calls [time.AfterFunc].
func (System) AfterFunc(d time.Duration, f func()) Timer { return time.AfterFunc(d, f) }

// Sleep waits for d to pass on c. If ctx ends first it returns ctx.Err().
func Sleep(ctx context.Context, c Clock, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	done := make(chan struct{})
	defer c.AfterFunc(d, func() { close(done) }).Stop()
	return Await(ctx, c, done)
}

// Await waits for done to be closed. If ctx ends first it returns ctx.Err().
// When c is a [Fake], the caller counts towards [Fake.BlockUntil] meanwhile.
func Await(ctx context.Context, c Clock, done <-chan struct{}) error {
	if f, ok := c.(*Fake); ok {
		defer f.park(ctx, done)()
	}
	ended := ctx.Done()
	if ended == nil {
		<-done // far cheaper than a select
		return nil
	}
	select {
	case <-done:
		return nil
	case <-ended:
		return ctx.Err()
	}
}
