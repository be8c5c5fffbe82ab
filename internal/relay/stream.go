package relay

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/providers"
)

// ErrAbandoned ends a stream that was left unread.
var ErrAbandoned = errors.New("llmthrottle: the stream was left unread for ten minutes, and has been closed")

const abandonAfter = 10 * time.Minute

// An Ending is how a reply ended.
type Ending struct {
	Watcher    *providers.Watcher
	Err        error     // of the body; nil if it ended by its last event, or by an error inside it
	FirstToken time.Time // or zero
}

// An Owner is the call that a [Stream] answers. One of its methods is called, once,
// with no lock held.
type Owner interface {
	End(Ending)
	// Repeat is End for a failure of which the caller has seen nothing. If it sends
	// the call again, it returns the body to go on with.
	Repeat(context.Context, Ending) io.ReadCloser
}

// A Stream is the body of a reply that is watched as the caller reads it. The reply
// ends at the first of: its last event, an error, Close, the end of the context, and
// being left unread. All but the first also close the real body, so that a caller who
// never does leaks no connection. Close may be called during a Read.
type Stream struct {
	ctx         context.Context
	clock       clock.Clock
	reservation limiter.Reservation
	body        io.ReadCloser

	mu         sync.Mutex
	reply      Ending // so far; once ended, it does not change
	ended      bool
	released   bool  // the real body is closed
	owner      Owner // nil until Listen
	idle       clock.Timer
	unbind     func() bool // from ctx
	lastRead   time.Time
	reading    bool
	delivered  bool  // the caller has had a byte
	repeatable bool  // until then, Read may have the call sent again
	updated    bool  // the reservation knows the size of the prompt
	err        error // for every Read, once the body has ended or been closed

	// Of a repeat:
	cancel context.CancelFunc
	next   io.ReadCloser
}

// Watch makes a Stream the body of resp. It can be read at once.
func Watch(ctx context.Context, resp *http.Response, w *providers.Watcher, r limiter.Reservation, c clock.Clock) *Stream {
	s := &Stream{ctx: ctx, clock: c, reservation: r, reply: Ending{Watcher: w}, body: resp.Body}
	resp.Body = s
	return s
}

// Listen names the stream's owner, which is told at once if the reply has ended.
func (s *Stream) Listen(o Owner, repeatable bool) {
	s.mu.Lock()
	s.owner, s.repeatable, s.lastRead = o, repeatable, s.clock.Now()
	if !s.released {
		s.idle = s.clock.AfterFunc(abandonAfter, s.checkIdle)
		if s.ctx.Done() != nil {
			s.unbind = context.AfterFunc(s.ctx, func() { s.cut(s.ctx.Err()) })
		}
	}
	ended := s.ended
	s.mu.Unlock()
	if ended {
		o.End(s.reply)
	}
}

func (s *Stream) Read(p []byte) (int, error) {
	s.mu.Lock()
	if next, err := s.next, s.err; next != nil || err != nil {
		s.mu.Unlock()
		if err != nil {
			return 0, err
		}
		return next.Read(p)
	}
	s.reading = true
	s.mu.Unlock()

	n, err := s.body.Read(p)

	s.mu.Lock()
	s.reading, s.lastRead = false, s.clock.Now()
	if err != nil {
		err = cmp.Or(s.err, err) // if the body was closed, that is why
	}
	over, failed := s.watch(p[:n], err)
	unseen := !s.delivered && (failed || n == 0 && !Clean(err))
	s.delivered = s.delivered || n > 0
	switch {
	case !over:
		s.mu.Unlock()
	case !unseen || !s.repeatable:
		s.endAndUnlock(err)
	case s.repeatAndUnlock(err):
		return s.Read(p)
	}
	if err != nil {
		s.cut(err) // some SDKs never close
	}
	return n, err
}

// watch takes in the result of a read. It reports whether that ends the reply, and
// whether by an error inside it.
func (s *Stream) watch(p []byte, err error) (over, failed bool) {
	if s.ended {
		return false, false
	}
	w := s.reply.Watcher
	_, _ = w.Write(p) // it never fails
	if s.reply.FirstToken.IsZero() {
		if u, _ := w.Usage(); u.Prompt() > 0 && !s.updated {
			s.updated = true
			s.reservation.Update(u)
		}
		if w.Started() {
			s.reply.FirstToken = s.lastRead
		}
	}
	_, failed = w.Failure(s.lastRead)
	return err != nil || failed || w.Done(), failed
}

// endAndUnlock ends the reply, unless that has been done.
func (s *Stream) endAndUnlock(err error) {
	var o Owner
	if !s.ended {
		s.ended, s.reply.Err, o = true, err, s.owner
	}
	s.mu.Unlock()
	if o != nil {
		o.End(s.reply)
	}
}

// repeatAndUnlock ends the reply, and reports whether another has taken its place.
func (s *Stream) repeatAndUnlock(err error) bool {
	ctx, cancel := context.WithCancel(s.ctx)
	s.ended, s.reply.Err, s.cancel, s.reading = true, err, cancel, true
	s.mu.Unlock()

	next := s.owner.Repeat(ctx, s.reply)
	s.mu.Lock()
	s.next, s.reading, s.lastRead = next, false, s.clock.Now()
	closed := s.err != nil
	s.mu.Unlock()
	if closed && next != nil {
		next.Close()
	}
	return next != nil
}

// Close ends the reply and closes its body.
func (s *Stream) Close() error {
	s.mu.Lock()
	next, cancel := s.next, s.cancel
	s.err = cmp.Or(s.err, http.ErrBodyReadAfterClose)
	s.endAndUnlock(s.err)

	if cancel != nil {
		defer cancel()
	}
	if next != nil {
		defer next.Close()
	}
	return s.Release()
}

// cut ends the reply and closes the real body. Later reads give err.
func (s *Stream) cut(err error) {
	s.mu.Lock()
	s.err = cmp.Or(s.err, err)
	s.endAndUnlock(err)
	_ = s.Release()
}

func (s *Stream) checkIdle() {
	s.mu.Lock()
	left := abandonAfter
	if !s.reading {
		left -= s.clock.Now().Sub(s.lastRead)
	}
	if left > 0 && !s.released {
		s.idle.Reset(left)
	}
	s.mu.Unlock()
	if left <= 0 {
		s.cut(ErrAbandoned)
	}
}

// Release closes the real body, if that has not been done.
func (s *Stream) Release() error {
	s.mu.Lock()
	released, idle, unbind := s.released, s.idle, s.unbind
	s.released = true
	s.mu.Unlock()
	if released {
		return nil
	}
	if idle != nil {
		idle.Stop()
	}
	if unbind != nil {
		unbind()
	}
	return s.body.Close()
}
