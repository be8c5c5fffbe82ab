package llmthrottle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/llmthrottle/llmthrottle/internal/attempt"
	"github.com/llmthrottle/llmthrottle/internal/relay"
	"github.com/llmthrottle/llmthrottle/providers"
	"github.com/llmthrottle/llmthrottle/retry"
)

const (
	// signatureLife is how long after signing a request may still be sent. AWS
	// allows five minutes, by its own clock and up to the request's arrival.
	signatureLife = 4 * time.Minute
	// readAhead is the most of a plain reply that is read before the caller gets it.
	// Until then, an error inside it or a break can still be retried.
	readAhead = 256 << 10
)

// An exchange is a call made over HTTP.
type exchange struct {
	call
	request *http.Request // the caller's, whose body has been read and closed
	body    []byte
	what    providers.Call
	catalog *providers.Catalog // that recognised it

	// Of the latest attempt, if the provider answered it:
	response *http.Response
	stream   *relay.Stream // its body, if that was still to come
}

// recognize returns the route of a request that t has to admit.
func (t *Throttle) recognize(s *settings, tags *tags, req *http.Request) (providers.Route, bool) {
	if tags.admittedBy == t {
		return providers.Route{}, false
	}
	route, ok := s.catalog.Recognize(req)
	if !ok {
		t.passedThrough.Add(1)
	}
	return route, ok
}

// open reads a request and begins its call. If it fails, no call has begun. Nor has
// one if the request turns out to run no model, and is returned to be passed through.
func (x *exchange) open(req *http.Request, route *providers.Route, tags *tags) (stray *http.Request, err error) {
	if x.body, err = relay.ReadBody(req); err != nil {
		return nil, err
	}
	x.request, x.what, x.catalog = req, route.Read(x.body), x.settings.catalog
	if x.strays() {
		x.t.passedThrough.Add(1)
		stray, _, err = x.outgoing(req.Context())
		return stray, err
	}
	if !x.what.Repeatable && x.t.doubts.Repeats(req, x.body, x.t.clock.Now()) {
		return nil, fmt.Errorf("%w (the SDK gave up on an attempt that may have run, and has sent it again)", ErrOutcomeUnknown)
	}
	if x.t.estimator != nil {
		e := x.t.estimator(x.what, x.body)
		x.what.Estimate, x.what.Needs.ContextLength = e, float64(e.Prompt()+e.MaxOutput)
	}
	x.Request.Estimate, x.Request.Bytes, x.Safe = x.what.Estimate, int64(len(x.body)), x.what.Repeatable
	x.begin(req.Context(), tags, operationOf(x.what.Format))
	if x.what.Signed {
		if end := signatureEnd(x.what.SignedAt, x.t.clock.Now()); x.Deadline.IsZero() || end.Before(x.Deadline) {
			x.Deadline = end
		}
	}
	return nil, nil
}

// strays reports whether the request is to some other service, which also has
// messages or responses. A model's API would want to know which model.
func (x *exchange) strays() bool {
	what := &x.what
	if what.Model != "" || what.Provider.Name != "generic" || what.Format != providers.AnthropicMessages && what.Format != providers.OpenAIResponses {
		return false
	}
	_, entry := x.catalog.Match(what)
	return entry.Key == ""
}

func (x *exchange) match(s *settings) target {
	what := &x.what
	if s.catalog != x.catalog { // each has its own providers, and may give the host to another
		what = new(x.what)
		if route, ok := s.catalog.Recognize(x.request); ok {
			what.Provider, what.Region = route.Provider, route.Region
		}
	}
	to := target{model: what.Model, region: what.Region}
	if to.key, to.entry = s.catalog.Match(what); len(to.entry.Fallback) == 0 || to.model == "" {
		return to
	}
	to.fallbacks = fallbacks(to.entry, func(e *providers.Entry) bool {
		moved := *what
		moved.Model = e.Model()
		_, spends := s.catalog.Match(&moved)
		return spends == e && e.Serves(what)
	})
	return to
}

// signatureEnd returns the last time to send a request that was signed at the given time.
func signatureEnd(signed, now time.Time) time.Time {
	// A date that cannot be right is from another clock, and the signing has just been done.
	if age := now.Sub(signed); age < 0 || age > 15*time.Minute {
		signed = now
	}
	return signed.Add(signatureLife)
}

// outgoing drops the last response, and returns the request for the next attempt. It
// shares its headers with the caller's, and already has the body.
func (x *exchange) outgoing(ctx context.Context) (req *http.Request, body []byte, err error) {
	x.discard()
	req, body = x.request.WithContext(ctx), x.body
	if x.fellBack() {
		req.URL, body, err = x.what.Rewrite(req.URL, body, x.record.Served)
	}
	relay.SetBody(req, body)
	return req, body, err
}

func (x *exchange) discard() {
	switch {
	case x.stream != nil:
		_ = x.stream.Release()
	case x.response != nil:
		x.response.Body.Close()
	}
	x.response, x.stream = nil, nil
}

// receive takes in the response to an attempt, and gives it a body with the same bytes.
func (x *exchange) receive(ctx context.Context, resp *http.Response) (e attempt.Event) {
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	if resp.Header == nil {
		resp.Header = http.Header{}
	}
	x.response, x.record.Status = resp, resp.StatusCode
	now := x.t.clock.Now()
	if resp.StatusCode < http.StatusMultipleChoices {
		e = x.receiveReply(ctx, resp, now)
	} else {
		head, _ := relay.Peek(resp, providers.MaxErrorBody) // the status is enough, if the body breaks
		e = x.rejected(x.entry.Classify(&x.what, resp.StatusCode, resp.Header, head, now), head)
	}
	x.read(&e, resp.Header, now)
	if x.fellBack() {
		resp.Header.Set(FallbackHeader, x.record.Served)
	}
	return e
}

func (x *exchange) receiveReply(ctx context.Context, resp *http.Response, now time.Time) attempt.Event {
	w, kind := x.entry.Watch(&x.what, resp.Header), resp.Header.Get("Content-Type")
	x.record.Streamed = x.what.Stream || strings.HasPrefix(kind, "text/event-stream")

	// A server that states a length has the whole body already.
	whole := resp.ContentLength > 0 || !x.record.Streamed && strings.HasPrefix(kind, "application/json")
	if whole && resp.ContentLength < readAhead {
		if head, err := relay.Peek(resp, readAhead); err != nil {
			_, _ = w.Write(head) // it never fails
			return x.ending(ctx, relay.Ending{Watcher: w, Err: err}, head, now)
		}
	}
	if !x.Safe && !x.Passive {
		resp.Header.Set("X-Should-Retry", "false") // an SDK may, if the body breaks
	}
	x.stream = relay.Watch(ctx, resp, w, x.Reservation, x.t.clock)
	return attempt.Event{Kind: attempt.Accepted}
}

// ending returns the event of a reply that has ended. Its body is given if it was kept.
func (x *exchange) ending(ctx context.Context, end relay.Ending, body []byte, now time.Time) (e attempt.Event) {
	w, err := end.Watcher, end.Err
	w.End()
	usage, metered := w.Usage()
	x.started = x.record.Streamed && w.Started()
	clean := relay.Clean(err)
	switch f, failed := w.Failure(now); {
	case failed:
		e = x.rejected(f, body)
		e.Generated = e.Generated || metered || w.Started()
	case w.Done():
		e = attempt.Event{Kind: attempt.Completed, Unmetered: !metered}
	case clean && (x.started || x.record.Streamed && metered): // it was cut short, but the caller sees what the provider sent
		e = attempt.Event{Kind: attempt.Failed, Err: io.ErrUnexpectedEOF, Verdict: retry.Verdict{Kind: retry.Unknown}, Delivered: true}
	case clean:
		e = attempt.Event{Kind: attempt.Completed, Unmetered: true}
	case ctx.Err() != nil || errors.Is(err, context.Canceled) || errors.Is(err, http.ErrBodyReadAfterClose) || errors.Is(err, ErrAbandoned):
		e = attempt.Event{Kind: attempt.Interrupted, Err: err}
	default:
		e = attempt.Event{Kind: attempt.Failed, Err: err, Verdict: retry.Verdict{Kind: retry.Unknown}}
	}
	e.Usage, x.record.Overflowed = usage, w.Overflowed()
	if x.started {
		x.record.FirstToken = cmp.Or(end.FirstToken, now).Sub(x.sent)
	}
	return e
}

// rejected returns the event of an attempt whose response has carried f.
func (x *exchange) rejected(f providers.Failure, body []byte) attempt.Event {
	return attempt.Rejected(f, &ProviderError{
		Status: x.response.StatusCode, Header: x.response.Header.Clone(), Body: body, Code: f.Code, Verdict: f.Verdict,
	})
}

// End implements [relay.Owner].
func (x *exchange) End(end relay.Ending) {
	ctx := x.request.Context()
	x.event = x.ending(ctx, end, nil, x.t.clock.Now())
	x.event.Delivered = true
	x.run(ctx)
}

// Repeat implements [relay.Owner].
func (x *exchange) Repeat(ctx context.Context, end relay.Ending) io.ReadCloser {
	first := x.response
	x.event = x.ending(ctx, end, nil, x.t.clock.Now())
	x.forbidFallback() // the caller has the headers, which name the model
	a := x.run(ctx)
	resp := x.response
	switch {
	case resp == first && !relay.Clean(end.Err):
		return relay.Failing(cmp.Or(a.Err, end.Err))
	case resp == first:
		return nil
	case a.Err != nil:
		x.discard()
		return relay.Failing(a.Err)
	case a.Next == attempt.Listen:
		x.stream.Listen(x, true)
	}
	if resp.Header.Get("Content-Encoding") != first.Header.Get("Content-Encoding") {
		resp.Body.Close()
		return relay.Failing(io.ErrUnexpectedEOF)
	}
	return resp.Body
}
