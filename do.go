package llmthrottle

import (
	"cmp"
	"context"
	"net/http"
	"sync/atomic"

	"github.com/llmthrottle/llmthrottle/internal/attempt"
	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/observe"
	"github.com/llmthrottle/llmthrottle/providers"
	"github.com/llmthrottle/llmthrottle/reserve"
	"github.com/llmthrottle/llmthrottle/retry"
)

// A Call describes a model call that is not made over HTTP.
type Call struct {
	// Provider may be left out if the model has a quota.
	Provider string
	// Model is the model, or the [Quota.Name] of its entry. A call that matches no
	// quota learns its limits.
	Model string
	// Estimate is what the call is expected to take. Most set Input and MaxOutput.
	Estimate Estimate
	// Needs, if not nil, lets the call fall back to a configured model with these
	// abilities. The function must then use [Attempt.Model]. The context length is
	// at least that of the Estimate.
	Needs *Abilities
}

// The cost of a call, in tokens.
type (
	// An Estimate is what is known of a call before it is sent.
	Estimate = reserve.Estimate
	// Usage is what a call consumed.
	Usage = reserve.Usage
)

// An Attempt is one run of the function given to [Do]. The function reads the
// first two fields and fills in what it knows of the rest.
type Attempt struct {
	Model  string // the model to call, which differs after a fallback
	Number int    // from 1

	// Usage is what the attempt consumed. If it stays zero, the whole hold is charged.
	Usage Usage

	// Header, if the provider sent any, is read for its limits. With a Status of 400
	// or more, these three decide what the function's error means.
	Status int
	Header http.Header
	Body   []byte
}

// Do gives any call the admission, retries and reconciliation that
// [Throttle.Transport] gives a request. It runs f once for each attempt, on the
// caller's goroutine, and returns what f last returned, or the throttle's error.
//
// An error from f is retried if [retry.Mark] or [Attempt.Status] shows that this
// can help, or if a connection could not be made. A broken connection ends the call
// with [ErrOutcomeUnknown] unless ctx is [SafeToRepeat]. Any other error is returned
// as it is. If f panics, its attempt is settled and the panic goes on.
//
// If f calls the same model through t, with its context, that call is admitted and
// charged in place of the attempt, whose Usage then goes only to the metrics.
func Do[T any](ctx context.Context, t *Throttle, c Call, f func(ctx context.Context, a *Attempt) (T, error)) (T, error) {
	p, tags := &function[T]{what: c, f: f}, tagsOf(ctx)
	p.t, p.settings, p.party = t, t.settings.Load(), p
	p.Request.Estimate = c.Estimate
	p.begin(ctx, &tags, observe.Other)
	err := p.run(ctx).Err
	return p.result, err
}

// Predict returns how long a call made now with this context would wait if nothing
// more urgent arrived, and what it would wait for. It takes nothing. It fails with a
// [*Refusal] if waiting could not help.
func (t *Throttle) Predict(ctx context.Context, c Call) (limiter.Prediction, error) {
	to, tags := c.match(t.settings.Load()), tagsOf(ctx)
	return t.limiter.Predict(limiter.Request{
		Key: to.key, Quota: &to.entry.Limits, Estimate: c.Estimate, Class: tags.class, Tenant: tags.tenant,
	})
}

func (c *Call) match(s *settings) target {
	to := target{model: c.Model}
	if to.key, to.entry = s.catalog.Find(c.Provider, c.Model); to.key == c.Model {
		to.model = cmp.Or(to.entry.Model(), c.Model)
	}
	if c.Needs != nil {
		needs := *c.Needs
		needs.ContextLength = max(needs.ContextLength, float64(c.Estimate.Prompt()+c.Estimate.MaxOutput))
		to.fallbacks = fallbacks(to.entry, func(e *providers.Entry) bool { return e.Quota.Abilities.Cover(needs) })
	}
	return to
}

// A function is a call made through [Do].
type function[T any] struct {
	call
	what   Call
	f      func(context.Context, *Attempt) (T, error)
	result T
}

func (p *function[T]) match(s *settings) target { return p.what.match(s) }

// A wrapper is an Attempt and its context, through which the calls within it find it.
type wrapper struct {
	context.Context
	tags tags
	Attempt
	t       *Throttle
	to      target
	byName  bool // it stands for any model of its entry
	held    limiter.Reservation
	gaveWay atomic.Bool
}

// Value implements [context.Context].
func (w *wrapper) Value(key any) any {
	if key == (tagsKey{}) {
		return &w.tags
	}
	return w.Context.Value(key)
}

// giveWay returns the wrapper's admission if a call within it is the one that it stands
// for. That call would be charged twice, and might wait for the wrapper's own slot.
func (w *wrapper) giveWay(t *Throttle, to *target) {
	if w == nil || w.t != t {
		return
	}
	sameKey := w.to.key == to.key
	if sameKey && w.byName || w.to.model == to.model && (sameKey || w.to.entry.Key == "") {
		w.gaveWay.Store(true)
		w.held.Cancel()
	}
}

// Send implements [attempt.Party].
func (p *function[T]) Send(ctx context.Context) (e attempt.Event) {
	w := &wrapper{
		Context: ctx, tags: tagsOf(ctx),
		Model: p.record.Served, Number: p.Attempts,
		t: p.t, to: target{key: p.Request.Key, entry: p.entry, model: p.record.Served}, held: p.Reservation,
		byName: p.what.Model == p.Request.Key,
	}
	a := &w.Attempt
	w.tags.within = w
	var err error
	p.result, err = p.f(w, a)
	p.record.Status = a.Status
	switch {
	case err == nil:
		e = attempt.Event{Kind: attempt.Completed, Unmetered: a.Usage == Usage{}}
	case a.Status >= http.StatusBadRequest:
		e = attempt.Rejected(p.entry.Classify(nil, a.Status, a.Header, a.Body, p.t.clock.Now()), err)
	default:
		e = attempt.Broken(ctx, err, retry.Final)
	}
	if e.Usage = a.Usage; a.Usage != (Usage{}) {
		e.Generated, e.Unsent = true, false
	}
	if e.Throttles() && w.gaveWay.Load() { // only a reservation can report it
		p.Reservation, _, _ = p.t.limiter.Force(p.Request)
	}
	if a.Header != nil {
		p.read(&e, a.Header, p.t.clock.Now())
	}
	return e
}
