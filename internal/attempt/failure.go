package attempt

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"syscall"

	"github.com/llmthrottle/llmthrottle/providers"
	"github.com/llmthrottle/llmthrottle/retry"
)

// Rejected returns the event of an attempt that the provider has answered with f.
// Add the readings from the response's headers to it.
func Rejected(f providers.Failure, err error) Event {
	return Event{Kind: Failed, Err: err, Verdict: f.Verdict, Throttle: f.Throttle, Readings: f.Readings, Generated: f.MayHaveRun}
}

// Broken returns the event of an attempt that ended in err, with no answer from the
// provider. An error that says nothing of itself is taken to be of the given kind,
// and the attempt keeps its charge.
func Broken(ctx context.Context, err error, otherwise retry.Kind) Event {
	e := Event{Kind: Failed, Err: err}
	verdict, marked := retry.VerdictOf(err)
	op, _ := errors.AsType[*net.OpError](err)
	dns, _ := errors.AsType[*net.DNSError](err)
	switch {
	case marked:
		e.Verdict = verdict
	case is[*tls.CertificateVerificationError](err), is[tls.RecordHeaderError](err), dns != nil && dns.IsNotFound, malformed(err):
		e.Unsent = true // and no retry will mend the set-up
	case dns != nil, op != nil && (op.Op == "dial" || op.Op == "proxyconnect"), errors.Is(err, syscall.ECONNREFUSED),
		strings.HasSuffix(err.Error(), "TLS handshake timeout"): // net/http exports no type for it
		e.Unsent, e.Verdict.Kind = true, retry.Transient
	case loggedOut(err):
		if e.Unsent = true; otherwise == retry.Unknown {
			e.Verdict.Kind = retry.Transient
		}
	case ofNetwork(err), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		e.Verdict.Kind = retry.Unknown
	default:
		e.Verdict.Kind, e.Generated = otherwise, true
	}
	if ctx.Err() != nil && (!marked || errors.Is(err, ctx.Err())) {
		return Event{Kind: Interrupted, Err: err, Unsent: e.Unsent}
	}
	return e
}

// malformed reports whether net/http would not send a request, such as one with a
// newline in its key. It exports no type for that.
func malformed(err error) bool {
	text := err.Error()
	return strings.Contains(text, "net/http: invalid header") || strings.Contains(text, "net/http: invalid method") ||
		strings.Contains(text, "unsupported protocol scheme") || strings.Contains(text, "http: no Host in request URL")
}

// loggedOut reports whether a request went unsent because no credentials could be had
// for it: from x/oauth2, Google's auth library or the AWS SDK.
func loggedOut(err error) bool {
	if e, ok := errors.AsType[*url.Error](err); ok && e.Err != nil && loggedOut(e.Err) { // from a client beneath middleware
		return true
	}
	text := err.Error()
	return slices.ContainsFunc([]string{
		"oauth2: ", "oauth2/google: ", `auth: "`, "auth: cannot fetch token", "auth: token expired", "impersonate: ",
		"credentials: cannot fetch token", "credentials: status code", "get identity: ", "failed to refresh cached credentials",
	}, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// ofNetwork reports whether err is a [net.Error], and not just by being an Errno, as
// the error of any file is.
func ofNetwork(err error) bool {
	e, ok := errors.AsType[net.Error](err)
	errno, bare := e.(syscall.Errno)
	return ok && (!bare || errno == syscall.ECONNRESET)
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
