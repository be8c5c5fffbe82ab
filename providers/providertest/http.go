package providertest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"

	"github.com/llmthrottle/llmthrottle/clock"
)

// Client returns a client that sends every request, whatever its host, to p.
func (p *Provider) Client() *http.Client { return &http.Client{Transport: p} }

// RoundTrip answers req in memory, whatever its host. Ending the request's
// context or closing the body hangs up. A caller that waits for a response or
// for more of a body counts towards [clock.Fake.BlockUntil].
func (p *Provider) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		defer req.Body.Close()
		var err error
		if body, err = io.ReadAll(req.Body); err != nil {
			return nil, fmt.Errorf("providertest: reading the request: %w", err)
		}
	}
	ctx := req.Context()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	call, answer := p.read(req, body)
	if answer != nil {
		p.lock()
		p.stats.Other++
		p.mu.Unlock()
		return newResponse(req, answer.status, http.Header{"Content-Type": {"application/json"}}, io.NopCloser(strings.NewReader(answer.body))), nil
	}
	c := p.connect(ctx, call)
	if err := c.await(func() bool { return c.headed || c.end != nil }); err != nil {
		c.cancel()
		return nil, err
	}
	defer c.mu.Unlock()
	if !c.headed {
		return nil, c.end
	}
	return newResponse(req, c.response.Status, c.header(), c), nil
}

func newResponse(req *http.Request, status int, h http.Header, body io.ReadCloser) *http.Response {
	return &http.Response{
		Status: fmt.Sprintf("%d %s", status, http.StatusText(status)), StatusCode: status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: h, Body: body, ContentLength: -1, Request: req,
	}
}

// ServeHTTP answers as [Provider.RoundTrip] does, flushing as it goes. A fault
// that breaks the connection aborts the handler.
func (p *Provider) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	resp, err := p.RoundTrip(req)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer resp.Body.Close()
	maps.Copy(w.Header(), resp.Header)
	w.WriteHeader(resp.StatusCode)
	if _, err := io.Copy(flusher{w}, resp.Body); err != nil {
		panic(http.ErrAbortHandler)
	}
}

type flusher struct{ w http.ResponseWriter }

func (f flusher) Write(b []byte) (int, error) {
	if flushable, ok := f.w.(http.Flusher); ok {
		defer flushable.Flush()
	}
	return f.w.Write(b)
}

// A conn is a response's body. The flight's callbacks fill it, never blocking,
// and the caller reads it.
type conn struct {
	ctx     context.Context
	unwatch func() bool

	mu sync.Mutex
	reply
	headed  bool
	end     error         // what Read returns once out is empty; nil while more may come
	changed chan struct{} // if not nil, closed when any of the above changes
}

func (p *Provider) connect(ctx context.Context, r request) *conn {
	f := p.newFlight(r)
	c := &conn{ctx: ctx, flight: f}
	f.head, f.done = c.onHead, c.onDone
	if f.Stream {
		f.progress = c.onProgress
	}
	c.mu.Lock()
	c.unwatch = context.AfterFunc(ctx, f.cancel)
	c.mu.Unlock()
	f.launch()
	return c
}

// update changes the conn, unless it has ended, and wakes its reader.
func (c *conn) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.end == nil {
		change()
	}
	if c.end != nil {
		c.unwatch()
	}
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// await waits until ready. Unless it fails, it returns with the mutex held.
func (c *conn) await(ready func() bool) error {
	for c.mu.Lock(); !ready(); c.mu.Lock() {
		if c.changed == nil {
			c.changed = make(chan struct{})
		}
		changed := c.changed
		c.mu.Unlock()
		if err := clock.Await(c.ctx, c.p.cfg.Clock, changed); err != nil {
			return err
		}
	}
	return nil
}

func (c *conn) onHead(r Response) {
	c.update(func() {
		c.headed = true
		if r.Status != http.StatusOK {
			c.out.Write(r.Body())
			c.end = io.EOF
		} else if c.Stream {
			c.format.open(&c.reply)
		}
	})
}

func (c *conn) onProgress(u Usage) { c.update(func() { c.stream(u) }) }

func (c *conn) onDone(res Result) {
	c.update(func() {
		c.end, c.used = cmp.Or(res.Err, io.EOF), res.Usage
		if !c.headed {
			return
		}
		if !c.Stream {
			body := c.format.plain(&c.reply)
			if res.Err != nil {
				body = body[:len(body)/2]
			}
			c.out.WriteString(body)
			return
		}
		c.stream(res.Usage)
		if res.StreamError != nil {
			c.format.fail(&c.reply)
		} else if res.Err == nil {
			c.format.close(&c.reply)
		}
	})
}

func (c *conn) Read(b []byte) (int, error) {
	if err := c.await(func() bool { return c.out.Len() > 0 || c.end != nil }); err != nil {
		return 0, err
	}
	defer c.mu.Unlock()
	if c.out.Len() == 0 {
		return 0, c.end
	}
	return c.out.Read(b)
}

func (c *conn) Close() error {
	c.cancel()
	c.update(func() { c.end = http.ErrBodyReadAfterClose })
	return nil
}
