package relay

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/retry"
)

// An sdk is a family of clients. Each has to be given a failure in its own way, or
// it would retry on top of the throttle.
type sdk uint8

const (
	unknown sdk = iota
	// stainless (OpenAI, Anthropic) retries every error of a transport. It obeys
	// X-Should-Retry, and takes an error in a response's body: see [carrying].
	stainless
	// stubborn (AWS, Gemini's Interactions) retries by status, whatever the headers
	// say. It takes an error whose RetryableError is false as final.
	stubborn
	// genai does not retry unless it is asked to.
	genai
)

// sdkOf tells the Go SDKs by their headers. A client in another language is behind
// a proxy, which no error can cross.
func sdkOf(req *http.Request) sdk {
	h := req.Header
	lang, agent := h.Get("X-Stainless-Lang"), h.Get("User-Agent")
	google := slices.ContainsFunc(h["X-Goog-Api-Client"], func(v string) bool { return strings.Contains(v, "gl-go/") })
	switch {
	case lang == "go", lang == "" && h["X-Stainless-Retry-Count"] != nil:
		return stainless
	case strings.HasPrefix(agent, "aws-sdk-go"), agent == "" && h["Amz-Sdk-Request"] != nil,
		google && strings.HasSuffix(req.URL.Path, "/interactions"):
		return stubborn
	case google:
		return genai
	}
	return unknown
}

// Answer returns the result of a round trip that has been given up with err, after
// the provider's answer resp, which is of the given kind. That is resp itself,
// unless the request's SDK would retry it or err says more.
func Answer(req *http.Request, resp *http.Response, kind retry.Kind, err error) (*http.Response, error) {
	resp.Header.Set("X-Should-Retry", "false")
	hopeless := errors.Is(err, limiter.ErrExhausted) || errors.Is(err, limiter.ErrTooLarge)
	switch from := sdkOf(req); {
	case from == stainless && hopeless:
		resp.Body.Close()
		return carrying(req, resp, err), nil
	case from != unknown && hopeless, from == stubborn && kind != retry.Final && resp.StatusCode >= http.StatusBadRequest:
		resp.Body.Close()
		return nil, Final(err)
	}
	return resp, nil
}

// Fail returns the result of a round trip that has ended with err and no answer, in
// the form that the request's SDK takes as final.
func Fail(req *http.Request, err error) (*http.Response, error) {
	switch {
	case req.Context().Err() != nil:
		return nil, err
	case sdkOf(req) != stainless:
		return nil, Final(err)
	}
	status, h := http.StatusBadGateway, http.Header{"X-Should-Retry": {"false"}}
	if r, ok := errors.AsType[*limiter.Refusal](err); ok {
		if status = http.StatusTooManyRequests; r.RetryAfter > 0 {
			h.Set("Retry-After", strconv.Itoa(int(math.Ceil(r.RetryAfter.Seconds()))))
		}
	}
	resp := &http.Response{Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: h, ContentLength: -1, Request: req}
	setStatus(resp, status)
	return carrying(req, resp, err), nil
}

// carrying returns resp, made to bring err through a stainless SDK.
//
// Anthropic's drops an error from reading the body of a 4xx or 5xx. So it gets a status
// that is not a success, and that no client follows.
func carrying(req *http.Request, resp *http.Response, err error) *http.Response {
	resp.Body = Failing(err)
	if strings.HasPrefix(req.Header.Get("User-Agent"), "Anthropic/") || req.Header["Anthropic-Version"] != nil {
		resp.Body = &disguised{resp.Body, resp.StatusCode, err}
		setStatus(resp, http.StatusMultipleChoices)
	}
	return resp
}

// A disguised is the body of a response whose true status would lose its error.
type disguised struct {
	io.ReadCloser
	status int
	err    error
}

// Undisguised returns the result of a round trip as middleware should, which unlike a
// transport can return both an error and the response that says not to retry.
func Undisguised(resp *http.Response, err error) (*http.Response, error) {
	if err == nil {
		if d, ok := resp.Body.(*disguised); ok {
			setStatus(resp, d.status)
			return resp, d.err
		}
	}
	return resp, err
}

func setStatus(resp *http.Response, status int) {
	resp.StatusCode, resp.Status = status, fmt.Sprintf("%d %s", status, http.StatusText(status))
}

// Final returns err, made to tell the AWS SDK and [retry.Do] not to try again.
func Final(err error) error {
	if e, ok := err.(interface{ RetryableError() bool }); ok && !e.RetryableError() {
		return err
	}
	return final{err}
}

type final struct{ error }

func (e final) Unwrap() error      { return e.error }
func (final) RetryableError() bool { return false }
