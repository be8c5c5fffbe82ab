package llmthrottle

import (
	"context"
	"slices"
	"sync"

	"github.com/llmthrottle/llmthrottle/observe"
	"github.com/llmthrottle/llmthrottle/queue"
)

// A Class is a kind of work with its own queue and budget. [Config.Classes] can
// add more.
type Class = queue.Class

// The standard classes, in the order in which they are served.
const (
	// Interactive calls have someone waiting for them. They wait 30 seconds at most.
	Interactive = queue.Interactive
	// Standard is the class of a call that names none.
	Standard = queue.Standard
	// Batch calls leave headroom for the others, and wait out a daily limit.
	Batch = queue.Batch
)

// tags are all that a context says about its calls, so that one look-up finds them.
type tags struct {
	class      Class
	tenant     string
	noFallback bool
	safe       bool
	observers  []func(observe.Event)
	admittedBy *Throttle // in an attempt of Middleware or DoRequest
	within     *wrapper  // in an attempt of Do
}

type tagsKey struct{}

func tagsOf(ctx context.Context) tags {
	if t, ok := ctx.Value(tagsKey{}).(*tags); ok {
		return *t
	}
	return tags{}
}

func tag(ctx context.Context, change func(*tags)) context.Context {
	t := tagsOf(ctx)
	change(&t)
	return context.WithValue(ctx, tagsKey{}, &t)
}

// WithClass puts the calls made with the returned context in a class.
func WithClass(ctx context.Context, class Class) context.Context {
	return tag(ctx, func(t *tags) { t.class = class })
}

// WithTenant says whom calls are made for. Tenants that wait in the same class get
// equal shares of the quota.
func WithTenant(ctx context.Context, tenant string) context.Context {
	return tag(ctx, func(t *tags) { t.tenant = tenant })
}

// WithoutFallback keeps calls on the model that they name, whatever the config allows.
func WithoutFallback(ctx context.Context) context.Context {
	return tag(ctx, func(t *tags) { t.noFallback = true })
}

// SafeToRepeat lets calls be sent again when it is not known whether the first
// attempt ran. Without it, only requests that use no stored state and no tools of
// the provider's are; the rest end with [ErrOutcomeUnknown].
func SafeToRepeat(ctx context.Context) context.Context {
	return tag(ctx, func(t *tags) { t.safe = true })
}

// WithObserver adds a function that is told of the events of calls made with the
// returned context, on the terms of [WithHook]. The events of one call come in
// order and never overlap. The last, [observe.Settled], comes before the call
// returns, or for a stream, when the stream ends.
func WithObserver(ctx context.Context, f func(observe.Event)) context.Context {
	return tag(ctx, func(t *tags) { t.observers = append(slices.Clip(t.observers), f) })
}

// Track returns a context for a call, and a function that returns the call's record
// so far: how long it queued, its attempts, the model that served it and its tokens.
// If several calls use the context, the record is of the one that changed last.
func Track(ctx context.Context) (context.Context, func() observe.Record) {
	var mu sync.Mutex
	var latest observe.Record
	ctx = WithObserver(ctx, func(e observe.Event) {
		mu.Lock()
		defer mu.Unlock()
		latest = e.Record
	})
	return ctx, func() observe.Record {
		mu.Lock()
		defer mu.Unlock()
		return latest
	}
}
