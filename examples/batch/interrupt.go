package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/observe"
)

// untilInterrupt returns a context that ends at the first signal. A second one kills.
func untilInterrupt() context.Context {
	ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		restore()
		fmt.Fprintln(os.Stderr, "\nWaiting for the calls in flight. Interrupt again to give them up.")
	})
	return ctx
}

// whileWaiting returns a context for one call, which the end of ctx cancels only while
// the call waits in the throttle. One that is in flight is paid for, so it runs on.
func whileWaiting(ctx context.Context) (_ context.Context, release func()) {
	call, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var mu sync.Mutex
	var waiting bool
	check := func() {
		if waiting && ctx.Err() != nil {
			cancel()
		}
	}
	stop := context.AfterFunc(ctx, func() {
		mu.Lock()
		defer mu.Unlock()
		check()
	})
	call = llmthrottle.WithObserver(call, func(e observe.Event) {
		mu.Lock()
		defer mu.Unlock()
		waiting = waiting || e.Kind == observe.Queued || e.Kind == observe.Retried
		check()
		waiting = waiting && e.Kind != observe.Admitted
	})
	return call, func() { stop(); cancel() }
}
