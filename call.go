package llmthrottle

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/llmthrottle/llmthrottle/internal/attempt"
	"github.com/llmthrottle/llmthrottle/internal/relay"
	"github.com/llmthrottle/llmthrottle/internal/stats"
	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/observe"
	"github.com/llmthrottle/llmthrottle/providers"
)

// A call is what every way in shares: where the call is going, and its account. One
// goroutine at a time has it: the caller's, and then whichever ends its stream.
type call struct {
	attempt.Call
	event attempt.Event // the latest
	room  *readingsRoom // for its readings, until the limiter has had them

	t        *Throttle
	settings *settings
	party    party

	entry      *providers.Entry
	fallbacks  []*providers.Entry // that have yet to be tried
	noFallback bool

	observers []func(observe.Event)
	series    *stats.Series
	record    observe.Record
	tries     int       // attempts on the current model
	sent      time.Time // when the running attempt was admitted, or zero
	accepted  bool      // the provider has taken that attempt
	started   bool      // its stream has reached its first token
}

// A party is one way in. It embeds a call, and adds Send and match.
type party interface {
	attempt.Party
	// match returns where the call goes under s. It changes nothing.
	match(s *settings) target
}

// A target is the model that a call names, and whose quota that spends.
type target struct {
	key           string
	entry         *providers.Entry
	model, region string
	fallbacks     []*providers.Entry
}

// begin starts the account of a call whose Request has its estimate. The call must
// then be run until it finishes.
func (c *call) begin(ctx context.Context, tags *tags, operation string) {
	t, to := c.t, c.party.match(c.settings)
	class, known := c.settings.classes[cmp.Or(tags.class, Standard)]
	c.SetClass(&class)
	c.observers, c.noFallback, c.Safe = tags.observers, tags.noFallback, c.Safe || tags.safe
	c.Deadline, c.Request.Tenant, c.Request.Queued = attempt.Deadline(ctx, t.clock), tags.tenant, c.queued
	c.record.ID, c.record.Tenant, c.record.Requested = t.calls.Add(1), tags.tenant, to.model
	tags.within.giveWay(t, &to)
	c.aim(&to)
	c.count(&to, operation, cmp.Or(class.Class, observe.Other))

	var err error
	switch {
	case !t.enter():
		err = &Refusal{Cause: ErrClosed, Key: to.key}
	case !known:
		err = relay.Final(fmt.Errorf("llmthrottle: there is no class %q; add it to the config's classes", tags.class))
	default:
		return
	}
	c.event = attempt.Event{Kind: attempt.Refused, Err: err}
}

// run gives the driver the latest event, and follows it as far as it goes.
func (c *call) run(ctx context.Context) attempt.Action {
	return c.t.driver.Run(ctx, &c.Call, c.party, &c.event)
}

// A readingsRoom fits what the headers of most responses say. Reusing one saves a
// twentieth of the cost of a small call.
type readingsRoom [6]limiter.Reading

var readingsRooms = sync.Pool{New: func() any { return new(readingsRoom) }}

// read adds to e what the headers of its response say about the limits.
func (c *call) read(e *attempt.Event, h http.Header, now time.Time) {
	c.room = readingsRooms.Get().(*readingsRoom)
	e.Readings = c.entry.Readings(append(c.room[:0], e.Readings...), h, now)
}

// aim points the call's next attempt at a target.
func (c *call) aim(to *target) {
	if to.key != c.Request.Key {
		c.Request.Place = 0 // it was a place in another queue
	}
	c.Retry, c.Passive = &c.settings.Retry, c.settings.ObserveOnly
	c.entry, c.Request.Key, c.Request.Quota, c.record.Key = to.entry, to.key, &to.entry.Limits, to.key
	c.allow(to.fallbacks)
}

// allow sets the entries that the call may still fall back to.
func (c *call) allow(fallbacks []*providers.Entry) {
	if c.noFallback || c.Passive {
		fallbacks = nil
	}
	c.fallbacks, c.Fallbacks = fallbacks, len(fallbacks)
}

func (c *call) forbidFallback() {
	c.noFallback = true
	c.allow(nil)
}

// count moves the call's account to the series of a target.
func (c *call) count(to *target, operation string, class Class) {
	labels, q, learnedKey := labelsOf(to.entry, to.region, to.model), &to.entry.Quota, ""
	labels.Operation, labels.Class = operation, class
	if to.entry.Key == "" {
		learnedKey = to.key
	}
	configured := learnedKey == "" && (q.Model == to.model || slices.Contains(q.Models, to.model))
	c.series, c.tries = c.t.table.Find(&labels, configured, learnedKey), 0
	c.series.Begin()
	c.record.Served, c.record.Labels = to.model, c.series.Labels()
}

// Reroute implements [attempt.Party].
func (c *call) Reroute(why error) {
	from, was, e := c.record.Served, c.record.Labels, c.fallbacks[0]
	to := target{key: e.Key, entry: e, model: e.Model(), region: was.Region, fallbacks: c.fallbacks[1:]}
	c.series.FallBack()
	c.aim(&to)
	c.count(&to, was.Operation, was.Class)
	if c.observed() {
		c.emit(&observe.Event{Kind: observe.FellBack, Time: c.t.clock.Now(), From: from, Err: why})
	}
}

func (c *call) fellBack() bool { return c.record.Served != c.record.Requested }

// fallbacks returns the entries that may serve a call in e's place, in the order to
// try them: those that e lists, and then those that they list.
func fallbacks(e *providers.Entry, serves func(*providers.Entry) bool) []*providers.Entry {
	all := slices.Clone(e.Fallback)
	for i := 0; i < len(all); i++ {
		for _, next := range all[i].Fallback {
			if !slices.Contains(all, next) {
				all = append(all, next)
			}
		}
	}
	return slices.DeleteFunc(all, func(e *providers.Entry) bool { return !serves(e) })
}
