package llmthrottle

import (
	"context"
	"net/http"

	"github.com/llmthrottle/llmthrottle/internal/attempt"
	"github.com/llmthrottle/llmthrottle/internal/relay"
	"github.com/llmthrottle/llmthrottle/retry"
)

// Middleware is [Throttle.Transport] in the form that option.WithMiddleware takes in
// openai-go and anthropic-sdk-go. List it before an option that signs requests or adds
// a token that expires: each attempt then gets its credentials after it has waited.
func (t *Throttle) Middleware(req *http.Request, next func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	return relay.Undisguised(t.Transport(beneath{t, next}).RoundTrip(req))
}

// beneath is the rest of a middleware chain, as a transport.
type beneath struct {
	t    *Throttle
	next func(*http.Request) (*http.Response, error)
}

func (b beneath) RoundTrip(req *http.Request) (*http.Response, error) {
	return b.next(req.Clone(b.t.admitted(req.Context()))) // middleware edits its request
}

// admitted returns a context whose requests t will not admit again.
func (t *Throttle) admitted(ctx context.Context) context.Context {
	return tag(ctx, func(tags *tags) { tags.admittedBy = t })
}

// DoRequest is [Throttle.Middleware] for an SDK whose middleware gets each response
// already decoded, as the AWS SDK's does. Above the signer, a call can wait for any
// length of time, and can fall back.
//
// It reads and closes the body of req, which need only have the URL and headers
// that show where the call is going. For each attempt it calls send with a copy
// that send may change; the body of a model call is an [io.Seeker], unless it is
// empty. Send must pass the raw response to watch before anything reads its body,
// and before it returns. Watch replaces the body: if the reply is a stream, the call
// lasts until that body ends, perhaps long after DoRequest returns.
//
// The result is what send last returned, except that when the call is refused or
// given up, the error is the throttle's. It wraps the last one of send's, and has
// a RetryableError method that reports false. A request that send passes to a
// transport of t, with its context, is not admitted twice.
func DoRequest[T any](t *Throttle, req *http.Request, send func(req *http.Request, watch func(*http.Response)) (T, error)) (T, error) {
	s, tags := t.settings.Load(), tagsOf(req.Context())
	route, ok := t.recognize(s, &tags, req)
	if !ok {
		return send(req, func(*http.Response) {})
	}
	p := &intercepted[T]{send: send}
	p.t, p.settings, p.party = t, s, p
	switch stray, err := p.open(req, &route, &tags); {
	case err != nil:
		return p.result, relay.Final(err)
	case stray != nil:
		return send(stray, func(*http.Response) {})
	}
	a := p.run(req.Context())
	_, gaveUp := a.Err.(*RetryError) //nolint:errorlint // only the policy's own, not one that send has wrapped
	switch {
	case a.Next == attempt.Listen:
		stream := p.stream
		if stream.Listen(p, false); p.err != nil {
			stream.Close()
			if !p.Passive {
				return p.result, relay.Final(p.err)
			}
		}
	case gaveUp || p.event.Kind == attempt.Refused || p.event.Unsent:
		return p.result, a.Err
	}
	return p.result, p.err
}

// An intercepted is a call made through [DoRequest].
type intercepted[T any] struct {
	exchange
	send   func(*http.Request, func(*http.Response)) (T, error)
	result T
	err    error
}

// Send implements [attempt.Party].
func (p *intercepted[T]) Send(ctx context.Context) (e attempt.Event) {
	req, body, err := p.outgoing(p.t.admitted(ctx))
	if err != nil {
		return attempt.Event{Kind: attempt.Failed, Err: err, Unsent: true}
	}
	if req = req.Clone(req.Context()); len(body) > 0 {
		req.Body = relay.Seekable(body)
	}
	p.result, p.err = p.send(req, func(resp *http.Response) { e = p.receive(ctx, resp) })
	switch {
	case p.response == nil && p.err != nil:
		return attempt.Broken(ctx, p.err, retry.Final)
	case p.response == nil:
		return attempt.Event{Kind: attempt.Completed, Unmetered: true}
	case p.err != nil && e.Err != nil:
		e.Err = p.err
	}
	return e
}
