package relay

import (
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A DefaultTransport is a copy of [http.DefaultTransport], with settings that suit
// many long calls to one host.
type DefaultTransport struct {
	once   sync.Once
	next   http.RoundTripper
	own    atomic.Pointer[http.Transport] // nil if the program has put its own in place
	closed atomic.Bool
}

// Open makes the copy, the first time. It cannot wait for a request, since a program
// may by then have made the throttle its default.
func (d *DefaultTransport) Open() http.RoundTripper {
	d.once.Do(func() {
		d.next = http.DefaultTransport
		if std, ok := d.next.(*http.Transport); ok {
			own := std.Clone()
			own.MaxIdleConnsPerHost = max(own.MaxIdleConnsPerHost, 100)
			if c := own.TLSClientConfig; c != nil && slices.Contains(c.NextProtos, "h2") {
				own.ForceAttemptHTTP2 = true // or the copy would offer it, and then not speak it
			}
			if own.ResponseHeaderTimeout == 0 {
				// An SDK that is given a client drops its own such timeout.
				own.ResponseHeaderTimeout = time.Hour + time.Minute // just over Anthropic's own
			}
			d.next = own
			d.own.Store(own)
		}
	})
	return d
}

// RoundTrip implements [http.RoundTripper].
func (d *DefaultTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := d.next.RoundTrip(req)
	if err == nil && resp.ProtoMajor == 2 {
		resp.Body = &lastUse{resp.Body, d}
	}
	return resp, err
}

// CloseIdleConnections closes those of the copy, which nothing else uses.
func (d *DefaultTransport) CloseIdleConnections() {
	if own := d.own.Load(); own != nil {
		own.CloseIdleConnections()
	}
}

// Close closes the idle connections, and the others as they become idle.
func (d *DefaultTransport) Close() {
	d.closed.Store(true)
	d.CloseIdleConnections()
}

// A lastUse is an HTTP/2 body, whose connection net/http would keep for later even
// after CloseIdleConnections.
type lastUse struct {
	io.ReadCloser
	of *DefaultTransport
}

func (b *lastUse) Close() error {
	err := b.ReadCloser.Close()
	if b.of.closed.Load() {
		b.of.CloseIdleConnections()
	}
	return err
}
