package llmthrottle

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/llmthrottle/llmthrottle/internal/attempt"
	"github.com/llmthrottle/llmthrottle/internal/relay"
	"github.com/llmthrottle/llmthrottle/observe"
	"github.com/llmthrottle/llmthrottle/retry"
)

// The headers that a throttle adds to responses, besides "X-Should-Retry: false".
const (
	// FallbackHeader names the model that answered, if the call fell back to it.
	FallbackHeader = "Llmthrottle-Fallback"
	// VerdictHeader says what a provider's error means, as the name of a
	// [retry.Kind]: "throttle", "exhausted", "too_large" and so on.
	VerdictHeader = "Llmthrottle-Verdict"
)

// Client returns an HTTP client that sends through t.Transport(nil). It has no
// Timeout, which would count the time that a call waits: use the context's deadline.
func (t *Throttle) Client() *http.Client { return &http.Client{Transport: t.Transport(nil)} }

// Transport returns a transport that throttles model calls and sends them through
// base. A nil base means a copy of [http.DefaultTransport], made the first time that
// one is given. Other requests pass straight through. Bodies are unchanged in both
// directions, unless a call falls back, and no stream is delayed.
//
// When retries cannot help or are used up, the caller gets the provider's last
// response, marked so that the SDK does not retry it again. An SDK that would
// ignore the mark gets a [*RetryError], and so does any known SDK when the response
// means [ErrExhausted] or [ErrTooLarge].
//
// A request with an AWS signature is never edited, and waits four minutes at most.
func (t *Throttle) Transport(base http.RoundTripper) http.RoundTripper {
	if base == nil {
		base = t.base.Open()
	}
	return &transport{t, base}
}

type transport struct {
	t    *Throttle
	base http.RoundTripper
}

func (rt *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	t, s, tags := rt.t, rt.t.settings.Load(), tagsOf(req.Context())
	route, ok := t.recognize(s, &tags, req)
	if !ok {
		return rt.base.RoundTrip(req)
	}
	p := &roundTrip{base: rt.base}
	p.t, p.settings, p.party = t, s, p
	switch stray, err := p.open(req, &route, &tags); {
	case err != nil:
		return relay.Fail(req, err)
	case stray != nil:
		return rt.base.RoundTrip(stray)
	}
	a := p.run(req.Context())
	resp := p.response
	switch {
	case a.Next == attempt.Listen:
		p.stream.Listen(p, !p.Passive && resp.ContentLength <= 0)
	case a.Err != nil:
		return p.fail(a.Err)
	}
	return resp, nil
}

// CloseIdleConnections is for [http.Client.CloseIdleConnections].
func (rt *transport) CloseIdleConnections() {
	(&http.Client{Transport: rt.base}).CloseIdleConnections()
}

// A roundTrip is a call made through a transport.
type roundTrip struct {
	exchange
	base http.RoundTripper
}

// Send implements [attempt.Party].
func (p *roundTrip) Send(ctx context.Context) attempt.Event {
	req, _, err := p.outgoing(ctx)
	if err != nil {
		return attempt.Event{Kind: attempt.Failed, Err: err, Unsent: true}
	}
	resp, err := p.base.RoundTrip(req)
	if err == nil && resp == nil {
		err = errors.New("llmthrottle: the base transport returned no response and no error")
	}
	if err != nil {
		return attempt.Broken(ctx, err, retry.Unknown)
	}
	return p.receive(ctx, resp)
}

// fail returns the result of a round trip whose call has ended with err.
func (p *roundTrip) fail(err error) (*http.Response, error) {
	cutOff := p.event.Kind == attempt.Interrupted && !p.event.Unsent
	if !p.Safe && !p.Passive && (cutOff || errors.Is(err, ErrOutcomeUnknown)) {
		p.t.doubts.Add(p.request, p.body, p.t.clock.Now())
	}
	resp := p.response
	answer, answered := errors.AsType[*ProviderError](err)
	switch {
	case resp != nil && (p.Passive || p.event.Delivered):
		return resp, nil
	case p.Passive && p.Attempts > 0: // as if there were no throttle
		return nil, err
	case resp == nil || !answered || errors.Is(err, ErrClosed) || p.record.Outcome == observe.OutcomeCancelled:
		if p.discard(); p.what.Signed && len(p.entry.Fallback) > 0 && errors.Is(err, ErrBusy) {
			err = fmt.Errorf("%w (a signed request cannot fall back: throttle it above the signer, with contrib/aws or Throttle.Middleware)", err)
		}
		return relay.Fail(p.request, err)
	}
	resp.Header.Set(VerdictHeader, answer.Verdict.Kind.String())
	return relay.Answer(p.request, resp, answer.Verdict.Kind, err)
}
