package providertest

import (
	"cmp"
	"net/http"
	"time"
)

// A Call describes a request to the Kind's usual API without being one.
type Call struct {
	Model       string // "": a model typical of the Kind
	PromptBytes int    // of text, the prefix included
	// PrefixBytes of the prompt can be cached. Calls with the same PrefixID and
	// PrefixBytes share it, once the first of them has begun to answer.
	PrefixBytes  int
	PrefixID     uint64
	PrefixCached bool // [Provider.Send] finds the prefix in the cache, whatever came before
	MaxOutput    int  // the cap that the request names; 0: none
	Output       int  // what the model would write if uncapped; 0: Config.OutputTokens
	Stream       bool
	IncludeUsage bool        // a chat stream asks for usage
	Header       http.Header // of the request; only those that steer spillover are read
}

// Usage counts tokens. The first four fields do not overlap.
type Usage struct {
	Input, CacheRead, CacheWrite, Output int
	Reasoning                            int // the part of Output that is not shown
}

func (u Usage) prompt() int { return u.Input + u.CacheRead + u.CacheWrite }
func (u Usage) total() int  { return u.prompt() + u.Output }

func (u *Usage) add(v Usage) {
	u.Input += v.Input
	u.CacheRead += v.CacheRead
	u.CacheWrite += v.CacheWrite
	u.Output += v.Output
	u.Reasoning += v.Reasoning
}

// A Response is the head of a provider's answer.
type Response struct {
	Status int
	// Usage is what a stream's first event reports, in formats where it reports
	// any. Otherwise it is zero.
	Usage Usage

	flight *flight
}

// Header builds the response's headers.
func (r Response) Header() http.Header { return r.flight.header() }

// Body builds the body of an error. It is nil for status 200.
func (r Response) Body() []byte {
	if r.Status == http.StatusOK {
		return nil
	}
	return r.flight.errorBody()
}

// A Result is how a call ended.
type Result struct {
	Usage    Usage // what the provider processed
	Reported bool  // the reply told the caller that usage
	Spilled  bool  // it was served outside the provisioned quota
	CutShort bool  // generation stopped because the output limit was spent
	// StreamError is the error that ended a stream whose status was 200.
	StreamError []byte
	// Err is [ErrReset] or [io.ErrUnexpectedEOF] if the connection broke.
	Err error
}

// Send makes a call with no HTTP and no goroutine. When the response's headers
// reach the caller it calls head, and when the rest has, done. If the connection
// is reset before the headers, it calls only done. Both run on the clock's timers
// with no lock held, or within Send if no time has to pass.
//
// Calling cancel hangs up: generation stops, and the call is charged for what
// it has produced.
func (p *Provider) Send(c Call, head func(Response), done func(Result)) (cancel func()) {
	f := p.newFlight(request{Call: c, format: p.vendor.format, messages: 1})
	f.head, f.done = head, done
	f.launch()
	return f.cancel
}

// A request is a Call, with what only an HTTP request can add.
type request struct {
	Call
	format    *format
	messages  int
	toolBytes int // part of PromptBytes
	media     int // images and other attachments
	items     int // texts to embed
	bestOf    int
}

func (p *Provider) newFlight(r request) *flight {
	r.Model = cmp.Or(r.Model, p.vendor.model)
	r.PromptBytes, r.MaxOutput = max(0, r.PromptBytes), max(0, r.MaxOutput)
	r.PrefixBytes = min(max(0, r.PrefixBytes), r.PromptBytes)
	return &flight{p: p, request: r, due: never}
}

// A Fault scripts the failure of one call. The zero Fault lets a call be.
type Fault struct {
	// Cause picks the vendor's own error. If only Status is set, the cause is the
	// nearest to it.
	Cause Cause
	// Status, Header and Body, where set, replace the vendor's.
	Status int
	Header http.Header
	Body   string
	// RetryAfter is the hint, in whatever form the vendor gives one.
	RetryAfter time.Duration

	// Break, if set, has the call admitted and charged, and then broken after
	// this many output tokens.
	Break       Break
	AfterTokens int
}

// A Break is a way for an admitted call to go wrong.
type Break int

// The breaks.
const (
	// InStream ends a stream with an error event; Overloaded, unless the Fault
	// has another cause. A call that is not streamed gets the error's status.
	InStream Break = iota + 1
	// Truncate ends the body early, with [io.ErrUnexpectedEOF].
	Truncate
	// Reset breaks the connection, with [ErrReset]. That is before the headers,
	// unless the call is a stream and AfterTokens is positive.
	Reset
)

// Inject queues faults. Each model call that arrives takes the next one.
func (p *Provider) Inject(faults ...Fault) {
	p.lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, faults...)
}
