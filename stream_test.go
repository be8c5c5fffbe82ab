package llmthrottle_test

import (
	"context"
	"crypto/sha256"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/observe"
)

const (
	messageStart = "event: message_start\n" + `data: {"type":"message_start","message":{"usage":{"input_tokens":8,"cache_creation_input_tokens":500,"output_tokens":1}}}` + "\n\n"
	messageDelta = "event: content_block_delta\n" + `data: {"type":"content_block_delta","delta":{"type":"text_delta","text":"word "}}` + "\n\n"
	messageEnd   = "event: message_delta\n" + `data: {"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"cache_creation_input_tokens":500,"output_tokens":2}}` +
		"\n\nevent: message_stop\n" + `data: {"type":"message_stop"}` + "\n\n"
	overloadedEvent = "event: error\n" + `data: {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}` + "\n\n"
	throttleEvent   = "event: error\n" + `data: {"type":"error","error":{"type":"rate_limit_error","message":"Slow down"}}` + "\n\n"
)

// A tracked is a body that counts how often it is closed.
type tracked struct {
	io.Reader
	closes atomic.Int32
}

func (b *tracked) Close() error {
	b.closes.Add(1)
	return nil
}

// events answers with a stream that gives each of its parts in a read of its own.
func events(parts ...string) transportFunc {
	return func(req *http.Request) (*http.Response, error) {
		readers := make([]io.Reader, len(parts))
		for i, part := range parts {
			readers[i] = strings.NewReader(part)
		}
		return streamFrom(io.NopCloser(io.MultiReader(readers...)))(req)
	}
}

func streamFrom(body io.ReadCloser) transportFunc {
	return replyFrom(http.StatusOK, body, "Content-Type", eventStream)
}

// endless answers with a stream whose goroutine ends only when the body is closed.
func endless(req *http.Request) (*http.Response, error) {
	r, w := io.Pipe()
	go func() {
		for err := error(nil); err == nil; {
			_, err = io.WriteString(w, chatDelta)
		}
	}()
	return streamFrom(r)(req)
}

func readOnce(r io.Reader) (string, error) {
	buf := make([]byte, 4096)
	n, err := r.Read(buf)
	return string(buf[:n]), err
}

func TestAStreamThatIsLeftLeaksNothing(t *testing.T) {
	for name, c := range map[string]struct {
		leave func(body io.ReadCloser, cancel func())
		wait  time.Duration
		err   error
	}{
		"closed":     {func(b io.ReadCloser, _ func()) { _, _ = readOnce(b); b.Close(); b.Close() }, 0, http.ErrBodyReadAfterClose},
		"cancelled":  {func(b io.ReadCloser, cancel func()) { _, _ = readOnce(b); cancel() }, 0, context.Canceled},
		"abandoned":  {func(b io.ReadCloser, _ func()) { time.Sleep(time.Minute); _, _ = readOnce(b) }, 10 * time.Minute, llmthrottle.ErrAbandoned},
		"never read": {func(io.ReadCloser, func()) {}, 10 * time.Minute, llmthrottle.ErrAbandoned},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, quota("openai", limits{Concurrency: 1, TPM: 10_000}), play(endless, success))
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			body := r.open(post(ctx, chatURL, streamBody))
			c.leave(body, cancel)
			check(t, "wait of the next call", r.ok(chat(t.Context())).took, c.wait)

			synctest.Wait()
			check(t, "cancelled", r.Snapshot().Total.Cancelled, 1)
			for _, e := range r.seen(observe.Settled) {
				check(t, "the hold stays charged", e.Charged > 0 && e.Charged >= e.Held-1, true)
			}
			_, err := readOnce(body)
			wantErr(t, err, c.err)
		})
	}
}

func TestAStreamThatIsLeftAtItsLastEventSettlesAndIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &tracked{Reader: strings.NewReader(chatDelta + chatEnd)}
		r := newRig(t, config{}, streamFrom(source))
		_, _ = readOnce(r.open(post(t.Context(), chatURL, streamBody)))
		check(t, "usage", r.last().Usage, llmthrottle.Usage{Input: 8, Output: 2})
		check(t, "outcome", r.last().Outcome, observe.OutcomeSucceeded)
		time.Sleep(11 * time.Minute)
		check(t, "closes", source.closes.Load(), 1)
	})
}

func TestARepeatMayWaitLongerThanAStreamMayGoUnread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, quota("openai", limits{RPD: 1}), play(events(overloadedEvent), events(chatEnd)))
		got := r.ok(post(llmthrottle.WithClass(t.Context(), llmthrottle.Batch), chatURL, streamBody))
		check(t, "body", got.body, chatEnd)
		between(t, "wait", got.took, 23*time.Hour, 25*time.Hour)
	})
}

func TestNoEventIsDelayedAndNoSlowStreamIsCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pr, pw := io.Pipe()
		r := newRig(t, config{}, streamFrom(pr))
		start := time.Now()
		body := r.open(post(llmthrottle.WithClass(t.Context(), llmthrottle.Interactive), chatURL, streamBody))
		defer body.Close()
		check(t, "wait for the headers", time.Since(start), 0)

		parts := []string{chatDelta[:9], chatDelta[9:], chatEnd}
		go func() {
			for _, part := range parts {
				time.Sleep(time.Hour)
				_, _ = io.WriteString(pw, part)
			}
		}()
		for i, want := range parts {
			got, _ := readOnce(body)
			check(t, "part", got, want)
			check(t, "arrival", time.Since(start), time.Duration(i+1)*time.Hour)
		}
		check(t, "first token and duration", []time.Duration{r.last().FirstToken, r.last().Duration}, []time.Duration{2 * time.Hour, 3 * time.Hour})
	})
}

func TestCloseEndsAReadInProgress(t *testing.T) {
	silent, _ := io.Pipe()
	r := newRig(t, config{}, streamFrom(silent))
	body := r.open(post(t.Context(), chatURL, streamBody))
	done := make(chan error)
	go func() {
		_, err := readOnce(body)
		done <- err
	}()
	runtime.Gosched()
	body.Close()
	wantErr(t, <-done, http.ErrBodyReadAfterClose)
	check(t, "attempts", r.last().Attempts, 1)
}

func TestAStreamIsRepeatedOnlyUntilAByteIsDelivered(t *testing.T) {
	const whole = messageStart + messageDelta + messageEnd
	good := events(messageStart, messageDelta, messageEnd)
	reset := func(parts ...io.Reader) transportFunc {
		return streamFrom(io.NopCloser(io.MultiReader(append(parts, iotest.ErrReader(syscall.ECONNRESET))...)))
	}
	invalid := strings.Replace(overloadedEvent, `"overloaded_error","message":"Overloaded"`, `"invalid_request_error"`, 1)
	for name, c := range map[string]struct {
		base     *script
		body     string
		err      error
		requests int
		outcome  observe.Outcome
	}{
		"error first":     {play(events(overloadedEvent), events(messageStart+overloadedEvent), good), whole, nil, 3, observe.OutcomeSucceeded},
		"reset first":     {play(reset(), throttled(), good), whole, nil, 3, observe.OutcomeSucceeded},
		"error each time": {play(events(overloadedEvent, ": bye\n\n")), overloadedEvent + ": bye\n\n", nil, 6, observe.OutcomeFailed},
		"final error":     {play(events(invalid, ": bye\n\n"), good), invalid + ": bye\n\n", nil, 1, observe.OutcomeFailed},
		"then no credit":  {play(events(overloadedEvent), reply(402, "")), "", llmthrottle.ErrExhausted, 2, observe.OutcomeFailed},
		"error later":     {play(events(messageStart, overloadedEvent), good), messageStart + overloadedEvent, nil, 1, observe.OutcomeFailed},
		"reset later":     {play(reset(strings.NewReader(messageStart)), good), messageStart, syscall.ECONNRESET, 1, observe.OutcomeUnknown},
		"ends early":      {play(events(messageStart+messageDelta), good), messageStart + messageDelta, nil, 1, observe.OutcomeUnknown},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, config{}, c.base)
			body := r.open(post(t.Context(), messagesURL, streamBody))
			defer body.Close()
			var got strings.Builder
			_, err := io.Copy(&got, body)
			wantErr(t, err, c.err)
			check(t, "body", got.String(), c.body)
			check(t, "requests", c.base.count(), c.requests)
			check(t, "outcome", r.last().Outcome, c.outcome)
		})
	}
}

func TestCloseEndsARepeatThatIsWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := play(events(overloadedEvent))
		r := newRig(t, config{}, base)
		body := r.open(post(t.Context(), messagesURL, streamBody))
		go func() { _, _ = readOnce(body) }()
		synctest.Wait()
		body.Close()
		synctest.Wait()
		check(t, "outcome", r.last().Outcome, observe.OutcomeCancelled)
		check(t, "requests", base.count(), 1)
	})
}

func TestAThrottleInsideAStreamPausesTheKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, config{}, play(events(messageStart, messageDelta, throttleEvent), success))
		r.ok(post(t.Context(), messagesURL, streamBody))
		between(t, "wait of the next call", r.ok(post(t.Context(), messagesURL, chatBody)).took, time.Second, 2*time.Second)
	})
}

func TestRepeatedTotalsInAStreamAreNotSummed(t *testing.T) {
	r := newRig(t, config{}, events(messageStart, messageDelta, messageEnd))
	r.ok(post(t.Context(), messagesURL, streamBody))
	check(t, "usage", r.last().Usage, llmthrottle.Usage{Input: 8, CacheWrite: 500, Output: 2})
}

func TestAStreamWithNoUsageIsNotFree(t *testing.T) {
	base := play(events(strings.Repeat(chatDelta, 40), "data: [DONE]\n\n"))
	r := newRig(t, quota("generic", limits{TPM: 10_000}), base)
	r.ok(post(t.Context(), "https://llm.test/v1/chat/completions", streamBody))
	check(t, "request", base.sent[0].body, streamBody)
	between(t, "charge", r.last().Charged, 50, 70)
}

func TestAStreamThatStopsBeforeItsFirstTokenHasNotSucceeded(t *testing.T) {
	r := newRig(t, config{}, events("event: message_start\n"+`data: {"type":"message_start","message":{"usage":{"input_tokens":5}}}`+"\n\n"))
	r.ok(post(t.Context(), messagesURL, streamBody))
	check(t, "outcome", r.last().Outcome, observe.OutcomeUnknown)
}

// filler is an endless run of one letter.
type filler struct{}

func (filler) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = 'a'
	}
	return len(p), nil
}

func TestAHugeEventPassesInBoundedMemory(t *testing.T) {
	const usage = `"usage":{"input_tokens":8,"output_tokens":2}`
	for name, c := range map[string]struct{ url, request, kind, before, after string }{
		"chat":      {chatURL, streamBody, eventStream, `data:{"choices":[{"delta":{"content":"`, `"}}],` + usage + "}\r\n\r\ndata:[DONE]\r\n\r\n"},
		"responses": {"https://api.openai.com/v1/responses", streamBody, eventStream, `data: {"type":"response.completed","response":{"output":[{"text":"`, `"}],` + usage + "}}\n\n"},
		"plain":     {chatURL, chatBody, "application/json", `{"choices":[{"message":{"content":"`, `"}}],` + usage + "}"},
	} {
		t.Run(name, func(t *testing.T) {
			body := func() io.Reader {
				return io.MultiReader(strings.NewReader(c.before), io.LimitReader(filler{}, 50<<20), strings.NewReader(c.after))
			}
			want, got := sha256.New(), sha256.New()
			_, _ = io.Copy(want, body())
			r := newRig(t, config{}, replyFrom(http.StatusOK, io.NopCloser(body()), "Content-Type", c.kind))

			before := memory().TotalAlloc
			_, _ = io.Copy(got, r.open(post(t.Context(), c.url, c.request)))
			between(t, "bytes allocated", int(memory().TotalAlloc-before), 0, 3<<20)
			check(t, "digest", got.Sum(nil), want.Sum(nil))
			check(t, "usage", r.last().Usage, llmthrottle.Usage{Input: 8, Output: 2})
		})
	}
}

func TestAConnectionIsKeptWhenTheCallerStopsAtTheLastEvent(t *testing.T) {
	var connections atomic.Int32
	seen := make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		_, _ = io.WriteString(w, chatEnd)
		w.(http.Flusher).Flush()
		<-seen
	}))
	server.Config.ConnState = func(_ net.Conn, s http.ConnState) {
		if s == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	r := newRig(t, config{}, server.Client().Transport)
	const calls = 20
	for range calls {
		body := r.open(post(t.Context(), server.URL+"/v1/chat/completions", streamBody))
		_, _ = io.ReadFull(body, make([]byte, len(chatEnd)))
		seen <- struct{}{}
		body.Close()
	}
	between(t, "connections", int(connections.Load()), 1, calls/2)
}
