// Package relay is the HTTP plumbing between an SDK and a provider: bodies that are
// read without being changed, streams that end exactly once, and failures in the
// form that each SDK takes as final.
package relay

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/llmthrottle/llmthrottle/limiter"
)

const maxRequestBody = 1 << 30

// ReadBody reads and closes the body of a request, which may be 1 GiB long. It never
// uses GetBody, whose copies share one reader under some SDKs.
func ReadBody(req *http.Request) (body []byte, err error) {
	if req.Body == nil {
		return nil, nil
	}
	source, inMemory := req.Body.(io.WriterTo)
	if ctx := req.Context(); inMemory || ctx.Done() == nil {
		defer req.Body.Close()
	} else { // only closing it ends a read that has stalled
		stop := context.AfterFunc(ctx, func() { req.Body.Close() })
		defer func() {
			if stop() {
				req.Body.Close()
			} else {
				body, err = nil, ctx.Err()
			}
		}()
	}
	switch {
	case req.ContentLength > maxRequestBody:
		err = limiter.ErrTooLarge
	case inMemory:
		var s sink
		_, err = source.WriteTo(&s)
		body = s
	default:
		body, err = readUpTo(req.Body, req.ContentLength, maxRequestBody+1)
	}
	switch {
	case errors.Is(err, limiter.ErrTooLarge) || len(body) > maxRequestBody:
		return nil, &limiter.Refusal{Cause: limiter.ErrTooLarge, Key: req.URL.Host, Limit: "body (1 GiB)"}
	case !Clean(err):
		return nil, fmt.Errorf("llmthrottle: reading the request's body: %w", err)
	case int64(len(body)) < req.ContentLength:
		return nil, fmt.Errorf("llmthrottle: the request has a ContentLength of %d, but a body of %d bytes", req.ContentLength, len(body))
	}
	return body, nil
}

// A sink collects a request's body. Unlike a buffer that is read into, it does not
// clear memory that it is about to fill, which is a tenth of the cost of a large call.
type sink []byte

func (s *sink) Write(p []byte) (int, error)       { return add(s, p) }
func (s *sink) WriteString(p string) (int, error) { return add(s, p) }

func add[T []byte | string](s *sink, p T) (int, error) {
	if len(*s)+len(p) > maxRequestBody {
		return 0, limiter.ErrTooLarge
	}
	*s = append(*s, p...)
	return len(p), nil
}

// SetBody gives a request a body that can be sent any number of times.
func SetBody(req *http.Request, body []byte) {
	req.Body, req.ContentLength, req.GetBody = http.NoBody, int64(len(body)), nil
	if len(body) > 0 {
		req.Body = io.NopCloser(bytes.NewReader(body))
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	}
}

// Seekable returns a body that a signer can hash and rewind without copying it.
// [SetBody] gives none, since net/http sends an unknown type apart from its headers.
func Seekable(body []byte) io.ReadSeekCloser { return seekable{bytes.NewReader(body)} }

type seekable struct{ *bytes.Reader }

func (seekable) Close() error { return nil }

// Peek reads up to limit bytes of a response's body, and puts them back. If it has
// met an error, which may be [io.EOF], it has also closed the real body.
func Peek(resp *http.Response, limit int) ([]byte, error) {
	head, err := readUpTo(resp.Body, resp.ContentLength, limit)
	r := &replay{head: head, rest: resp.Body, err: err}
	if resp.Body = r; err != nil {
		r.rest.Close()
	}
	return head, err
}

// Clean reports whether a read that gave err has met no fault. An error that only
// wraps [io.EOF] is one: the connection ended before the body did.
func Clean(err error) bool { return err == nil || err == io.EOF } //nolint:errorlint // as above

// Failing returns a body whose every read fails with err.
func Failing(err error) io.ReadCloser { return &replay{err: err} }

// readUpTo reads r until it has limit bytes or an error, which may be [io.EOF]. If
// size is the right length, it allocates once.
func readUpTo(r io.Reader, size int64, limit int) (b []byte, err error) {
	const trusted = 64 << 20 // a stated size costs no more than this until the bytes come
	b = make([]byte, 0, min(cmp.Or(max(size, 0), 1023), trusted, int64(limit))+1)
	for err == nil && len(b) < limit {
		if len(b) == cap(b) {
			b = append(b, 0)[:len(b)]
		}
		var n int
		n, err = r.Read(b[len(b):min(cap(b), limit)])
		b = b[:len(b)+n]
	}
	return b, err
}

// A replay is a body of which the head has already been read. After that it gives
// err, or if that is nil, the rest.
type replay struct {
	head []byte
	err  error
	rest io.ReadCloser
}

func (r *replay) Read(p []byte) (int, error) {
	switch {
	case len(r.head) > 0:
		n := copy(p, r.head)
		r.head = r.head[n:]
		return n, nil
	case r.err != nil:
		return 0, r.err
	}
	return r.rest.Read(p)
}

func (r *replay) Close() error {
	if r.err != nil {
		return nil
	}
	return r.rest.Close()
}
